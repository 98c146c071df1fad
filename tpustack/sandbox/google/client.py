"""Reaching a served fake cloud from another process. Quick to import."""

from __future__ import annotations

import http.client
import json
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from tpustack.base.errors import BadInput, TpustackError

TOKEN = "tpustack-sandbox-token"
CONTROL_PATH = "/sandbox/"
URL_VARIABLE = "TPUSTACK_SANDBOX_GOOGLE"


def environment(url: str) -> dict[str, str]:
    """The variables that point tpustack and the stand-in gcp plugin at the fake cloud."""
    endpoints = ("TPUSTACK_TPU_ENDPOINT", "TPUSTACK_GOOGLE_ENDPOINT", URL_VARIABLE)
    return dict.fromkeys(endpoints, url) | {"GOOGLE_OAUTH_ACCESS_TOKEN": TOKEN}


class ErrorReply(TpustackError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"googleapi: Error {status}: {message}")
        self.status, self.message = status, message


def call(url: str, verb: str, path: str, body: object = None) -> dict[str, Any]:
    """One JSON request, never through a proxy."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    try:
        connection.request(verb, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        reply: dict[str, Any] = json.loads(response.read() or b"{}")
    except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
        raise TpustackError(f"The sandbox's cloud at {url} did not answer: {error}") from error
    finally:
        connection.close()
    if response.status >= 300:
        raise ErrorReply(response.status, reply["error"]["message"])
    return reply


class Controls:
    """The public methods of `steering.Steering`, for the fake cloud that is served at `url`."""

    def __init__(self, url: str) -> None:
        self.url = url

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def control(*args: object, **kwargs: object) -> Any:
            body = {"args": args, "kwargs": kwargs}
            try:
                return call(self.url, "POST", CONTROL_PATH + name, body)["result"]
            except ErrorReply as error:
                if error.status == 400:
                    raise BadInput(error.message) from None
                raise

        return control
