"""A resident agent for another user, started through sudo by the login user's agent.

Both sit behind one stream, so tasks keep their order and a change of user costs no round trip.
"""

from __future__ import annotations

import sys
import threading
from subprocess import PIPE, Popen

from ..boot import PYTHON_FLAGS, STUB, opening
from ..wire import decode, encode
from .declare import Failure, Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


class OtherUser:
    def __init__(self, user: str, sources: dict[str, str]) -> None:
        self._user = user
        self._sources = sources
        self._writing = threading.Lock()
        self._sent = set(sources)
        self._unsent = opening(sources)
        argv = ["sudo", "-n", "-H", "-u", user, "--", sys.executable, *PYTHON_FLAGS, "-c", STUB]
        try:
            self._process = Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        except FileNotFoundError:
            raise Failure(f"Cannot become {user}: sudo is not installed on this host.") from None

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def write(self, data: bytes) -> None:
        assert self._process.stdin
        try:
            with self._writing:
                self._process.stdin.write(data)
                self._process.stdin.flush()
        except BrokenPipeError:
            pass  # `execute` finds out why

    def execute(
        self,
        call: dict[str, Any],
        before_change: Callable[[], None],
        pass_on: Callable[[dict[str, Any]], None],
    ) -> Result:
        stdout, stderr = self._process.stdout, self._process.stderr
        assert stdout and stderr
        news = {name: text for name, text in self._sources.items() if name not in self._sent}
        self._sent.update(news)
        request = self._unsent + encode({"op": "call", "call": call, "sources": news})
        self._unsent = b""
        self.write(request)
        for line in stdout:
            message = decode(line) or {}
            if "reply" in message:
                return dict(message["reply"])
            if message.get("changing"):
                before_change()
                self.write(encode({"op": "go"}))
            if "want" in message:
                pass_on(message)
        reason = stderr.read().decode(errors="replace").strip()
        if self._process.wait() == 1 and reason:
            raise Failure(f"Cannot become {self._user} with sudo and no password: {reason}")
        raise Failure(f"The agent running as {self._user} ended during the task. {reason}".strip())
