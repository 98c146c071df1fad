"""Serves the cached wheels and Debian packages to guests."""

from __future__ import annotations

import html
import platform
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from tpustack.sandbox.image import GLIBC_MINOR, PYTHON_VERSION
from tpustack.sandbox.network import MIRROR_ADDRESS
from tpustack.sandbox.system import sandbox_cache
from tpustack.worker.venv.contents import normalised

MIRROR_PORT = 3142
MIRROR_HOST = f"{MIRROR_ADDRESS}:{MIRROR_PORT}"
MIRROR_URL = f"http://{MIRROR_HOST}"


def wheel_folder() -> Path:
    return sandbox_cache() / "mirror" / "wheels"


def apt_folder() -> Path:
    return sandbox_cache() / "mirror" / "apt"


def resolver_environment() -> dict[str, str]:
    """The settings that make `lock` and `up` resolve versions for guests, from the mirror alone."""
    return {
        "UV_DEFAULT_INDEX": f"{MIRROR_URL}/simple/",
        "UV_NO_CONFIG": "1",
        **dict.fromkeys(("UV_INDEX", "UV_EXTRA_INDEX_URL"), ""),
        "TPUSTACK_WORKER_PYTHON": PYTHON_VERSION.rpartition(".")[0],
        "TPUSTACK_WORKER_PLATFORM": f"{platform.machine()}-manylinux_2_{GLIBC_MINOR}",
        "TPUSTACK_INDEX_ONLY": "1",
    }


def start_mirror() -> None:
    server = _Server((MIRROR_ADDRESS, MIRROR_PORT), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def _project_page(project: str) -> bytes:
    """PEP 503 links, with PEP 658 metadata so that a resolver need not fetch whole wheels."""
    links = []
    for wheel in sorted(wheel_folder().glob("*.whl")):
        if normalised(wheel.name.split("-")[0]) == normalised(project):
            target = f'href="/wheels/{quote(wheel.name)}" data-core-metadata="true"'
            links.append(f"<a {target}>{html.escape(wheel.name)}</a>")
    return "\n".join(["<!DOCTYPE html>", *links]).encode() if links else b""


class _Server(ThreadingTCPServer):
    """Not an HTTPServer, which would look its own name up in DNS."""

    request_queue_size = 512
    daemon_threads = True


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError, TimeoutError):  # Guests lose power in mid-download.
            super().handle()

    def do_GET(self) -> None:
        folders = {"wheels": wheel_folder(), "apt": apt_folder()}
        match [part for part in unquote(urlsplit(self.path).path).split("/") if part.strip(".")]:
            case ["simple", project] if page := _project_page(project):
                if self._send_headers(200, "text/html", len(page)):
                    self.wfile.write(page)
            case [kind, name] if kind in folders and (folders[kind] / name).is_file():
                self._send_file(folders[kind] / name)
            case _:
                self._send_headers(404, "text/plain", 0)

    do_HEAD = do_GET

    def _send_file(self, path: Path) -> None:
        with path.open("rb") as file:
            size = file.seek(0, 2)
            file.seek(0)
            if self._send_headers(200, "application/octet-stream", size):
                self.connection.sendfile(file)

    def _send_headers(self, status: int, content_type: str, length: int) -> bool:
        """Returns whether a body should follow."""
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        return self.command == "GET" and length > 0

    def log_message(self, format: str, *args: Any) -> None:
        pass
