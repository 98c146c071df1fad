"""Runs a job on one worker, inside tmux.

For a declared job it needs no controller to go on. The first worker waits for the jobs that come
before, claims one attempt after another in the bucket, and tells the others which is next.
"""

from __future__ import annotations

import itertools
import os
import select
import shlex
import signal
import time
from contextlib import suppress

from .. import processes
from ..agent.search_paths import as_exports
from ..errors import Failure
from .attempt import Attempt
from .bucket import record_outcome
from .claims import Claims
from .code import fetch_code
from .folder import ORDERS, JobFolder, Json
from .rules import COMMAND_MARK, code_folder, is_blocking
from .state import KeeperState
from .upload import Uploader

# All in seconds.
_LOOK_EVERY = 3
_PATIENCE_AT_THE_START = 150  # `up` is waiting, and a new grant takes minutes to hold
_PATIENCE_FOR_AN_OUTCOME = 600


class DeclaredKeeper:
    def __init__(self, own: KeeperState) -> None:
        self._own, self._folder, self._peers = own, own.folder, own.peers
        self._claims = Claims(own.job["id"])
        self._first_orders = self._folder.read(ORDERS)

    def run(self) -> None:
        os.makedirs(self._folder.path("attempts"), exist_ok=True)
        for number in itertools.count():
            run = self._follow() if self._peers.index else self._lead()
            if run is None or not self._attempt(run, number):
                return

    def _lead(self) -> Json | None:
        deadline = time.monotonic() + _PATIENCE_AT_THE_START
        pause = 0
        while not self._is_called_off(pause):
            orders, pause = self._orders(), _LOOK_EVERY
            try:
                before = self._claims.states_before(orders)
                is_free = all(state == "finished" for state in before)
                run = self._claims.claim(orders) if is_free else None
            except Failure as failure:
                if self._own.saved["state"] == "starting" and time.monotonic() > deadline:
                    self._announce("end", state="not started", reason=str(failure))
                    return None
                continue
            if run:
                self._peers.tell("next", run=run)
                return run
            if not is_free and not is_blocking(before):
                self._announce("waiting", state="waiting", isSpare=False)
            elif is_free and self._claims.may_come_back(orders):
                self._announce("waiting", state="waiting", isSpare=True)  # its TPU may be released
            elif self._close(orders):
                self._announce("end", state="not started", reason="no run was due", isIdle=True)
                return None
        return None

    def _follow(self) -> Json | None:
        while True:
            is_called_off = self._is_called_off(0 if self._peers.heard else 0.2)
            while self._peers.heard:
                message = self._peers.heard.popleft()
                if message["kind"] == "next":
                    return dict(message["run"])
                self._show(message.get("shown", {}))
                is_called_off |= message["kind"] == "end"
            if is_called_off:
                return None

    def _is_called_off(self, seconds: float) -> bool:
        """Waits that long for a reason to leave. The others notice, and leave too."""
        deadline = time.monotonic() + seconds
        while True:
            self._peers.hear(select.select(self._peers.links, [], [], min(seconds, 0.2))[0])
            if request := self._own.stop_request():
                self._show({"state": request["as"], "reason": "it was told to stop"})
            elif self._own.was_signalled or not self._peers.is_whole:
                if not any(message["kind"] == "end" for message in self._peers.heard):
                    self._show({"state": "interrupted", "reason": "a worker left"})
            elif self._peers.heard or time.monotonic() >= deadline:
                return False
            else:
                continue
            return True

    def _announce(self, kind: str, **shown: object) -> None:
        self._peers.tell(kind, shown=shown)
        self._show(shown)

    def _show(self, shown: Json) -> None:
        """After an attempt, its outcome stays. A needless write would look like use of the TPU."""
        if self._own.saved["state"] not in ("starting", "waiting"):
            shown = {key: value for key, value in shown.items() if key == "isSpare"}
        if {**self._own.saved, **shown} != self._own.saved:
            self._own.save(**shown)

    def _orders(self) -> Json:
        return self._folder.read(ORDERS) or self._first_orders

    def _close(self, orders: Json) -> bool:
        """False if a controller has just brought new orders, which it counts on us to follow."""
        with self._folder.lock("orders.lock"):
            if self._orders() != orders:
                return False
            self._folder.remove(ORDERS)
        return True

    def _attempt(self, run: Json, number: int) -> bool:
        """Whether another may follow."""
        own, stem = self._own, f"attempts/{self._own.job['id']}.{number}"
        logs = f"{run['folder']}/logs/{run['runId']}/{run['attempt']}/{own.worker}"
        log = self._folder.path(f"{stem}.log")
        shown = {key: run[key] for key in ("runId", "attempt", "command", "record")}
        own.start_over(**shown, state="starting")
        attempt = Attempt(own, log, Uploader(log, run["bucket"], logs))
        try:
            self._folder.write(f"{stem}.json", {**run, "logs": logs})
            self._folder.remove("log")
            os.symlink(f"{stem}.log", self._folder.path("log"))
            self._folder.write_command(_script_for(run, self._orders()))
            attempt.start(self._code_of(run))
        except (Failure, OSError) as error:
            attempt.give_up(str(error))
        outcome, reason = attempt.see_through()
        changes = {"state": outcome, "reason": reason, "lastLines": attempt.last_lines}
        if outcome == "failed" and run["failures"] < self._orders()["retries"]:
            changes.update(state="waiting", failures=run["failures"] + 1)
        own.save(outcome=outcome, reason=reason, recorded=changes)
        try:
            if self._peers.index == 0 or attempt.has_lost_the_first:
                # For a record that still says `running`, a controller has to come.
                patience = 5 if outcome == "interrupted" else _PATIENCE_FOR_AN_OUTCOME
                record_outcome(run, changes, patience)
        except Failure as failure:
            attempt.terminal.show(f"tpustack {failure}\r\n".encode())
            return False
        finally:
            attempt.terminal.close()
        return outcome in ("finished", "failed")

    def _code_of(self, run: Json) -> str | None:
        if not run["snapshot"]:
            return None
        place = code_folder(run["runId"], run["snapshot"], is_sweep=bool(run["variables"]))
        fetch_code(self._folder.name, run["bucket"], run["folder"], run["snapshot"], place)
        return self._folder.path(place)


