"""Keeps apart the machines of two Environments that use the same key.

A key is part of a machine's URN, cloud name and target. The Environment that has a key first keeps
it, and in any other the machine is called ENVIRONMENT-KEY. Aliases could not do this: they would
keep a URN, but a new cloud name replaces a TPU.
"""

from __future__ import annotations

import weakref
from collections.abc import Collection, Mapping
from typing import Any

import pulumi

from tpustack.spec.naming import ENVIRONMENT_NAME

from .arguments import Refused
from .plugin import this_run

# Of each run: by Environment, its keys by its machines' names.
_declared: weakref.WeakKeyDictionary[Any, dict[str, dict[str, str]]] = weakref.WeakKeyDictionary()


def machine_names(
    environment: str,
    keys: Collection[str],
    opts: pulumi.ResourceOptions | None,
    in_state: Mapping[str, Collection[str]] | BaseException,
) -> dict[str, str]:
    """By key. A machine keeps the name that it has `in_state`, whatever else comes or goes."""
    declared = _declared.setdefault(this_run(), {})
    if isinstance(in_state, BaseException):
        # A guess could hand a TPU to another Environment. But the program that `init` writes
        # has no other, and one that finds no `pulumi` has never been let share a key.
        is_alone = environment == ENVIRONMENT_NAME or isinstance(in_state, FileNotFoundError)
        if not is_alone or any(key in others for others in declared.values() for key in keys):
            raise Refused(f"{environment}: Its machines' names are in the state, but {in_state}")
        in_state = {}
    aliases = (opts.aliases if opts else None) or ()
    ours = [environment, *filter(None, map(_name_in, aliases))]
    own = {name for each in ours for name in in_state.get(each, ())}
    # An Environment of the state may yet be declared further down.
    holders = {**in_state, **declared}
    taken = {name for each in holders.keys() - ours for name in holders[each]}
    names = {}
    for key in keys:
        longer = [f"{each}-{key}" for each in ours]
        kept = own.intersection({key} | ({*longer} - {*keys}))
        name = names[key] = min(kept, key=len, default=longer[0] if key in taken else key)
        if name != key and not kept and (name in taken or name in keys):
            raise Refused(f"{environment}: '{key}' and '{name}' are both taken. Use another key.")
    declared |= {each: {name: key for key, name in names.items()} for each in ours}
    return names


def key_of(machine: str) -> str:
    """What its Environment calls it."""
    declared = _declared.get(this_run(), {}).values()
    return next((keys[machine] for keys in declared if machine in keys), machine)


def _name_in(alias: Any) -> str | None:
    name = alias.name if isinstance(alias, pulumi.Alias) else alias
    return name.rpartition("::")[2] if isinstance(name, str) else None
