"""The agent's main loop: it answers requests in order, one reply each.

The controller sends tasks ahead. Each carries an epoch; once one fails, the rest of its epoch is
dropped, so nothing runs that would not have run had the controller waited.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from queue import SimpleQueue

from ..wire import HEARTBEAT_SECONDS, decode, encode, encode_piece
from .declare import Result
from .execute import execute, failed_result
from .state import Turn, owed_handlers, update_owed_handlers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .become import OtherUser


class Server:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources
        self._requests: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self.pieces: SimpleQueue[tuple[list[Any], bytes]] = SimpleQueue()
        self._busy_user: OtherUser | None = None
        self._writing = threading.Lock()
        self._main_thread = threading.get_ident()
        self._failed_epoch = -1
        self._turn = Turn()
        self._other_users: dict[str, OtherUser] = {}
        # Moved aside, so that no stray print or child process can touch the stream.
        self._output = os.fdopen(os.dup(1), "wb")
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.close(nowhere)

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, _exit_once)
        signal.signal(signal.SIGHUP, _exit_once)
        for work in (self._listen, self._beat):
            threading.Thread(target=self._until_disconnected, args=(work,), daemon=True).start()
        while True:
            request = self._requests.get()
            self._sources.update(request.get("sources", {}))
            try:
                reply = getattr(self, "_on_" + request["op"])(request)
            except Exception as error:
                self.send({"broken": failed_result(error)["msg"]})
                return
            self.send({"reply": reply})

    def send(self, message: dict[str, Any]) -> None:
        with self._writing:
            self._output.write(encode(message))
            self._output.flush()

    def _until_disconnected(self, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            signal.pthread_kill(self._main_thread, signal.SIGTERM)

    def _listen(self) -> None:
        for line in sys.stdin.buffer:
            message = decode(line) or {}
            if "piece" not in message:
                self._requests.put(message)
                continue
            data, other = sys.stdin.buffer.read(message["size"]), self._busy_user
            if other:
                other.write(encode_piece(message["piece"][0], message["piece"][1], data))
            else:
                self.pieces.put((message["piece"], data))

    def _beat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            self.send({})

    def _on_begin(self, request: dict[str, Any]) -> Result:
        """`turn` is "wait", "try", or "none" for a run that will change nothing."""
        mine = request["turn"] != "none" and self._turn.take(wait=False)
        if request["turn"] == "wait" and not mine:
            self.send({"waiting": "another play is running on this host"})
            mine = self._turn.take(wait=True)
        return {"turn": mine, "owed": owed_handlers()}

    def _on_give_way(self, request: dict[str, Any]) -> None:
        self._turn.give_up()

    def _on_owe(self, request: dict[str, Any]) -> None:
        update_owed_handlers(request["add"], request["remove"])

    def _on_task(self, request: dict[str, Any]) -> list[Result] | None:
        if request["epoch"] == self._failed_epoch:
            return None

        def before_change() -> None:
            if request["notify"]:
                update_owed_handlers(request["notify"], [])

        results = [self._execute(call, before_change) for call in request["calls"]]
        if request["halts"] and any(result["failed"] for result in results):
            self._failed_epoch = request["epoch"]
        return results

    def _on_call(self, request: dict[str, Any]) -> Result:
        """From the login user's agent, which keeps the handlers."""

        def before_change() -> None:
            self.send({"changing": True})
            self._requests.get()

        return execute(request["call"], before_change, self)

    def _execute(self, call: dict[str, Any], before_change: Callable[[], None]) -> Result:
        user = call["user"]
        if user is None or user == _own_name():
            return execute(call, before_change, self)
        try:
            self._busy_user = self._agent_of(user)
            return self._busy_user.execute(call, before_change, self.send)
        except Exception as error:
            return {"changed": False, **failed_result(error)}
        finally:
            self._busy_user = None

    def _agent_of(self, user: str) -> OtherUser:
        from .become import OtherUser

        if user not in self._other_users or not self._other_users[user].is_alive():
            self._other_users[user] = OtherUser(user, self._sources)
        return self._other_users[user]


def _own_name() -> str:
    import pwd

    return pwd.getpwuid(os.geteuid()).pw_name


def _exit_once(*_: object) -> None:
    """Unwinds the running task, so that it cleans up, and lets no second signal disturb that."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.signal(signal.SIGHUP, lambda *_: None)
    raise SystemExit


def serve(sources: dict[str, str]) -> None:
    try:
        Server(sources).serve()
    finally:
        os._exit(0)  # an orderly exit would wait for the thread that reads stdin
