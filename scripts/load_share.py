"""Of the playbooks that Ansible's syntax check accepts, how many does tpustack load?

    python -m scripts.load_share FOLDER...

A folder that is itself a role is tried in a playbook of its own. Nothing is run on any host, but
both programs import the plugins beside a playbook, so give it only folders that you trust.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import yaml

from tpustack.base.errors import BadInput, Problem
from tpustack.playbook.load.loader import load_playbook

WANTED = 0.9
_PLAY_KEYS = {"hosts", "import_playbook", "ansible.builtin.import_playbook"}


def playbooks_in(folder: Path, cache: Path) -> Iterator[Path]:
    if (folder / "tasks").is_dir() and (folder / "meta").is_dir():
        wrapper = cache / f"{folder.name}.yaml"
        parts = folder.parts[-5:]
        name = ".".join([*parts[1:3], parts[4]]) if parts[0] == "ansible_collections" else folder
        wrapper.write_text(json.dumps([{"hosts": "all", "roles": [str(name)]}]))
        yield wrapper
    for path in sorted(folder.rglob("*.y*ml")):
        with contextlib.suppress(yaml.YAMLError, OSError, ValueError):
            text = path.read_text()
            if any(f"{key}:" in text for key in _PLAY_KEYS):
                plays = yaml.load(text, yaml.CBaseLoader)
                if isinstance(plays, list) and plays and _PLAY_KEYS & set(plays[0]):
                    yield path


def working_folder(playbook: Path) -> Path:
    """Where its authors run it: beside the nearest ansible.cfg."""
    configured = (folder for folder in playbook.parents if (folder / "ansible.cfg").is_file())
    return next(configured, playbook.parent)


def ansible_accepts(program: str, playbook: Path, cache: Path) -> bool:
    """The check takes seconds, so its verdict is kept."""
    key = hashlib.sha256(str(playbook).encode() + playbook.read_bytes()).hexdigest()
    if not (verdict := cache / key).exists():
        done = subprocess.run(
            [program, "--syntax-check", "-i", "nowhere,", playbook],
            cwd=working_folder(playbook),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        verdict.write_text(f"{done.returncode}\n{done.stderr}")
    return verdict.read_text().startswith("0\n")


def verdict_on(playbook: Path) -> tuple[str, list[Problem]]:
    try:
        loaded = load_playbook(str(playbook), base=working_folder(playbook))
    except BadInput as error:
        return "refused", list(error.problems)
    loaded.ansible.close()
    lacking = [each for each in loaded.warnings if each.level == "error"]
    others = [each for each in loaded.warnings if each.level != "error"]
    return "incomplete" if lacking else "whole", lacking + others


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--ansible-playbook", default="ansible-playbook", help="The judge.")
    parser.add_argument("--cache", type=Path, default=Path(".tools/syntax-verdicts"))
    options = parser.parse_args()
    cache = Path(os.path.abspath(options.cache))
    cache.mkdir(parents=True, exist_ok=True)
    counts = Counter[str]()
    for playbook in (p for each in options.folders for p in playbooks_in(each.absolute(), cache)):
        if ansible_accepts(options.ansible_playbook, playbook, cache):
            verdict, problems = verdict_on(playbook)
            print(f"{verdict}: {playbook}", *problems[:8], sep="\n    ", flush=True)
            counts[verdict] += 1
    loaded = counts["whole"] + counts["incomplete"]
    print(f"Ansible accepts {counts.total()} playbooks. Of those, {loaded} load.")
    print(f"{counts['incomplete']} of them lack a file or a role that their user supplies.")
    sys.exit(not loaded or loaded < WANTED * counts.total())


if __name__ == "__main__":
    main()
