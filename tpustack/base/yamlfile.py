"""Reads YAML as people save it, and remembers the line that everything came from."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml

from tpustack.base.errors import BadInput, Problem

MAX_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 200_000  # with every alias written out
MAX_CHARACTERS = 8 * 1024 * 1024  # likewise

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_MISPLACED_SPACE = re.compile(r"^[ -]*([\w./-]+:)?\xa0")  # to YAML it is a letter
_NO_BREAK_SPACE = "This line has a no-break space, as web pages do. Retype its spaces."


class TypedFloat(float):
    """A number that remembers how it was typed, since the version 2.10 is not 2.1."""

    text: str

    def __new__(cls, value: float, text: str = "") -> TypedFloat:
        number = super().__new__(cls, value)
        number.text = text or repr(value)
        return number


class _Placed:
    file: str | None = None
    line: int | None = None
    lines: dict[Any, int]
    texts: dict[Any, str]
    """The scalars among the entries, as typed: `yes` and `010`, not True and 8."""
    blanks: set[Any]
    """The entries with nothing after them, not even `null`."""
    files: dict[Any, str | None]
    """For entries that were taken from another mapping."""

    def __init__(self, *entries: Any) -> None:
        super().__init__(*entries)
        self.lines, self.texts, self.blanks, self.files = {}, {}, set(), {}

    def line_of(self, key: Any) -> int | None:
        return self.lines.get(key, self.line)

    def file_of(self, key: Any) -> str | None:
        return self.files.get(key, self.file)


_P = TypeVar("_P", bound=_Placed)


class YamlMap(_Placed, dict[Any, Any]):
    def take(self, key: Any, source: YamlMap) -> None:
        """Copies an entry, with where and how it was typed."""
        self[key], self.lines[key] = source[key], source.lines[key]
        self.files[key] = source.file_of(key)
        if key in source.texts:
            self.texts[key] = source.texts[key]
        if key in source.blanks:
            self.blanks.add(key)


class YamlList(_Placed, list[Any]):
    pass


def as_typed(value: object) -> str:
    return value.text if isinstance(value, TypedFloat) else str(value)


def read_text(path: Path) -> str:
    """The file's text with LF line ends, from UTF-8 or from what Windows editors save."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput.of("unreadable", f"Cannot read this file: {error.strerror}.", path) from None
    return decode_text(data, path)


def decode_text(data: bytes, path: Path) -> str:
    """As `read_text`, for the bytes of a file that was read already."""
    if len(data) > MAX_BYTES:
        raise BadInput.of("too-large", f"The file is larger than {MAX_BYTES >> 20} MiB.", path)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = "This is neither UTF-8 nor UTF-16 text. Save the file as UTF-8."
        raise BadInput.of("encoding", message, path, line) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def load_yaml(
    path: Path,
    problems: list[Problem] | None = None,
    *,
    text: str | None = None,
    tags: Mapping[str, Callable[[Any], Any]] | None = None,
) -> Any:
    """The file's one document. Problems that leave it readable go to `problems`, if given.

    `text` stands in for the file's content. `tags` converts the values that have one of them.
    """
    text = read_text(path) if text is None else text
    builder = _Builder(path, tags or {})
    try:
        _check_limits(text, path)
        root = yaml.compose(text, _Loader)
        data = None if root is None else builder.build(root)
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, path) from None
    if problems is not None:
        problems.extend(builder.problems)
    elif builder.problems:
        raise BadInput(builder.problems)
    return data


def parse_yaml(text: str) -> Any:
    """As plain data, within the same limits. Raises ValueError or yaml.YAMLError."""
    try:
        _check_limits(text, Path())
    except BadInput as error:
        raise ValueError(error.problems[0].message) from None
    return yaml.safe_load(text)


def _too_deep(path: Path, line: int | None) -> BadInput:
    return BadInput.of("too-deep", f"Nested more than {MAX_DEPTH} levels deep.", path, line)


def _syntax_error(error: yaml.YAMLError, text: str, path: Path) -> BadInput:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return BadInput.of("syntax", f"This is not YAML: {str(error).splitlines()[0]}.", path)
    lines = text.split("\n")
    number = min(error.problem_mark.line + 1, len(lines))
    if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, and met its own limit
        return _too_deep(path, number)
    if pasted := _pasted_space(lines[:number], path):
        return pasted
    context = error.context or ""
    if error.context_mark and error.context_mark.line + 1 != number:
        context += f" from line {error.context_mark.line + 1}"
    message = f"This is not valid YAML: {', '.join(filter(None, (context, error.problem)))}."
    if "\t" in lines[number - 1]:
        message += " Indent with spaces, not tabs."
    elif lines[number - 1].startswith("```"):
        message += " Remove the ``` lines, which are Markdown's."
    return BadInput.of("syntax", message, path, number)


def _pasted_space(lines: list[str], path: Path) -> BadInput | None:
    """The fault is on the last of these lines or, where a value ran on, the one before."""
    for number in range(max(len(lines) - 1, 1), len(lines) + 1):
        if _MISPLACED_SPACE.search(lines[number - 1]):
            return BadInput.of("syntax", _NO_BREAK_SPACE, path, number)
    return None


