"""The way out of what the loader refuses."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

USE_ANSIBLE = "Run this playbook with Ansible, over `tpustack inventory`."
_SUDO = "Only sudo with no password is supported: leave it out."
_WAYS_OUT = {
    "become_exe": _SUDO,
    "become_flags": _SUDO,
    "become_pass": _SUDO,
    "debugger": "Leave it out, and use -v.",
    "port": "Give the port with the host, as in -H HOST:PORT, or as ansible_port in an inventory.",
    "together": "It goes on a handler.",
    "listen": "It goes on a handler.",
    "loop": "To repeat several tasks, put them in a file and loop over 'include_tasks'.",
    "with_items": "To repeat several tasks, put them in a file and loop over 'include_tasks'.",
}


def nearest(word: object, choices: Iterable[str]) -> str:
    """A sentence to append, or nothing. Unlike `suggest`, it never lists all the choices."""
    found = get_close_matches(str(word), sorted(choices), n=1, cutoff=0.7)
    return f" Did you mean '{found[0]}'?" if found else ""


def advice_on(key: object, choices: Iterable[str], otherwise: str) -> str:
    if known := _WAYS_OUT.get(str(key).removeprefix("ansible.builtin.")):
        return f" {known}"
    return nearest(str(key).rpartition(".")[2], choices) or f" {otherwise}"