def _script_for(run: Json, orders: Json) -> str:
    """The script calls `export_run` last, so that these win over the TPU's `env`."""
    own = {"TPUSTACK_RUN_ID": run["runId"], "TPUSTACK_ATTEMPT": run["attempt"]}
    own["TPUSTACK_BUCKET"] = run["bucket"]
    pairs = shlex.join(f"{name}={value}" for name, value in {**run["variables"], **own}.items())
    script = orders["script"].replace(COMMAND_MARK, shlex.quote(run["command"]), 1)
    return f"export_run() {{\n{as_exports(orders['env'])}export {pairs}\n}}\n{script}"


def _run_once(own: KeeperState) -> None:
    attempt = Attempt(own, own.folder.path("log"))
    attempt.start()
    outcome, reason = attempt.see_through()
    own.save(outcome=outcome, reason=reason)


def keep(name: str) -> None:
    folder = JobFolder(name)
    with folder.lock("keeper.lock"):
        own = KeeperState(folder)
        signal.signal(signal.SIGHUP, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(own, "was_signalled", True))
        processes.adopt_orphans()
        try:
            own.save(state="starting", port=own.peers.open())
            own.peers.gather(lambda: own.was_signalled or own.stop_request())
            if own.job["shown"].get("store"):
                DeclaredKeeper(own).run()
            else:
                _run_once(own)
        except Failure as failure:
            own.save(state="not started", reason=str(failure))
        finally:
            with suppress(OSError), folder.lock("orders.lock"):  # both may hold secrets
                folder.remove(ORDERS)
                folder.remove("command.sh")
