"""Spares `up` from loading a file that it has already found valid, before the program does too."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tpustack.base.errors import BadInput
from tpustack.base.files import write_whole
from tpustack.base.folders import cache_folder
from tpustack.base.version import __version__

if TYPE_CHECKING:
    from tpustack.spec import LoadedEnvironment


def count_tpus(file: Path) -> int:
    """Loads the file, unless all that it reads is as it was when it last passed."""
    key = hashlib.sha256(os.fsencode(f"{__version__} {file.absolute()}")).hexdigest()[:16]
    note = cache_folder() / "validated" / f"{key}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        passed = json.loads(note.read_bytes())
        if _stamps(passed["files"]) == passed["files"]:
            return int(passed["tpus"])
    loaded = load(file)
    tpus = len(loaded.spec.every_tpu)
    with suppress(OSError):
        write_whole(note, json.dumps({"files": _stamps(map(str, loaded.files)), "tpus": tpus}))
    return tpus


def load(file: Path) -> LoadedEnvironment:
    from tpustack.spec import load_environment

    return load_environment(file)


def has_turned_invalid(file: Path) -> bool:
    """It can with no edit, as when a collection or a job's folder is removed."""
    try:
        load(file)
    except BadInput:
        return True
    return False


def _stamps(paths: Iterable[str]) -> dict[str, list[int]]:
    found = {path: os.stat(path) for path in paths}
    return {path: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for path, s in found.items()}
