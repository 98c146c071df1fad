"""Where state is kept: the backend that Pulumi is set to, else a local one."""

from __future__ import annotations

import os
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from tpustack.base.errors import TpustackError
from tpustack.base.files import write_whole
from tpustack.base.folders import data_folder
from tpustack.base.notices import Notify
from tpustack.base.pulumi_files import configured_backend, local_backend
from tpustack.engine.project import Project

_PASSPHRASE_VARIABLES = ("PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE")


@dataclass(frozen=True)
class StateBackend:
    url: str
    variables: dict[str, str] = field(default_factory=dict)
    """What Pulumi needs besides the user's own environment."""

    def __str__(self) -> str:
        return without_password(self.url)


def without_password(url: str) -> str:
    return re.sub(r"(?<=://)([^/:@]*):[^/]*@", r"\1:***@", url)


def choose_backend(project: Project | None, notify: Notify) -> StateBackend:
    url = configured_backend(project.backend_url if project else None)
    if url and url != local_backend():
        return StateBackend(url)
    return _local_backend(notify)


def _local_folder() -> Path:
    return data_folder().absolute() / "state"


def _local_backend(notify: Notify) -> StateBackend:
    _local_folder().mkdir(mode=0o700, exist_ok=True)
    variables = {"PULUMI_BACKEND_URL": local_backend()}
    passphrase_file = data_folder().absolute() / "passphrase"
    if not passphrase_file.exists():
        if any(name in os.environ for name in _PASSPHRASE_VARIABLES):
            return StateBackend(local_backend(), variables)
        _generate_passphrase(passphrase_file, notify)
    return StateBackend(
        local_backend(), {**variables, "PULUMI_CONFIG_PASSPHRASE_FILE": str(passphrase_file)}
    )


def _generate_passphrase(file: Path, notify: Notify) -> None:
    from filelock import FileLock

    with FileLock(file.with_suffix(".lock")):
        if file.exists():
            return
        if any((_local_folder() / ".pulumi" / "stacks").glob("*/*.json")):
            raise TpustackError(
                f"The state in {_local_folder()} is encrypted, and its passphrase is missing.\n"
                f"Restore {file} from a backup, or set PULUMI_CONFIG_PASSPHRASE. A new passphrase "
                "could not open that state, and its TPUs may still be running."
            )
        write_whole(file, secrets.token_urlsafe(32) + "\n")
    notify(
        f"Pulumi is set to no backend, so state is kept in {_local_folder()},\n"
        f"encrypted with the passphrase in {file}.\n"
        "Back up both: they are the record of your TPUs. For a team, put\n"
        "`backend: {url: gs://BUCKET}` in Pulumi.yaml."
    )
