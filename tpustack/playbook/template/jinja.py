"""Compiles and runs what needs Jinja."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import (
    Environment,
    FileSystemLoader,
    Template,
    TemplateNotFound,
    TemplateSyntaxError,
    UndefinedError,
    meta,
    nodes,
)

from tpustack.base.errors import TpustackError
from tpustack.playbook import local_files
from tpustack.playbook.template.borrowed import Borrowed, borrowed_in, require
from tpustack.playbook.template.environment import FILL_IN, LOOKUP, Shown, environment, value_of
from tpustack.playbook.template.values import (
    HEADER,
    Interruption,
    Lookup,
    UndefinedVariable,
    as_data,
    with_ending_of,
    with_text,
)
from tpustack.worker.agent.declare import Failure

MAX_BRACKETS = 40
_SHOWN_CHARACTERS = 200
_HEADER_OPTIONS = {
    *("trim_blocks", "lstrip_blocks", "keep_trailing_newline", "newline_sequence"),
    *(
        f"{tag}_{end}_string"
        for tag in ("block", "variable", "comment")
        for end in ("start", "end")
    ),
    *("line_statement_prefix", "line_comment_prefix"),
}


class Compiled(NamedTuple):
    names: frozenset[str]
    borrowed: frozenset[Borrowed]
    call: Callable[[dict[str, Any]], Any]

    def run(self, lookup: Lookup) -> Any:
        def own(name: str) -> Any:
            return lookup(name) if name == "hostvars" else _copied(lookup(name))  # too large

        values = {name: value_of(own, name) for name in self.names}
        values |= {LOOKUP: own, FILL_IN: lambda text: compile_text(text, False).run(lookup)}
        try:
            return self.call(values)
        except UndefinedError as error:
            raise UndefinedVariable(str(error)) from None
        except (Failure, Interruption, TpustackError):
            raise
        except Exception as error:
            raise Failure(f"A template failed: {error}") from None


def _copied(value: Any) -> Any:
    """A template may change a list or a mapping, but not for other templates and hosts."""
    if isinstance(value, dict | list):
        value = copy.copy(value)
        for key in value if isinstance(value, dict) else range(len(value)):
            value[key] = _copied(value[key])
    return value


def compile_text(text: str, is_expression: bool) -> Compiled:
    require((compiled := _compile_text(text, is_expression)).borrowed)
    return compiled


def compile_file(
    path: Path, text: str, folders: tuple[Path, ...], trim_blocks: bool, lstrip_blocks: bool
) -> tuple[Compiled, tuple[Path, ...]]:
    """Also gives the files that it includes, imports or extends."""
    compiled, others = _compile_file(path, text, folders, trim_blocks, lstrip_blocks)
    require(compiled.borrowed)
    return compiled, others


@lru_cache(maxsize=4096)
def _compile_text(text: str, is_expression: bool) -> Compiled:
    with _refusing(f"the template {text.strip()[:_SHOWN_CHARACTERS]!r}"):
        own, body = _after_header(environment(), text)
        tree = _parse(own, "{{ " + body + " }}" if is_expression else body)
        needs = _needs(tree)
        if is_expression:
            evaluate = own.compile_expression(body, undefined_to_none=False)
            return Compiled(*needs, lambda values: as_data(evaluate(values)))
        return Compiled(*needs, partial(_render, body, own.from_string(tree)))


@lru_cache(maxsize=256)
def _compile_file(
    path: Path, text: str, folders: tuple[Path, ...], trim_blocks: bool, lstrip_blocks: bool
) -> tuple[Compiled, tuple[Path, ...]]:
    loader = FileSystemLoader([path.parent, *local_files.places("templates", folders)])
    own = environment().overlay(loader=loader, trim_blocks=trim_blocks, lstrip_blocks=lstrip_blocks)
    with _refusing(path):
        own, text = _after_header(own, text)
    names, borrowed = frozenset[str](), frozenset[Borrowed]()
    sources, possible = [(path, text)], list[Path]()
    for file, source in sources:
        with _refusing(file):
            needs = _needs(tree := _parse(own, source))
        names, borrowed = names | needs[0], borrowed | needs[1]
        for name in meta.find_referenced_templates(tree):
            if name is None:  # a variable chooses it
                kept = filter(Path.is_dir, (folder / "templates" for folder in folders))
                possible = [each for folder in kept for each in local_files.files_in(folder)]
                continue
            try:
                other, found, _ = loader.get_source(own, name)
            except TemplateNotFound:
                continue  # it may be `ignore missing`, or in a branch that is never taken
            if (Path(found), other) not in sources:
                sources.append((Path(found), other))
    with _refusing(path):
        compiled = Compiled(names, borrowed, partial(_render, text, own.from_string(text)))
    return compiled, (*(file for file, _ in sources[1:]), *possible)


def _after_header(outer: Environment, text: str) -> tuple[Environment, str]:
    """Takes off a first line such as `#jinja2: trim_blocks: False`, and applies it."""
    if not text.startswith(HEADER):
        return outer, text
    line, _, body = text.removeprefix(HEADER).partition("\n")
    pairs = (map(str.strip, pair.partition(":")) for pair in line.split(","))
    try:
        options = {name: ast.literal_eval(value) for name, _, value in pairs}
        if unknown := options.keys() - _HEADER_OPTIONS:
            raise Failure(f"{HEADER} has no option '{min(unknown)}'.")
        return outer.overlay(**options), body
    except (ValueError, SyntaxError, AssertionError):
        raise Failure(f"Write its first line as in `{HEADER} trim_blocks: False`.") from None


@contextmanager
def _refusing(place: Path | str) -> Iterator[None]:
    try:
        yield
    except TemplateSyntaxError as error:
        line = f":{error.lineno}" if isinstance(place, Path) else ""
        raise Failure(f"Cannot read {place}{line}: {error.message}") from None
    except Failure as error:
        raise Failure(f"Cannot read {place}: {error}") from None
    except (RecursionError, SyntaxError, MemoryError, ValueError):  # Python's own limits
        raise Failure(f"Cannot read {place}: it is too long or too deeply nested.") from None


def _parse(own: Environment, source: str) -> nodes.Template:
    depth = 0
    for line, kind, text in own.lex(source):
        if kind == "operator":
            depth += (text in "([{") - (text in ")]}")
        if depth > MAX_BRACKETS:
            raise TemplateSyntaxError(f"Brackets may be nested {MAX_BRACKETS} deep.", line)
    return own.parse(source)


def _render(source: str, template: Template, values: dict[str, Any]) -> Any:
    pieces = list(filter(None, template.generate(values)))
    text = with_ending_of(source, "".join(pieces))
    if len(pieces) == 1 and isinstance(pieces[0], Shown):
        return with_text(as_data(pieces[0].value), text)
    return text


def _needs(tree: nodes.Template) -> tuple[frozenset[str], frozenset[Borrowed]]:
    require(borrowed := frozenset(borrowed_in(tree)))
    return frozenset(meta.find_undeclared_variables(tree)), borrowed
