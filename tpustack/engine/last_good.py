"""A last good copy of a stack's state in a file:// backend.

On a full disk Pulumi cuts short both the state and its own backup.
"""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tpustack.base.errors import TpustackError
from tpustack.base.files import write_whole
from tpustack.base.notices import Notify
from tpustack.base.pulumi_files import folder_of
from tpustack.engine.project import Project
from tpustack.engine.state import State

_SECONDS_BETWEEN_COPIES = 0.5


class StateLost(TpustackError):
    """The state is damaged, and no good copy is left."""


@dataclass(frozen=True)
class StateFile:
    folder: Path
    """The backend's `.pulumi`."""
    project: str
    stack: str

    @classmethod
    def of(cls, backend_url: str, project: Project, stack: str) -> StateFile | None:
        folder = folder_of(backend_url, project.root)
        return cls(folder / ".pulumi", project.name, stack) if folder else None

    @property
    def path(self) -> Path:
        return self.folder / "stacks" / self.project / f"{self.stack}.json"

    @property
    def copy(self) -> Path:
        return self.folder / "last-good" / self.project / f"{self.stack}.json"

    @property
    def locks(self) -> list[Path]:
        folder = self.folder / "locks" / "organization" / self.project / self.stack
        return list(folder.glob("*.json"))

    @property
    def is_damaged(self) -> bool:
        return _is_cut_short(self.path)

    def read(self) -> State | None:
        """Without starting Pulumi. None where only Pulumi can say what the state is."""
        with suppress(OSError, ValueError):
            if not any(self.path.with_suffix(f".json.{each}").exists() for each in ("gz", "zst")):
                return State.of_checkpoint(json.loads(self.path.read_bytes()))
        return None

    def newest_good_copy(self) -> Path | None:
        """Pulumi's own backup is the newer one after a run of plain Pulumi."""
        copies = [self.copy, self.path.with_suffix(".json.bak")]
        good = [each for each in copies if each.is_file() and not _is_cut_short(each)]
        return max(good, key=lambda each: each.stat().st_mtime_ns, default=None)

    def repair(self, notify: Notify) -> None:
        """Only renames and removes, so that it works while the disk is still full."""
        attributes = self.path.with_suffix(".json.attrs")
        for file in filter(_is_cut_short, [*self.locks, attributes]):
            file.unlink(missing_ok=True)  # any of them would fail every command of Pulumi's
        if not self.is_damaged:
            return
        if (good := self.newest_good_copy()) is None:
            raise StateLost(
                f"The state of stack '{self.stack}' is damaged, and no good copy is left: "
                f"{self.path}\nRestore it from a backup. Or delete its TPUs with `tpustack "
                f"leftovers -s {self.stack} --delete --lost`, and then delete that file."
            )
        with suppress(OSError):
            write_whole(self.path.with_suffix(".damaged"), self.path.read_bytes())
        attributes.unlink(missing_ok=True)
        good.replace(self.path)
        self._keep()
        notify(
            f"warning: The state of stack '{self.stack}' was cut short, as on a full disk, so its "
            "last good copy was restored. What was made after that copy is not tracked: "
            "`tpustack leftovers` lists such TPUs."
        )

    @contextmanager
    def copied_meanwhile(self) -> Iterator[None]:
        """Also during the run, since the Claims that it records are what finds its TPUs."""
        ended = threading.Event()

        def follow() -> None:
            seen, spent = None, 0.0
            # A large state is copied less often, so that this takes a twentieth of a core at most.
            while not ended.wait(max(_SECONDS_BETWEEN_COPIES, 20 * spent)):
                began = time.thread_time()
                with suppress(OSError):
                    if seen != (written := self.path.stat().st_mtime_ns):
                        seen = written
                        self._keep()
                spent = time.thread_time() - began

        follower = threading.Thread(target=follow, daemon=True)
        self._keep()
        follower.start()
        try:
            yield
        finally:
            ended.set()
            follower.join()
            self._keep()

    def _keep(self) -> None:
        with suppress(OSError, ValueError):  # the copy before this one stays
            content = self.path.read_bytes()
            json.loads(content)
            write_whole(self.copy, content)


def _is_cut_short(file: Path) -> bool:
    try:
        json.loads(file.read_bytes())
    except OSError:
        return False
    except ValueError:
        return True
    return False
