from __future__ import annotations

import json
import os

from ..agent.declare import Args, Argument, Context, Controller, Failure, Result, TaskType
from ..files.attributes import describe, make_folders, set_attributes
from ..files.write import (
    DIFF_BYTES,
    WRITE_ARGUMENTS,
    check_write,
    file_digest,
    read_file,
    show_diff,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable

    Read = Callable[[dict[str, Any]], Iterable[bytes]]

# A smaller file travels with its task, which saves the host a round trip or loading OpenSSL.
_SMALL_BYTES = 4096
PLACING_ARGUMENTS = {
    "dest": Argument("path", "The file on the host, or a folder to put it in.", required=True),
    **WRITE_ARGUMENTS,
    "force": Argument("bool", "With false, a file that exists is left alone.", default=True),
    "follow": Argument.flag("Write where a link at `dest` leads, not over it."),
}


def check_placing(args: Args) -> None:
    check_write({**args, "mode": None} if args["mode"] == "preserve" else args)


def check(args: Args) -> None:
    check_placing(args)
    check_write({"mode": args["directory_mode"]})
    if (args["src"] is None) == (args["content"] is None):
        raise Failure("Give a value for exactly one of: src, content.")
    if args["src"] is None and (args["dest"].endswith("/") or args["mode"] == "preserve"):
        raise Failure("With 'content', 'dest' must name a file, and 'mode' cannot be preserve.")


def prepare(args: Args, controller: Controller) -> Args:
    source, content = args["src"], args["content"]
    if isinstance(source, dict) and source.get("size", _SMALL_BYTES) < _SMALL_BYTES:
        data = controller.read_offered(source)
        if len(data) == source["size"]:  # or it was edited since
            return {**args, "src": {**source, "text": data.decode("utf-8", "surrogateescape")}}
    if content is None or isinstance(content, str):
        return args
    text = json.dumps(content) if isinstance(content, (dict, list)) else str(content)
    return {**args, "content": getattr(content, "text", text)}


def run(args: Args, context: Context) -> Result:
    source, dest = args["src"], args["dest"]
    if source is None:
        return place_content(dest, args["content"], args, context)
    if args["remote_src"]:
        from ..files.sources import describe_source

        source = describe_source(source, lambda path, status: file_digest(path), keep_origin=True)
    if "entries" in source:
        return _copy_folder(source, args, context)
    if dest.endswith("/"):
        make_folders(dest.rstrip("/") or "/", _for_folders(args), context)
    if dest.endswith("/") or os.path.isdir(dest):
        dest = os.path.join(dest, source["name"])
    if "text" in source:
        copied = place_content(dest, source["text"], _with_mode(args, source), context)
    else:
        copied = _copy_files([(dest, source)], args, context)
    return {"checksum": source["checksum"], **copied, **_about(dest, context)}


def place_content(dest: str, text: str, args: Args, context: Context) -> Result:
    content = _as_bytes(text)
    dest = _target(dest, args)
    result: Result = {}
    if not _is_settled(dest, {"size": len(content), "text": text}, args, context):
        result = _replace(dest, [content], args, context)
    if context.is_registered:
        import hashlib

        result["checksum"] = hashlib.sha1(content).hexdigest()
    return {**result, **_about(dest, context)}


def _about(dest: str, context: Context) -> Result:
    return {"dest": dest, **(describe(dest) if context.is_registered else {})}


def _copy_folder(source: dict[str, Any], args: Args, context: Context) -> Result:
    root = os.path.join(args["dest"], "" if source["contents_only"] else source["name"])
    places = [(os.path.join(root, entry["path"]), entry) for entry in source["entries"]]
    for folder in [root, *(place for place, entry in places if "size" not in entry)]:
        if not os.path.isdir(folder):
            make_folders(folder.rstrip("/"), _for_folders(args), context)
    _copy_files([pair for pair in places if "size" in pair[1]], args, context)
    return {"dest": root}


def _copy_files(files: list[tuple[str, dict[str, Any]]], args: Args, context: Context) -> Result:
    differing = []
    for place, file in files:
        dest = _target(place, args)
        own = _with_mode(args, file)

        if not _is_settled(dest, file, own, context):
            differing.append((dest, file, own))

    def is_needed(file: dict[str, Any]) -> bool:
        return not context.check or (context.wants_diff and file["size"] <= DIFF_BYTES)

    needed = [file for _, file, _ in differing if is_needed(file)]
    read: Read = _read_here if args["remote_src"] or not needed else context.downloader(needed)
    result: Result = {}
    for dest, file, own in differing:
        result = _replace(dest, read(file) if is_needed(file) else [b"\0"], own, context)
    return result


def _with_mode(args: Args, file: dict[str, Any]) -> Args:
    return {**args, "mode": file["mode"]} if args["mode"] == "preserve" else args


def _target(dest: str, args: Args) -> str:
    if os.path.isdir(dest):
        raise Failure(f"{dest} is a folder, so it is not replaced by a file.")
    return os.path.realpath(dest) if args["follow"] else dest


def _as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _holds(dest: str, file: dict[str, Any]) -> bool:
    if "text" in file:
        return read_file(dest) == _as_bytes(file["text"])
    return bool(file_digest(dest) == file["checksum"])


def _is_settled(dest: str, file: dict[str, Any], args: Args, context: Context) -> bool:
    """Whether `dest` needs no new content. Its attributes are then put right."""
    if not args["force"] and os.path.exists(dest):
        return True
    if os.path.islink(dest) or not os.path.isfile(dest):
        return False
    if os.path.getsize(dest) != file["size"] or not _holds(dest, file):
        return False
    set_attributes(dest, args, context)
    return True


def _replace(dest: str, chunks: Iterable[bytes], args: Args, context: Context) -> Result:
    pieces = iter(chunks)
    first = next(pieces, b"")
    if context.wants_diff:
        before = read_file(dest, DIFF_BYTES + 1) if os.path.isfile(dest) else None
        show_diff(dest, before, first, context)
    result: Result = {}
    if context.change():
        from ..files.draft import TaskDraft

        with TaskDraft(dest) as draft:
            draft.file.write(first)
            draft.file.writelines(pieces)
            result = draft.install(args)
    for _ in pieces:
        pass
    return result


def _read_here(file: dict[str, Any]) -> Iterable[bytes]:
    with open(file["origin"], "rb") as stream:
        yield from iter(lambda: stream.read(1 << 20), b"")


def _for_folders(args: Args) -> Args:
    return {"owner": args["owner"], "group": args["group"], "mode": args["directory_mode"]}


TASK = TaskType(
    "Put a file, a folder or some text on the host. Only what differs is sent.",
    {
        "src": Argument(
            "source",
            "In files/, or beside the playbook. Of `folder/`, only the contents are copied.",
        ),
        "content": Argument("raw", "In place of `src`: text, or data to write as JSON."),
        **PLACING_ARGUMENTS,
        "directory_mode": Argument("raw", "The mode of the folders that it makes."),
        "remote_src": Argument.flag("`src` is a path on the host."),
    },
    check=check,
    prepare=prepare,
    run=run,
    one_of=("src", "content"),
)
