"""Starts a world, runs commands inside it and ends it. The inside is `world_server`."""

from __future__ import annotations

import ctypes
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from tpustack.base.errors import TpustackError
from tpustack.sandbox.leftovers import new_world_folder, remove_world
from tpustack.sandbox.system import UNSHARE_OPTIONS, Isolation, best_isolation, program

_CLONE_NEWPID = 0x20000000


class WorldProcess:
    """It lives as long as its owner holds the other end of its stdin, so never outlives it."""

    def __init__(self) -> None:
        self.isolation = best_isolation()
        self.folder, self._folder_lock = new_world_folder()
        self._turn = threading.Lock()
        self._commands: list[subprocess.Popen[Any]] = []
        try:
            self._process = self._start()
        except BaseException:
            self._folder_lock.close()
            remove_world(self.folder)
            raise

    @property
    def pid(self) -> int:
        """A process in the world's network and mount namespaces."""
        return self._process.pid

    def _start(self) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", "tpustack.sandbox.world_server", str(self.folder)]
        descriptors = [] if sys.platform == "win32" else [self._folder_lock.fileno()]
        door = None
        if self.isolation is not Isolation.NONE:
            # A socket stays in the network namespace that it was made in, whoever holds it.
            door = socket.create_server(("127.0.0.1", 0))
            descriptors.append(door.fileno())
            command += [self.isolation.value, os.readlink("/proc/self/ns/net"), str(door.fileno())]
            # As process 1, a shell reaps orphans while it waits.
            shell = [program("sh"), "-c", '"$@"; exit $?', "tpustack-sandbox"]
            command = [program("unshare"), *UNSHARE_OPTIONS[self.isolation], *shell, *command]
        try:
            return subprocess.Popen(
                command,
                cwd=self.folder.parent,
                env={**os.environ, "TPUSTACK_CACHE_DIR": str(self.folder.parents[2])},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                pass_fds=descriptors,
                # Ctrl-C is for the command, which needs its cloud while it winds down.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        finally:
            if door:
                door.close()

    def ask(self, request: str, **arguments: Any) -> Any:
        """Call a method of `world_server.WorldServices`."""
        assert self._process.stdin and self._process.stdout
        with self._turn:
            with suppress(BrokenPipeError):
                print(json.dumps([request, arguments]), file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        reply = json.loads(line) if line else {"error": "The sandbox ended unexpectedly."}
        if "error" in reply:
            raise TpustackError(reply["error"])
        return reply["result"]

    def popen(self, argv: Sequence[str], cwd: Path, **options: Any) -> subprocess.Popen[str]:
        """Start a command inside. The process is the command itself, so signals reach it."""
        if self._process.poll() is not None:
            raise TpustackError("The sandbox has ended.")
        if self.isolation is Isolation.NONE:
            process = subprocess.Popen(argv, cwd=cwd, **options)
        else:
            # setns() binds a thread's later children to the namespace, so the thread is spent.
            with ThreadPoolExecutor(1) as thread:
                process = thread.submit(self._enter, argv, cwd, options).result()
        self._commands.append(process)
        return process

    def _enter(
        self, argv: Sequence[str], cwd: Path, options: dict[str, Any]
    ) -> subprocess.Popen[str]:
        enter = [program("nsenter"), f"--target={self.pid}", "--net"]
        if self.isolation is Isolation.NETWORK:
            enter += ["--user", "--preserve-credentials", "--"]
        else:
            # nsenter --pid would fork, and stand between us and the command.
            _join_pid_namespace(self.pid)
            enter += ["--mount", f"--wd=/proc/{self.pid}/root{cwd}", "--"]
        return subprocess.Popen([*enter, *argv], cwd=cwd, **options)

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        # A PID namespace ends only when each process in it has been reaped by its parent.
        for command in self._commands:
            command.kill()
            command.wait()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        try:
            self._process.wait(timeout=120)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process.stdout.close()
        self._folder_lock.close()
        remove_world(self.folder)


def _join_pid_namespace(pid: int) -> None:
    with open(f"/proc/{pid}/ns/pid_for_children") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWPID):
            raise OSError(ctypes.get_errno(), "Cannot enter the sandbox's PID namespace")