def _check_limits(text: str, path: Path) -> None:
    """Measures the document from its events, before anything recursive sees it."""
    count = length = 0
    anchors: dict[str | None, tuple[int, int, int]] = {}  # count, depth and length of each
    parents: list[list[Any]] = []  # anchor, count at its start, deepest level, length at its start
    for event in yaml.parse(text, _Loader):
        depth = len(parents)
        line = event.start_mark.line + 1 if event.start_mark else None
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append([event.anchor, count, 0, length])
            count, depth = count + 1, depth + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, depth, length_before = parents.pop()
            anchors[anchor] = (count - start, depth - len(parents), length - length_before)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == parent[0] for parent in parents):
                raise BadInput.of("alias", f"*{event.anchor} is inside its own anchor.", path, line)
            size, height, characters = anchors.get(event.anchor, (1, 0, 0))
            count, depth, length = count + size, depth + height, length + characters
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (1, 0, len(event.value))
            count, length = count + 1, length + len(event.value)
        if parents:
            parents[-1][2] = max(parents[-1][2], depth)
        if depth > MAX_DEPTH:
            raise _too_deep(path, line)
        if count > MAX_VALUES or length > MAX_CHARACTERS:
            limit = (
                f"{MAX_VALUES:,} values" if count > MAX_VALUES else f"{MAX_CHARACTERS >> 20} MiB"
            )
            message = f"More than {limit}, counting what aliases stand for."
            raise BadInput.of("too-large", message, path, line)


class _Builder:
    def __init__(self, path: Path, tags: Mapping[str, Callable[[Any], Any]]) -> None:
        self.file = str(path)
        self._tags = tags
        self.problems: list[Problem] = []
        self._scalars = yaml.constructor.SafeConstructor()

    def build(self, node: yaml.Node) -> Any:
        if node.tag in self._tags:
            kinds: dict[type, str] = {yaml.MappingNode: "map", yaml.SequenceNode: "seq"}
            return self._tags[node.tag](self._build(node, kinds.get(type(node), "str")))
        return self._build(node, node.tag.removeprefix(_TAG))

    def _build(self, node: yaml.Node, kind: str) -> Any:
        if isinstance(node, yaml.MappingNode) and kind == "map":
            return self._mapping(node)
        if isinstance(node, yaml.SequenceNode) and kind == "seq":
            items = self._place(YamlList(), node)
            for index, item in enumerate(node.value):
                items.append(self.build(item))
                self._remember(items, index, item, item)
            return items
        if isinstance(node, yaml.ScalarNode):
            self._check_spaces(node)
            if kind in ("str", "timestamp", "value"):
                return node.value
            if kind in ("null", "bool", "int", "float"):
                return self._scalar(node, kind)
        self._report("tag", f"The tag {node.tag.replace(_TAG, '!!')} is not supported.", node)
        return None

    def _scalar(self, node: yaml.ScalarNode, kind: str) -> Any:
        try:
            value = getattr(self._scalars, f"construct_yaml_{kind}")(node)
        except (ValueError, KeyError, IndexError):
            self._report("syntax", f"'{node.value[:40]}' is no valid {kind}. Quote it.", node)
            return None
        return TypedFloat(value, node.value) if kind == "float" else value

    def _mapping(self, node: yaml.MappingNode) -> YamlMap:
        mapping = self._place(YamlMap(), node)
        merged = []
        for key_node, value_node in node.value:
            if key_node.tag == _TAG + "merge":
                merged += self._merge_sources(value_node)
            elif not isinstance(key_node, yaml.ScalarNode):
                message = "A key must be text. A value that starts with {{ needs quotes."
                self._report("syntax", message, key_node)
            else:
                if (key := self._key(key_node)) in mapping:
                    message = f"'{key}' is repeated; it is first on line {mapping.line_of(key)}."
                    self._report("repeated-key", message, key_node)
                    if not self._tags:  # with Ansible's tags goes its rule, that the last counts
                        continue
                mapping[key] = self.build(value_node)
                self._remember(mapping, key, key_node, value_node)
        for source in merged:
            for key in (key for key in source if key not in mapping):
                mapping.take(key, source)
        return mapping

    def _check_spaces(self, node: yaml.ScalarNode) -> None:
        if not node.style and _MISPLACED_SPACE.search(node.value):  # in quotes it is meant
            self._report("syntax", _NO_BREAK_SPACE, node)

    def _key(self, node: yaml.ScalarNode) -> Any:
        self._check_spaces(node)
        return self.build(node) if node.tag == _TAG + "int" else node.value

    def _merge_sources(self, node: yaml.Node) -> list[YamlMap]:
        value = self.build(node)
        sources = value if isinstance(value, list) else [value]
        if all(isinstance(source, YamlMap) for source in sources):
            return sources
        self._report("syntax", "<< takes a mapping, or a list of mappings.", node)
        return []

    def _place(self, container: _P, node: yaml.Node) -> _P:
        container.file, container.line = self.file, node.start_mark.line + 1
        return container

    def _remember(self, container: _Placed, key: Any, at: yaml.Node, value: yaml.Node) -> None:
        container.lines[key] = at.start_mark.line + 1
        if isinstance(value, yaml.ScalarNode) and value.tag != _TAG + "null":
            container.texts[key] = value.value
        elif value.value == "":
            container.blanks.add(key)

    def _report(self, code: str, message: str, node: yaml.Node) -> None:
        problem = Problem(code, message, self.file, node.start_mark.line + 1)
        if problem not in self.problems:  # an aliased node is built once per use
            self.problems.append(problem)
