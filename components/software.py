"""Checks and locks a TPU's software, whether a file or a program declares it."""

from __future__ import annotations

import os
from pathlib import Path

import pulumi

from tpustack.base.pulumi_files import LOCK_DRAFT_VARIABLE, UPGRADE_VARIABLE, program_lock
from tpustack.spec import LoadedEnvironment
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.loading import load_playbooks
from tpustack.spec.lock import entries_for, locked_spec, merged, update_lock, with_lock
from tpustack.spec.lock_file import lock_path, read_lock, write_lock
from tpustack.spec.software_checks import check_tpu_software
from tpustack.spec.tpu import TpuSpec
from tpustack.spec.unattended_checks import check_watched

from .arguments import checking, refusing
from .plugin import is_mocked


def locked_file(loaded: LoadedEnvironment) -> EnvironmentSpec:
    if is_mocked():
        return with_lock(loaded, read_lock(lock_path(loaded.path)))
    if LOCK_DRAFT_VARIABLE in os.environ:
        upgrade = UPGRADE_VARIABLE in os.environ
        update_lock(loaded, write=True, upgrade=upgrade, say=pulumi.log.info)
    return locked_spec(loaded, write=not pulumi.runtime.is_dry_run(), say=pulumi.log.info)


def checked_and_locked(key: str, tpu: TpuSpec, base: Path, *, is_watched: bool = False) -> TpuSpec:
    """A program has a lock only once `tpustack lock` has made it, as that may move versions."""
    with checking() as findings:
        playbooks = load_playbooks(tpu.playbooks, base, findings, (key, "playbooks"))
        check_tpu_software(tpu, playbooks, findings, (key,))
        check_watched(playbooks if is_watched else (), findings, (key,))
    file, draft = program_lock(Path.cwd(), pulumi.get_stack()), os.environ.get(LOCK_DRAFT_VARIABLE)
    if not (file and playbooks and (draft or file.exists())) or is_mocked():
        return tpu
    if tpu.has_late_choice:
        pulumi.log.warn(f"{key}: Its type or place is an Output, so its software is not locked.")
        return tpu
    spec = EnvironmentSpec.model_construct(project="", tpus={key: tpu})
    alone = LoadedEnvironment(spec, file, [], {key: playbooks}, [], [])
    with refusing():
        old = read_lock(file)
        entries = entries_for(alone, old, UPGRADE_VARIABLE in os.environ, pulumi.log.info)
        if draft:
            write_lock(Path(draft), merged(read_lock(Path(draft)), entries))
        elif merged(old, entries) != old and not pulumi.runtime.is_dry_run():
            write_lock(file, merged(old, entries))
            pulumi.log.info(f"Wrote {file.name}. Commit it.")
        return with_lock(alone, entries).tpus[key]
