"""Reads an inventory: a file in INI or YAML, a folder of them, or names with commas."""

from __future__ import annotations

import ast
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tpustack.base.yamlfile import YamlMap, read_text
from tpustack.playbook.ansible.installation import current
from tpustack.playbook.inventory import Inventory
from tpustack.playbook.load.documents import Documents
from tpustack.playbook.secrets import as_text
from tpustack.worker.agent.declare import Failure

MAX_HOSTS = 10_000
_RANGE = re.compile(r"\[(?:(\d*):(\d+)|([a-z]):([a-z]))(?::([1-9]\d*))?\]")
_SECTION = re.compile(r"\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?")
_NO_INVENTORY = (".md", ".txt", ".rst", ".cfg", ".orig", ".bak", ".retry", ".swp", ".pyc")


def read_inventory(sources: Sequence[str], documents: Documents) -> Inventory:
    inventory = Inventory()
    for source in sources:
        path = Path(os.path.abspath(os.path.expanduser(source)))
        if "," in source and not path.exists():
            for name in filter(None, map(str.strip, source.split(","))):
                with documents.at(None, None):
                    _add_hosts(inventory, name, "ungrouped", {})
            continue
        for file in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
            if file == path or (file.is_file() and file.suffix not in _NO_INVENTORY):
                _read_file(inventory, file, documents)
                inventory.path = file
        beside = documents.variable_files(path if path.is_dir() else path.parent)
        inventory.files = {**inventory.files, **beside}
    return inventory


def _read_file(inventory: Inventory, path: Path, documents: Documents) -> None:
    text = read_text(path)
    first = re.search(r"^(?!---)[^#;\s].*", text, re.MULTILINE)
    looks_like_yaml = first and re.fullmatch(r"\{.*|\S+:( .*)?", first[0])
    with documents.at(str(path), None):
        if text.startswith("#!"):
            _read_listed(inventory, path, "script")
        elif path.suffix not in (".yml", ".yaml", ".json") and not looks_like_yaml:
            _read_ini(inventory, path, text, documents)
        elif "plugin" in (groups := documents.variables(path)):
            _read_listed(inventory, path, "auto")
        else:
            for group, node in groups.items():
                _read_group(inventory, str(group), node, documents)


def _read_listed(inventory: Inventory, path: Path, kind: str) -> None:
    """What a script or a plugin lists comes from elsewhere, so none of it is a template."""
    hosts, groups = as_text(current().ask("list_inventory", path=str(path), kind=kind))
    for name, variables in hosts.items():
        inventory.hosts.setdefault(name, {}).update(variables)
    for group, (members, children, variables) in groups.items():
        inventory.group_vars.setdefault(group, {}).update(variables)
        for name in members:
            inventory.add(name, group)
        for child in children:
            _add_child(inventory, group, child)


def _read_group(inventory: Inventory, group: str, node: Any, documents: Documents) -> None:
    inventory.members.setdefault(group, [])
    if node is None:
        return
    if not isinstance(node, YamlMap):
        raise Failure(f"The group '{group}' must be a mapping of 'hosts', 'vars' and 'children'.")
    for key, part in node.items():
        with documents.at(node.file, node.line_of(key)):
            entries = {part: None} if isinstance(part, str) else part or {}
            if key not in ("hosts", "vars", "children") or not isinstance(entries, Mapping):
                raise Failure("A group holds only the mappings 'hosts', 'vars' and 'children'.")
            for name, value in entries.items():
                if key == "vars":
                    inventory.group_vars.setdefault(group, {})[name] = value
                elif key == "hosts":
                    _add_hosts(inventory, str(name), group, value or {})
                else:
                    _add_child(inventory, group, str(name))
                    _read_group(inventory, str(name), value, documents)


def _read_ini(inventory: Inventory, path: Path, text: str, documents: Documents) -> None:
    group, kind = "ungrouped", "hosts"
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line[0] in "#;":
            continue
        with documents.at(str(path), number):
            if re.search(r"\xa0\w+=", line):
                raise Failure("This line has a no-break space, as web pages do. Retype its spaces.")
            if section := _SECTION.fullmatch(line):
                group, kind = section[1], section[2] or "hosts"
                inventory.members.setdefault(group, [])
                if kind not in ("hosts", "vars", "children"):
                    raise Failure(f"Write [{group}], [{group}:vars] or [{group}:children].")
            elif kind == "vars":
                inventory.group_vars.setdefault(group, {}).update([_assignment(line)])
            elif kind == "children":
                _add_child(inventory, group, line.split()[0])
            else:
                try:
                    name, *words = shlex.split(line, comments=True)
                except ValueError as error:
                    raise Failure(f"Cannot split this line into words: {error}.") from None
                _add_hosts(inventory, name, group, dict(map(_assignment, words)))


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = map(str.strip, text.partition("="))
    if not equals:
        raise Failure("Write a variable as NAME=VALUE.")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return name, value


def _add_child(inventory: Inventory, group: str, child: str) -> None:
    if child == "all" or inventory.is_within(group, child):
        raise Failure(f"The group '{child}' would hold itself.")
    inventory.members.setdefault(child, [])
    inventory.children.setdefault(group, []).append(child)


def _add_hosts(inventory: Inventory, written: str, group: str, variables: object) -> None:
    """`written` may hold ranges, as in web[01:20], and end in a port."""
    if not isinstance(variables, Mapping):
        raise Failure(f"After the host '{written}' comes a mapping of its variables.")
    if span := _RANGE.search(written):
        first, last = (ord(span[3]), ord(span[4])) if span[3] else (int(span[1] or 0), int(span[2]))
        if not 0 <= last - first < MAX_HOSTS:
            raise Failure(
                f"The range {span[0]} must count upwards, over at most {MAX_HOSTS} hosts."
            )
        for each in range(first, last + 1, int(span[5] or 1)):
            part = chr(each) if span[3] else str(each).zfill(len(span[1]))
            _add_hosts(inventory, written.replace(span[0], part, 1), group, variables)
        return
    if with_port := re.fullmatch(r"(?:\[(.+)\]|([^:]+)):(\d+)", written):
        written = with_port[1] or with_port[2]
        variables = {"ansible_port": int(with_port[3]), **variables}
    if re.search(r"\s", written) or written.count(":") == 1:
        raise Failure(f"{written!r} is no host. Write NAME or NAME:PORT.")
    if len(inventory.hosts) == MAX_HOSTS:
        raise Failure(f"An inventory may have {MAX_HOSTS} hosts.")
    inventory.hosts.setdefault(written, {}).update(variables)
    inventory.add(written, group)
