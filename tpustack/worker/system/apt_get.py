"""Reading dpkg's records, and running apt-get on a host where others use it too."""

from __future__ import annotations

import os
import re
import time

from ..agent.declare import Argument, Failure
from ..agent.programs import Finished, run_program
from ..files.write import read_text

# On a fresh Ubuntu, unattended-upgrades can hold the lock for minutes.
LOCK_TIMEOUT = Argument("int", "Seconds to wait while another program holds a lock.", default=600)
_NO_QUESTIONS = {
    "DEBIAN_FRONTEND": "noninteractive",
    "DEBIAN_PRIORITY": "critical",
    "APT_LISTCHANGES_FRONTEND": "none",
    "NEEDRESTART_SUSPEND": "1",  # Ubuntu's would restart services, a training job's among them
    "LC_ALL": "C.UTF-8",
    "LANGUAGE": "",
}
_LOCKED = ("Could not get lock", "locked by another process")


def known_packages() -> dict[str, tuple[str, str]]:
    """(state, version) by `name` and by `name:architecture`. Far quicker than starting apt."""
    status = read_text("/var/lib/dpkg/status")
    if status is None:
        raise Failure("This host has no dpkg database, so apt cannot be used on it.")
    # dpkg always writes these fields, in this order.
    fields = re.findall(
        r"\n(?:Package:|Status: \S+ \S+|Architecture:|Version:) (.*)", f"\n{status}"
    )
    if len(fields) != 4 * (f"\n{status}").count("\nPackage: "):
        fields = _ask_dpkg()
    rows = list(zip(fields[::4], fields[1::4], fields[2::4], fields[3::4]))
    native = next((row[2] for row in rows if row[0] == "dpkg"), "")
    packages = {}
    for name, state, architecture, version in rows:
        packages[f"{name}:{architecture}"] = (state, version)
        if architecture in (native, "all"):
            packages[name] = (state, version)
    return packages


def _ask_dpkg() -> list[str]:
    """For a database with incomplete records, such as a hold on what was never installed."""
    layout = "${Package}\n${db:Status-Status}\n${Architecture}\n${Version}\n"
    return run_program(["dpkg-query", "--show", "--showformat", layout]).stdout.splitlines()


def lists_updated_at() -> float:
    """0 if there are no package lists, however lately they were deleted."""
    folder = "/var/lib/apt/lists"
    if not os.path.isdir(folder) or not any("_Packages" in name for name in os.listdir(folder)):
        return 0
    stamps = (folder, f"{folder}/partial", "/var/lib/apt/periodic/update-success-stamp")
    return max(os.stat(path).st_mtime for path in stamps if os.path.exists(path))


class AptGet:
    def __init__(self, lock_timeout: int) -> None:
        self._lock_timeout = lock_timeout
        self.has_updated = False

    def update(self) -> None:
        self.run(["update"])
        self.has_updated = True

    def run(self, words: list[str]) -> Finished:
        finished = self._when_unlocked(["apt-get", "--yes", "--quiet", *words])
        if finished.code and "dpkg was interrupted" in finished.stderr:  # as by a preemption
            self._when_unlocked(["dpkg", "--force-confdef", "--force-confold", "--configure", "-a"])
            finished = self._when_unlocked(["apt-get", "--yes", "--quiet", *words])
        if finished.code:
            advice = " It needs become: true." if os.geteuid() else ""
            raise _failure(f"apt-get failed.{advice}", finished)
        return finished

    def _when_unlocked(self, argv: list[str]) -> Finished:
        """apt's own lock timeout covers just two of its four locks."""
        deadline = time.monotonic() + self._lock_timeout
        while True:
            finished = run_program(argv, environment=_NO_QUESTIONS)
            if not finished.code or not any(sign in finished.stderr for sign in _LOCKED):
                return finished
            if time.monotonic() >= deadline:
                raise _failure(
                    f"Another program still holds apt's lock after {self._lock_timeout} s, and "
                    "was left running. Try again later, or raise lock_timeout.",
                    finished,
                )
            time.sleep(1)


def _failure(message: str, finished: Finished) -> Failure:
    return Failure(message, rc=finished.code, stdout=finished.stdout, stderr=finished.stderr)
