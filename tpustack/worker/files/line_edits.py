"""What the tasks that edit a file line by line have in common."""

from __future__ import annotations

import os
import re

from ..agent.declare import Args, Argument, Context, Failure, Result
from .attributes import make_folders
from .write import WRITE_ARGUMENTS, check_write, read_text, write_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable


EDIT_ARGUMENTS = {
    "path": Argument("path", "The file.", required=True, aliases=("dest", "destfile", "name")),
    "state": Argument.state("Whether it is in the file."),
    "insertafter": Argument("str", "Add it after the last match of this pattern, or at `EOF`."),
    "insertbefore": Argument("str", "Add it before the last match of this pattern, or at `BOF`."),
    "create": Argument.flag("Make the file if it is missing."),
    **WRITE_ARGUMENTS,
}


def check_edit(args: Args) -> None:
    check_write(args)
    if args["insertafter"] is not None and args["insertbefore"] is not None:
        raise Failure("Give only one of 'insertafter' and 'insertbefore'.")
    for name in ("regexp", "insertafter", "insertbefore"):
        try:
            re.compile(args.get(name) or "")
        except re.error as error:
            raise Failure(f"'{name}' is no regular expression: {error}.") from None


def edit_lines(edit: Callable[[list[str]], Result], args: Args, context: Context) -> Result:
    """`edit` changes the lines, which keep their ends, in place."""
    path = args["path"]
    before = read_text(path)
    if before is None and args["state"] == "absent":
        return {"msg": "file not present"}
    if before is None and not args["create"]:
        return context.lacking(f"{path} does not exist. To make it, set create: true.", rc=257)
    *whole, last = (before or "").split("\n")
    lines = [f"{line}\n" for line in whole] + [last] * bool(last)
    result = edit(lines)
    if before is None and not lines:
        return result
    if before is None:
        make_folders(os.path.dirname(path), {}, context)
        result["msg"] = result["msg"] if "line" in args else "File created"
    return {**result, **write_file(path, "".join(lines), args, context)}


def insertion_point(lines: list[str], args: Args) -> int:
    pattern = args["insertbefore"] or args["insertafter"] or "EOF"
    if pattern in ("BOF", "EOF"):
        return 0 if pattern == "BOF" else len(lines)
    if "(?m)" in pattern:
        text = "".join(lines)
        match = re.search(pattern, text)
        edge = match and (match.start() if args["insertbefore"] else match.end())
        found = [] if edge is None else [text.count("\n", 0, edge)]
    else:
        found = [index for index, line in enumerate(lines) if re.search(pattern, line)]
    if not found:
        return len(lines)
    index = found[0 if args.get("firstmatch") else -1]
    return min(index + (not args["insertbefore"]), len(lines))


def insert(lines: list[str], index: int, new: list[str]) -> None:
    if new and index and not lines[index - 1].endswith("\n"):
        lines[index - 1] += "\n"
    lines[index:index] = new
