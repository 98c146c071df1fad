"""What tpustack may ask of Ansible."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.parsing.vault import VaultLib, get_file_vault_secret
from ansible.plugins import loader as loaders
from ansible.utils.plugin_docs import get_docstring

from tpustack.playbook.ansible.helper import actions
from tpustack.playbook.ansible.helper.actions import run_action as run_action
from tpustack.playbook.ansible.helper.caller import Caller, as_data
from tpustack.playbook.ansible.helper.packing import pack as pack

_NAME = re.compile(r"[\w.]+")


def find_task(caller: Caller, name: str) -> dict[str, Any] | None:
    module, action = actions.find_module(caller, name), actions.find_action(caller, name)
    if not module.resolved and not action:
        if moved := module.redirect_list[1:]:
            collection = ".".join(moved[-1].split(".")[:2])
            advice = f"ansible-galaxy collection install {collection}"
            raise AnsibleError(f"'{name}' is now {moved[-1]}, which is not installed: {advice}")
        return None
    source = b""
    if module.resolved:
        with open(module.plugin_resolved_path, "rb") as file:
            source = file.read()
    is_python = re.search(rb"ansible\.module_utils|ansible_collections|from \.+module_u", source)
    if action:
        loaders.action_loader.get(action, class_only=True, collection_list=caller.collections)
    if is_python and "/ansible_collections/" in module.plugin_resolved_path:
        pack(caller, name)  # which reads the files that it needs
    return {"has_action": bool(action or not is_python), "sets_facts": b"ansible_facts" in source}


def options_of(caller: Caller, name: str) -> dict[str, list[Any]]:
    """By the module's manual: each argument and alias, with its choices."""
    path = actions.find_module(caller, name).plugin_resolved_path
    manual = get_docstring(path, loaders.fragment_loader, plugin_type="module")[0] or {}
    return {
        spelling: [str(choice) for choice in option.get("choices") or ()]
        for key, option in (manual.get("options") or {}).items()
        for spelling in (key, *option.get("aliases", ()))
    }


def has_plugin(caller: Caller, kind: str, name: str) -> bool:
    if not _NAME.fullmatch(name):
        return False
    with suppress(KeyError):
        return getattr(loaders, f"{kind}_loader").get(name) is not None
    return False


def apply(caller: Caller, kind: str, name: str, args: list[Any], options: dict[str, Any]) -> Any:
    if not _NAME.fullmatch(name):
        raise AnsibleError(f"There is no {kind} '{name}'.")
    values = {"subject": args[0], "rest": args[1:], "options": options}
    sign = "|" if kind == "filter" else "is"
    return caller.evaluate(f"subject {sign} {name}(*rest, **options)", dict(as_data(values)))


def look_up(
    caller: Caller, name: str, terms: Any, options: dict[str, Any], folders: list[str]
) -> Any:
    with suppress(AnsibleError):  # the watcher lacks the password, which few lookups need
        _unlock_vault(caller)
    caller.loader.set_basedir(folders[-1])
    terms = terms if isinstance(terms, list) else [terms]
    values = {"tpustack_name": name, "tpustack_terms": terms, "tpustack_options": options}
    variables = {**caller.variables(folders), **as_data(values)}
    call = "query(tpustack_name, *tpustack_terms, **tpustack_options)"
    found = caller.evaluate(call, variables)
    inside = tuple(os.path.join(folder, "") for folder in folders)
    used = [p for p in caller.opened if p.startswith(inside) and not p.startswith(sys.prefix)]
    caller.ask("used", *filter(os.path.isfile, set(used) - set(_password_files())))
    return found


def list_inventory(caller: Caller, path: str, kind: str) -> Any:
    """Each host's variables; then each group's hosts, children and variables."""
    from ansible.inventory.data import InventoryData

    _unlock_vault(caller)
    found = InventoryData()
    found.current_source = path
    plugin = loaders.inventory_loader.get(kind)
    plugin.parse(found, caller.loader, path, cache=False)
    found.reconcile_inventory()
    return {name: host.vars for name, host in found.hosts.items()}, {
        name: ([h.name for h in group.hosts], [g.name for g in group.child_groups], group.vars)
        for name, group in found.groups.items()
    }


def decrypt(caller: Caller, text: str) -> str:
    secrets = _unlock_vault(caller)
    if not secrets:
        raise AnsibleError("Name the file with its password in ANSIBLE_VAULT_PASSWORD_FILE.")
    return str(VaultLib(secrets).decrypt(text).decode(errors="surrogateescape"))


def _password_files() -> list[str]:
    named = [identity.rpartition("@")[2] for identity in constants.DEFAULT_VAULT_IDENTITY_LIST]
    files = [*named, constants.DEFAULT_VAULT_PASSWORD_FILE]
    return [os.path.abspath(os.path.expanduser(file)) for file in files if file]


def _unlock_vault(caller: Caller) -> list[Any]:
    if not caller.vault_secrets:
        for file in _password_files():
            secret = get_file_vault_secret(filename=file, loader=caller.loader)
            secret.load()
            caller.vault_secrets.append(("default", secret))
        caller.loader.set_vault_secrets(caller.vault_secrets)
    return caller.vault_secrets
