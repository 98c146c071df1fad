from __future__ import annotations

import os
import re

from ..agent.declare import Args, Argument, Context, Failure, Result, TaskType
from ..files.attributes import ATTRIBUTE_ARGUMENTS, check_attributes, describe, set_attributes
from ..files.download import SCHEMES, fetch_text, open_url, save_response, shown_url
from ..files.draft import TaskDraft
from ..files.write import BACKUP, file_digest, has_content

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


_ALGORITHMS = {"md5", "sha1", "sha224", "sha256", "sha384", "sha512"}
_ALGORITHMS |= {"sha3_224", "sha3_256", "sha3_384", "sha3_512"}


def check(args: Args) -> None:
    check_attributes(args)
    if not args["url"].startswith(SCHEMES):
        raise Failure(f"'url' must start with one of: {', '.join(SCHEMES)}.")
    algorithm, _, value = (args["checksum"] or "").partition(":")
    is_valid = value.startswith(SCHEMES) or re.fullmatch(r"\s*[0-9a-fA-F]+\s*", value)
    if args["checksum"] and not (algorithm in _ALGORITHMS and is_valid):
        raise Failure("'checksum' must be like sha256:HEX or sha256:URL.")


def run(args: Args, context: Context) -> Result:
    algorithm, expected = _expected_digest(args)
    path, response = args["dest"], None
    if os.path.isdir(path):
        response = open_url(args["url"], args)
        path = os.path.join(path, _file_name(response))
    elif path.endswith("/") and not context.check:
        raise Failure(f"The folder {path} does not exist.")
    exists = os.path.exists(path)
    is_verified = exists and bool(expected) and file_digest(path, algorithm) == expected
    result: Result = {"dest": path, "url": shown_url(args["url"]), "msg": "OK"}
    if context.check and (not exists or (expected and not is_verified)):
        _announce(path, args, context)
    elif not is_verified:
        since = os.stat(path).st_mtime if exists and not (args["force"] or expected) else None
        response = response or open_url(args["url"], args, since=since)
        result["status_code"] = response.getcode() if response else 304
        if response and context.check and not has_content(path, response):
            _announce(path, args, context)
        elif response and not context.check:
            result.update(_store(response, path, algorithm, expected, args, context))
    if response:
        response.close()
    set_attributes(os.path.realpath(path), args, context)
    return {**result, **describe(path)}


def _expected_digest(args: Args) -> tuple[str, str]:
    algorithm, _, value = (args["checksum"] or "sha256:").partition(":")
    if not value.startswith(SCHEMES):
        return algorithm, value.strip().lower()
    name = shown_url(args["url"]).rpartition("/")[2]
    same_site = shown_url(value).split("/")[:3] == shown_url(args["url"]).split("/")[:3]
    anonymous = {**args, "url_username": None, "headers": None}
    lines = fetch_text(value, args if same_site else anonymous).strip().splitlines()
    for line in lines:
        row = re.sub(r"^[\w-]+ ?\((.*)\) ?= *(\S+)", r"\2 \1", line).split()  # as BSD writes it
        if row and (len(lines) == len(row) == 1 or os.path.basename(row[-1].lstrip("*")) == name):
            return algorithm, row[0].lower().rstrip(".")
    raise Failure(f"{shown_url(value)} has no checksum for {name}.")


def _file_name(response: Any) -> str:
    from urllib.parse import unquote, urlsplit

    offered = response.headers.get_filename() or unquote(urlsplit(response.url).path)
    return os.path.basename(offered) or "index.html"


def _announce(path: str, args: Args, context: Context) -> None:
    context.diff(path, "", f"(the content of {shown_url(args['url'])})\n")
    context.change()


def _store(
    response: Any, path: str, algorithm: str, expected: str, args: Args, context: Context
) -> Result:
    with TaskDraft(os.path.realpath(path)) as draft:
        save_response(response, draft.file)
        found = file_digest(draft.path, algorithm)
        if expected and found != expected:
            raise Failure(f"The download's {algorithm} is {found}, not {expected}. It is not kept.")
        if os.path.exists(path) and file_digest(path, algorithm) == found:
            return {}
        _announce(path, args, context)
        return draft.install(args)


TASK = TaskType(
    "Download a file on the host. With a `checksum` that the file already has, nothing is "
    "fetched. A broken or wrong download never replaces the file.",
    {
        "url": Argument("str", "An http, https, ftp or file URL.", required=True),
        "dest": Argument("path", "The file, or a folder to put it in.", required=True),
        "checksum": Argument("str", "`sha256:HEX`, or `sha256:URL` of a list of checksums."),
        "force": Argument.flag("Fetch it even if the server says it is no newer."),
        "headers": Argument("dict", "More HTTP headers."),
        "url_username": Argument("str", "For basic authentication.", aliases=("username",)),
        "url_password": Argument("str", "Its password.", aliases=("password",)),
        "force_basic_auth": Argument.flag("Has no effect: it is always sent."),
        "timeout": Argument("int", "Seconds that the server may stay silent.", default=10),
        "validate_certs": Argument("bool", "Verify the server's certificate.", default=True),
        "use_proxy": Argument("bool", "Obey `http_proxy` and the like.", default=True),
        "backup": BACKUP,
        **ATTRIBUTE_ARGUMENTS,
    },
    run=run,
    check=check,
)
