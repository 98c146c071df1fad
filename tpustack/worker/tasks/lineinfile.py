from __future__ import annotations

import re

from ..agent.declare import Args, Argument, Context, Failure, Result, TaskType
from ..files.line_edits import EDIT_ARGUMENTS, check_edit, edit_lines, insert, insertion_point


def check(args: Args) -> None:
    check_edit(args)
    if args["regexp"] is not None and args["search_string"] is not None:
        raise Failure("Give only one of 'regexp' and 'search_string'.")
    if args["backrefs"] and args["regexp"] is None:
        raise Failure("'backrefs' needs 'regexp'.")
    if args["line"] is None and (args["state"] == "present" or _pattern(args) is None):
        raise Failure("'line' is required, unless a pattern says which lines to remove.")
    if _pattern(args) == "":
        raise Failure("An empty pattern matches every line. If that is meant, use regexp: '^'.")


def run(args: Args, context: Context) -> Result:
    edit = _put if args["state"] == "present" else _remove
    result = edit_lines(lambda lines: edit(lines, args), args, context)
    return {**result, "backup": result.get("backup_file", "")}


def _pattern(args: Args) -> str | None:
    pattern: str | None = args["regexp"]
    if args["search_string"] is None:
        return pattern
    return str(re.escape(args["search_string"]))


def _matching(lines: list[str], pattern: str | None, wanted: str) -> list[int]:
    if pattern is None:
        return [index for index, line in enumerate(lines) if line.rstrip("\r\n") == wanted]
    search = re.compile(pattern).search
    return [index for index, line in enumerate(lines) if search(line)]


def _put(lines: list[str], args: Args) -> Result:
    line = args["line"]
    found = _matching(lines, _pattern(args), line)
    if not found and args["backrefs"]:
        return {"msg": ""}
    found = found or _matching(lines, None, line)
    if not found:
        insert(lines, insertion_point(lines, args), [line + "\n"])
        return {"msg": "line added"}
    index = found[0 if args["firstmatch"] else -1]
    old = lines[index]
    line = _with_groups(line, args["regexp"], old) if args["backrefs"] else line
    lines[index] = line if line.endswith("\n") else line + "\n"
    return {"msg": "" if lines[index] == old else "line replaced"}


def _with_groups(line: str, pattern: str, old: str) -> str:
    match = re.search(pattern, old)
    try:
        return match.expand(line) if match else line
    except (re.error, IndexError) as error:
        raise Failure(f"'line' does not fit the groups of 'regexp': {error}.") from None


def _remove(lines: list[str], args: Args) -> Result:
    found = _matching(lines, _pattern(args), args["line"])
    for index in reversed(found):
        del lines[index]
    return {"found": len(found), "msg": f"{len(found)} line(s) removed" if found else ""}


TASK = TaskType(
    "Make sure that one line is in a file, or that matching lines are not.",
    {
        **EDIT_ARGUMENTS,
        "line": Argument("str", "The line.", aliases=("value",)),
        "regexp": Argument(
            "str", "Replace the last line that matches, or remove all that do.", aliases=("regex",)
        ),
        "search_string": Argument("str", "As `regexp`, but plain text."),
        "backrefs": Argument.flag("Fill `\\1` in `line` from `regexp`. With no match, do nothing."),
        "firstmatch": Argument.flag("Use the first match instead of the last."),
    },
    run=run,
    check=check,
)
