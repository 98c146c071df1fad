"""What a task's controller-side hooks may use, for one host."""

from __future__ import annotations

import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from tpustack.playbook.arguments import convert_to
from tpustack.playbook.local_files import Offers
from tpustack.playbook.template.scope import Scope
from tpustack.playbook.template.values import UndefinedVariable


class Controller:
    def __init__(
        self, scope: Scope, check: bool, connect: Callable[[str], Any], offers: Offers
    ) -> None:
        self._scope = scope
        self._check = check
        self._connect = connect
        self._offers = offers

    @property
    def tpu(self) -> Mapping[str, Any]:
        return dict(self._scope.lookup("tpu"))

    @property
    def folder(self) -> Path:
        return self._scope.folders[-1]

    def offer_files(
        self, folder: Path, choose: Callable[[Path], list[str]]
    ) -> list[dict[str, Any]]:
        return self._offers.offer_files(folder, choose)

    def offer(self, name: str) -> dict[str, Any]:
        return self._offers.offer(self._scope.find(name, "files"), False)

    def read_offered(self, file: Mapping[str, Any]) -> bytes:
        return self._offers.read(file["checksum"], 0, file["size"])

    def variable(self, name: str, default: Any) -> Any:
        try:
            return self._scope.lookup(name)
        except UndefinedVariable:
            return default

    def evaluate(self, expression: str) -> Any:
        return self._scope.evaluate(expression)

    def holds(self, conditions: Iterable[str | bool]) -> bool:
        return self._scope.holds(conditions)

    def as_text(self, name: str, value: Any) -> str:
        text: str = convert_to("str", name, value)
        return text

    def find(self, name: str, subfolder: str) -> Path:
        return self._scope.find(name, subfolder)

    def read_text(self, name: str) -> str:
        return self._scope.read_text(name)

    def render_file(self, name: str, **options: bool) -> tuple[str, int]:
        path = self._scope.find(name, "templates")
        return self._scope.render_file(path, **options), stat.S_IMODE(path.stat().st_mode)

    def call_python(self, file: str, function: str, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        from tpustack.playbook.run.python_task import call_function

        connection = self._connect(self._scope.lookup("inventory_hostname"))
        return call_function(
            self._scope.find(file, "files"), function, kwargs, connection, self._check
        )
