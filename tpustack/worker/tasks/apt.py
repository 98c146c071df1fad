from __future__ import annotations

import os
import re
import time

from ..agent.declare import Args, Argument, Context, Failure, Result, TaskType
from ..agent.programs import run_checked, run_program
from ..system.apt_get import LOCK_TIMEOUT, AptGet, known_packages, lists_updated_at

_REQUEST = r"([a-zA-Z0-9*?][\w.+*?:\[\]/-]*)(?:(>?=)([\w.+*?:~-]+))?"
_UPGRADES = {
    "yes": ["upgrade", "--with-new-pkgs"],
    "safe": ["upgrade", "--with-new-pkgs"],
    "full": ["dist-upgrade"],
    "dist": ["dist-upgrade"],
}
_FLAGS = {
    "purge": "--purge",
    "autoremove": "--auto-remove",
    "only_upgrade": "--only-upgrade",
    "allow_downgrade": "--allow-downgrades",
    "allow_unauthenticated": "--allow-unauthenticated",
    "allow_change_held_packages": "--allow-change-held-packages",
    "fail_on_autoremove": "--no-remove",
}
_STALE_LISTS = ("Unable to locate", "no installation candidate", "was not found", "Failed to fetch")


def check(args: Args) -> None:
    args["name"] = [name.strip() for name in args["name"] or () if name.strip()]
    upgrade = str(args["upgrade"]).lower()
    args["upgrade"] = {"true": "yes", "false": "no"}.get(upgrade, upgrade)
    if args["upgrade"] not in ("no", *_UPGRADES):
        raise Failure(f"'upgrade' must be one of: no, {', '.join(_UPGRADES)}.")
    if bool(args["name"]) + bool(args["deb"]) + (args["upgrade"] != "no") > 1:
        raise Failure("Give only one of 'name', 'deb' and 'upgrade'.")
    if args["deb"] and args["state"] != "present":
        raise Failure("'deb' needs state: present.")
    if args["name"] == ["*"] and args["state"] == "latest":
        args.update(name=[], upgrade="yes")
    for request in args["name"]:
        _parse(request)


def needs(args: Args) -> Result:
    names = [] if args["state"] == "absent" else args["name"]
    return {"apt": [name.partition(">=")[0] for name in names]}


def run(args: Args, context: Context) -> Result:
    apt = AptGet(args["lock_timeout"])
    wants_lists = args["update_cache"] or args["cache_valid_time"]
    is_stale = bool(wants_lists) and time.time() - lists_updated_at() >= args["cache_valid_time"]
    has_work = args["name"] or args["deb"] or args["upgrade"] != "no" or args["autoremove"]
    if is_stale and not has_work:
        context.change()
    if is_stale and not context.check:
        apt.update()
    result = _install_deb(apt, args, context) if args["deb"] else {}
    if words := _command(args):
        result = _carry_out(apt, words, args, context)
    updated = is_stale or apt.has_updated
    return {**result, "cache_updated": updated, "cache_update_time": int(lists_updated_at())}


def _parse(request: str) -> tuple[str, str, str]:
    match = re.fullmatch(_REQUEST, request)
    if not match or match[1] == "*" or match[1].endswith("-"):  # to apt, `name-` means remove
        raise Failure(f"{request!r} is no package. Write name, name=version or name>=version.")
    return match[1], match[2] or "", match[3] or ""


def _command(args: Args) -> list[str]:
    """What to ask of apt-get; nothing if dpkg's records show that all is as it should be."""
    if args["upgrade"] != "no":
        return _UPGRADES[args["upgrade"]]
    if not args["name"]:
        return ["autoremove"] if args["autoremove"] else []
    known = known_packages()
    requests = [_parse(request) for request in args["name"]]
    if args["state"] == "absent":
        gone = ("not-installed",) if args["purge"] else ("not-installed", "config-files")
        names = [
            name
            for pattern, operator, version in requests
            for name in _matching(pattern, known)
            if known[name][0] not in gone and _satisfies(known[name][1], operator, version)
        ]
        return ["remove", *names] if names else []
    wanted = []
    for pattern, operator, version in requests:
        state, found = known.get(pattern, ("", ""))
        is_met = state == "installed" and _satisfies(found, operator, version)
        if not is_met or args["state"] == "latest":
            wanted.append(f"{pattern}={version}" if operator == "=" else pattern)
    keeps_versions = args["state"] == "present" and not any(request[1] for request in requests)
    return ["install", *["--no-upgrade"] * keeps_versions, *wanted] if wanted else []


def _matching(pattern: str, known: dict[str, tuple[str, str]]) -> list[str]:
    import fnmatch

    return fnmatch.filter((name for name in known if (":" in name) == (":" in pattern)), pattern)


def _satisfies(found: str, operator: str, version: str) -> bool:
    if not operator or found == version:
        return True
    if operator == ">=":
        return run_program(["dpkg", "--compare-versions", found, "ge", version]).code == 0
    import fnmatch

    return fnmatch.fnmatchcase(found, version)


