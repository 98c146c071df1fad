"""Rewrites the ways in which older playbooks say things, so that the readers know only one."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from tpustack.base.yamlfile import YamlMap
from tpustack.playbook.secrets import Text
from tpustack.playbook.template.templating import LONE_EXPRESSION, is_template
from tpustack.worker.agent.declare import Failure

_OLD_STATES = {
    **{name: {"installed": "present", "removed": "absent"} for name in ("apt", "package")},
    "service": {"running": "started"},
}
_EXPRESSION = re.compile(r"\{\{-?(.*?)-?\}\}", re.DOTALL)
_BRACES = r"\{\{(?:(?!\}\}).)*\}\}"
_PIECE = re.compile(rf"""{_BRACES}|(["'])((?:{_BRACES}|\\.|(?!\1|\{{\{{)[^\\])*)\1""", re.DOTALL)


def edited(node: YamlMap, without: str | None = None, **entries: Any) -> YamlMap:
    """A copy. The new entries are on the line of the one that they replace."""
    copy = YamlMap({key: value for key, value in node.items() if key != without} | entries)
    copy.file, copy.line, copy.texts = node.file, node.line, node.texts
    copy.lines = dict.fromkeys(entries, node.line_of(without) or 0) | node.lines
    return copy


def with_become(node: YamlMap) -> YamlMap:
    return _renamed(node, {"sudo": "become", "sudo_user": "become_user"})


def modern_play(node: YamlMap) -> YamlMap:
    return _renamed(with_become(node), {"user": "remote_user", "include": "import_playbook"})


def modern_task(node: YamlMap, fill_in: Callable[[str], str]) -> YamlMap:
    is_dynamic = any(key == "loop" or str(key).startswith("with_") for key in node)
    is_dynamic = is_dynamic or is_template(node.get("include"))
    include = "include_tasks" if is_dynamic else "import_tasks"
    node = _renamed(with_become(node), {"include": include})
    if node.get("debugger") in (False, "never"):
        node = edited(node, "debugger")
    if "local_action" in node:
        node = edited(node, "local_action", action=node["local_action"], delegate_to="localhost")
    return _with_action_as_key(node, fill_in) if "action" in node else node


def _renamed(node: YamlMap, names: Mapping[str, str]) -> YamlMap:
    for old, new in names.items():
        if old in node and new not in node:
            node = edited(node, old, **{new: node[old]})
    return node


def _with_action_as_key(node: YamlMap, fill_in: Callable[[str], str]) -> YamlMap:
    """`action: copy src=a`, or `action: {module: copy, src: a}`."""
    written = node["action"]
    text = written.get("module") if isinstance(written, Mapping) else written
    if not isinstance(text, str) or not text.strip():
        raise Failure("'action' must name a task, as in 'action: command ls'.")
    text = re.sub(r"^\{\{\s*ansible_(facts\W+)?pkg_mgr\W*?\}\}", "package", text.strip())
    name = re.findall(rf"(?:{_BRACES}|\S)+", text)[0]
    node = edited(node, "action", **{fill_in(name): text[len(name) :].strip() or None})
    if isinstance(written, Mapping):
        own = {key: value for key, value in written.items() if key not in ("module", "args")}
        node["args"] = {**node.get("args", {}), **written.get("args", {}), **own}
    return node


def without_braces(condition: Any) -> Any:
    """`'{{ a }}/b' in {{ c }}` becomes `('' ~ ( a ) ~ '/b') in ( c )`.

    Ansible fills such a condition in and then evaluates it, which would run what a host said.
    """

    def rewritten(piece: re.Match[str]) -> str:
        if not piece[1]:
            return _EXPRESSION.sub(r"(\1)", piece[0])
        parts = _EXPRESSION.split(piece[2])
        joined = " ~ ".join(
            f"({part})" if index % 2 else piece[1] + part + piece[1]
            for index, part in enumerate(parts)
        )
        return f"({joined})" if parts[1:] else joined

    if not is_template(condition):
        return condition
    if whole := LONE_EXPRESSION.fullmatch(condition.strip()):
        return Text(f"({whole[1]})")
    return _PIECE.sub(rewritten, condition)


def with_modern_state(node: YamlMap, action: str) -> YamlMap:
    """`state: installed` and the like."""
    old, written = _OLD_STATES.get(action.rpartition(".")[2], {}), node[action]
    for word, modern in old.items():
        if isinstance(written, YamlMap) and written.get("state") == word:
            return edited(node, action, **{action: edited(written, "state", state=modern)})
        if isinstance(written, str) and f"state={word}" in written:
            text = written.replace(f"state={word}", f"state={modern}")
            return edited(node, action, **{action: text})
    return node


def with_plain_assertions(node: YamlMap, action: str) -> YamlMap:
    written = node[action]
    if not isinstance(written, YamlMap) or "that" not in written:
        return node
    that = written["that"]
    plain = list(map(without_braces, that)) if isinstance(that, list) else without_braces(that)
    return edited(node, action, **{action: edited(written, "that", that=plain)})
