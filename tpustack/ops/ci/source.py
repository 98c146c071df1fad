"""Where a runner gets tpustack. It is on no package index, so its name alone could be anyone's."""

from __future__ import annotations

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tpustack.base.errors import BadInput
from tpustack.base.git import ask_git

_FORMS = "git+https://HOST/PATH@COMMIT, the https:// URL of a wheel, or a wheel in this repository"
_URL = re.compile(r"(git\+)?https://[\w.:-]+/[\w./@#=&%+~-]+", re.ASCII)


def install_source(named: str | None, root: Path, top: Path) -> str:
    """What to give pip, in the project's folder `root` of the repository at `top`."""
    source = named or _recorded()
    if source and _URL.fullmatch(source):
        return source
    if named is None:
        raise BadInput(
            "This tpustack was not installed from a place that GitHub can reach. "
            f"Name one with --install-from: {_FORMS}."
        )
    wheel = Path(named).resolve()
    if wheel.suffix == ".whl" and wheel.is_file() and wheel.is_relative_to(top):
        up = [".."] * len(root.relative_to(top).parts)
        return "/".join([*(up or ["."]), *wheel.relative_to(top).parts])
    # Not echoed: it may hold a password.
    raise BadInput(f"--install-from takes {_FORMS}, with no password or query in it.")


def with_ansible(source: str) -> str:
    """The requirement with its extra. A URL can take one only after a name."""
    return f"tpustack[ansible] @ {source}" if _URL.fullmatch(source) else f"{source}[ansible]"


def _recorded() -> str | None:
    """From the record that pip, pipx and uv leave of an installation by URL or path."""
    try:
        record = json.loads(metadata.distribution("tpustack").read_text("direct_url.json") or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        return None
    url: str = record.get("url", "")
    if vcs := record.get("vcs_info"):
        inside = f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}{inside}"
    if "dir_info" in record:
        return _published_commit(Path(url2pathname(urlsplit(url).path)))
    digest = record.get("archive_info", {}).get("hashes", {}).get("sha256")
    return f"{url}#sha256={digest}" if digest else url


def _published_commit(clone: Path) -> str | None:
    if ask_git(clone, "rev-parse", "--show-prefix") != "":
        return None  # a copy inside someone else's repository
    if not ask_git(clone, "branch", "--remotes", "--contains", "HEAD", "--list", "origin/*"):
        return None
    origin = ask_git(clone, "config", "remote.origin.url")
    return f"git+{origin}@{ask_git(clone, 'rev-parse', 'HEAD')}"