def _options(args: Args) -> list[str]:
    options = [flag for name, flag in _FLAGS.items() if args[name]]
    options += [f"-oDpkg::Options::=--{name}" for name in args["dpkg_options"].split(",") if name]
    if args["install_recommends"] is not None:
        options.append(f"-oAPT::Install-Recommends={str(args['install_recommends']).lower()}")
    if args["default_release"]:
        options.append(f"--target-release={args['default_release']}")
    return options


def _carry_out(apt: AptGet, words: list[str], args: Args, context: Context) -> Result:
    try:
        return _plan_and_apply(apt, [*_options(args), *words], args, context)
    except Failure as error:
        said = str(error.fields.get("stderr", ""))
        if not any(sign in said for sign in _STALE_LISTS):
            raise
        if context.check:
            return context.lacking(said.strip())
        if apt.has_updated or args["update_cache"] is False:
            raise
    apt.update()
    return _plan_and_apply(apt, [*_options(args), *words], args, context)


def _plan_and_apply(apt: AptGet, words: list[str], args: Args, context: Context) -> Result:
    plan = apt.run(["--simulate", *words]).stdout
    steps = re.findall(r"^(Inst|Conf|Remv|Purg) (\S+)(?: \[(\S+)\])?(?: \((\S+))?", plan, re.M)
    if "install" in words:
        _require_minimums({name: new for _, name, _, new in steps}, args)
    if not steps:
        return {}
    before = "".join(f"{name} {old}\n" for step, name, old, _ in steps if old and step != "Conf")
    after = "".join(f"{name} {new}\n" for step, name, _, new in steps if step == "Inst")
    context.diff("packages", before, after)
    if not context.change():
        return {"stdout": plan}
    finished = apt.run(words)
    return {"stdout": finished.stdout, "stderr": finished.stderr}


def _require_minimums(offered: dict[str, str], args: Args) -> None:
    """apt-get knows no `>=`."""
    for name, operator, version in map(_parse, args["name"]):
        if operator == ">=":
            best = offered.get(name) or known_packages().get(name, ("", ""))[1]
            if not _satisfies(best, operator, version):
                reason = f"Version {version} or later was not found; the newest is {best}."
                raise Failure(f"Cannot install {name}.", stderr=reason)


def _install_deb(apt: AptGet, args: Args, context: Context) -> Result:
    import tempfile

    from ..files.download import fetch_into

    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/package.deb"  # apt takes a file only by this ending
        if "://" in args["deb"]:
            fetch_into(folder, args["deb"], "package.deb", {})
        elif os.path.exists(args["deb"]):
            os.symlink(os.path.abspath(args["deb"]), path)
        else:
            return context.lacking(f"{args['deb']} does not exist.")
        show = ["dpkg-deb", "--show", "--showformat=${Package}:${Architecture} ${Version}", path]
        name, version = run_checked("read the package file", show).stdout.split()
        if known_packages().get(name) == ("installed", version):
            return {}
        return _carry_out(apt, ["install", path], args, context)


TASK = TaskType(
    "Install or remove Debian packages. It never prompts, and waits for whoever holds apt's "
    "locks. Packages that are already as declared cost no start of apt.",
    {
        "name": Argument(
            "list",
            "Packages, as `name`, `name=1.2*` or `name>=1.2`.",
            elements="str",
            aliases=("package", "pkg"),
        ),
        "state": Argument(
            "str",
            "`latest` also upgrades.",
            default="present",
            choices=("present", "latest", "absent"),
        ),
        "deb": Argument("path", "A .deb file on the host, or its URL."),
        "update_cache": Argument(
            "bool",
            "Refresh the package lists first. Default, only if a package cannot be had.",
            aliases=("update-cache",),
        ),
        "cache_valid_time": Argument("int", "Refresh lists older than these seconds.", default=0),
        "upgrade": Argument("raw", "Upgrade all: `yes`, `safe`, `full` or `dist`.", default="no"),
        "install_recommends": Argument(
            "bool",
            "Add recommended packages. Default, as the host.",
            aliases=("install-recommends",),
        ),
        "default_release": Argument("str", "The release to prefer.", aliases=("default-release",)),
        "purge": Argument.flag("Remove configuration files too."),
        "autoremove": Argument.flag("Remove dependencies that nothing needs any more."),
        "only_upgrade": Argument.flag("Skip packages that are not installed."),
        "allow_downgrade": Argument.flag("Allow an older version.", "allow_downgrades"),
        "allow_unauthenticated": Argument.flag("Allow packages with no valid signature."),
        "allow_change_held_packages": Argument.flag("Allow changes to held packages."),
        "fail_on_autoremove": Argument.flag("Fail rather than remove a package."),
        "force_apt_get": Argument.flag("Has no effect: apt-get is always used."),
        "dpkg_options": Argument("str", "For dpkg.", default="force-confdef,force-confold"),
        "lock_timeout": LOCK_TIMEOUT,
    },
    run=run,
    check=check,
    needs=needs,
)
