"""The user's ansible-core, as one playbook sees it. Nothing starts until it is asked something."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tpustack.playbook import local_files
from tpustack.playbook.ansible import places
from tpustack.worker.errors import Failure

if TYPE_CHECKING:
    from tpustack.playbook.ansible.process import Helper

INSTALL = "pip install 'tpustack[ansible]'"
_ROLE_PARTS = ("tasks", "handlers", "meta", "defaults", "vars")
_current: ContextVar[Ansible | None] = ContextVar("ansible", default=None)


def is_installed() -> bool:
    found = find_spec("ansible")
    return bool(found and found.origin)  # a mere folder of that name has none


def current() -> Ansible:
    """That of the playbook which this thread is loading or running."""
    return _current.get() or Ansible([Path.cwd()])


class Ansible:
    def __init__(self, folders: Sequence[Path], applied: Sequence[Path] = ()) -> None:
        """`applied` are `ansible_collections` folders that come before the installed ones."""
        self._folders = list(folders)
        self._applied = list(applied)
        self._searched: dict[Path, list[Path]] = {}
        self.collections: list[str] = []
        """Those in which a short name is looked for, as by the keyword `collections`."""
        self._read: set[Path] = set()
        self._answers: dict[tuple[object, ...], Any] = {}
        self._turns: dict[object, threading.Lock] = {}
        self._helper: Helper | None = None
        self._close_helper: Callable[[], object] = lambda: None
        self.was_asked = False
        self._lock = threading.Lock()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def collection_roots(self) -> list[Path]:
        """The `ansible_collections` folders, in the order in which they are searched."""
        return list(dict.fromkeys([*self._applied, *places.collection_roots(self._folders)]))

    def search(self, folder: Path) -> None:
        """Makes the plugins of a playbook's or a role's folder known."""
        if folder not in self._searched:
            own = (folder / name for name in places.PLUGIN_FOLDERS)
            self._searched[folder] = [path for path in own if path.is_dir()]

    def search_around(self, file: Path) -> None:
        """As `search`, for the playbook or the role that a file of YAML belongs to."""
        self.search(file.parent.parent if file.parent.name in _ROLE_PARTS else file.parent)

    def has_own_module(self, name: str) -> bool:
        folders = (each for each in self._plugin_folders() if each.name == "library")
        return any((folder / f"{name}.py").is_file() for folder in folders)

    def files(self) -> set[Path]:
        """What Ansible read of the project and of collections: it is part of the playbook."""
        if not self.was_asked:
            return set()
        own, config = self._plugin_folders(), places.config_file(self._folders)
        if config and config.parent in self._folders:
            named = (p for key in places.PLUGIN_FOLDERS for p in places.configured(config, key))
            own += [config, *(p for p in named if p.is_dir() and config.parent in p.parents)]
        return self._read.union(*map(local_files.files_in, own))

    def ask(
        self, op: str, services: Mapping[str, Callable[..., Any]] | None = None, **request: Any
    ) -> Any:
        """Calls a function of helper/requests.py. Raises Failure."""
        project = {
            "folders": [folder for folder, plugins in self._searched.items() if plugins],
            "collections": self.collections,
        }
        noting = {"read": lambda *paths: self._read.update(map(Path, paths)), **(services or {})}
        return self._started().ask({"op": op, "project": project, "request": request}, noting)

    def ask_once(self, op: str, **request: str) -> Any:
        """For what every host would ask."""
        key = (op, *request.values(), len(self._plugin_folders()), *self.collections)
        with self._turns.setdefault(key, threading.Lock()):
            if key not in self._answers:
                self._answers[key] = self.ask(op, None, **request)
            return self._answers[key]

    @property
    def has_opened_a_vault(self) -> bool:
        return any(key[0] == "decrypt" for key in self._answers)

    def close(self) -> None:
        """The next question starts it again."""
        with self._lock:
            self._close_helper()
            self._helper = None

    def _plugin_folders(self) -> list[Path]:
        return [path for paths in self._searched.values() for path in paths]

    def _started(self) -> Helper:
        with self._lock:
            if self._helper is None:
                if os.name == "nt":
                    raise Failure("That needs ansible-core, which on Windows runs only in WSL.")
                if not is_installed():
                    raise Failure(f"That needs ansible-core: {INSTALL}")
                from tpustack.playbook.ansible.process import Helper

                config = places.config_file(self._folders)
                self._helper = Helper(self._folders[0], config, self.collection_roots())
                self._close_helper = weakref.finalize(self, self._helper.close)
                self.was_asked = True
            return self._helper
