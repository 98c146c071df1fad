"""The one client for Google's APIs: plain JSON over HTTP, with sign-in, proxy and retries."""

from __future__ import annotations

import functools
import json
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
import tenacity
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession, Request

from tpustack.base.errors import BadInput
from tpustack.base.waiting import Waiter
from tpustack.google import trace
from tpustack.google.credentials import credentials_of
from tpustack.google.errors import PASSING, Cause, CloudError, refusal_of
from tpustack.google.login import Login, find_login
from tpustack.google.outbound import find_proxy, proxy_for

S = TypeVar("S", bound=requests.Session)

COMPUTE_API = "https://compute.googleapis.com/compute/v1"

_TIMEOUT = 30.0
# Seconds to keep retrying. Rate limits are per minute, so they need more than one.
_PATIENCE = {Cause.UNAVAILABLE: 45.0, Cause.RATE_LIMIT: 180.0}

_connecting = threading.Lock()


class _ThroughProxy(requests.adapters.HTTPAdapter):
    """Leaves by the same proxy as SSH and Pulumi, whatever requests would have chosen."""

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> Any:
        url = urlsplit(request.url or "")
        if proxy := proxy_for(url.hostname or "", url.port or 443):
            # These schemes leave names to the proxy: where Google is blocked, so is its DNS.
            scheme = {"socks4": "socks4a", "socks5": "socks5h"}.get(proxy.kind)
            options["proxies"] = {"all": proxy.url(scheme)}
        elif find_proxy():
            options["proxies"] = {}
        return super().send(request, *args, **options)


def _proxied(session: S) -> S:
    for scheme in ("http://", "https://"):
        session.mount(scheme, _ThroughProxy(pool_maxsize=32))
    return session


class _SignInSession(requests.Session):
    """Tokens come from the same Google as the APIs, though google-auth chooses these URLs."""

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        if (urlsplit(str(request.url)).hostname or "").endswith(".googleapis.com"):
            request.url = google_url(str(request.url))
        request.register_hook("response", _trace_sign_in)  # type: ignore[no-untyped-call]
        return super().prepare_request(request)


def _trace_sign_in(reply: requests.Response, **_: object) -> None:
    """Even a query may hold a credential here."""
    url = reply.url.partition("?")[0]
    trace.record(str(reply.request.method), url, None, reply.status_code, "(a sign-in)")


def _endpoint(variable: str) -> str:
    endpoint = os.environ.get(variable, "").strip().rstrip("/")
    if endpoint and not endpoint.startswith(("http://", "https://")):
        raise BadInput(f"{variable} must start with http:// or https://: '{endpoint}'.")
    return endpoint


def google_url(url: str) -> str:
    """The URL of a Google API, moved to the endpoint that the environment names, if any."""
    parts = urlsplit(url)
    host = f"{parts.scheme}://{parts.netloc}"
    api = "TPU" if parts.netloc == "tpu.googleapis.com" else "GOOGLE"
    return (_endpoint(f"TPUSTACK_{api}_ENDPOINT") or host) + url.removeprefix(host)


def google_session() -> AuthorizedSession:
    with _connecting:
        return _session(find_login(), _endpoint("TPUSTACK_GOOGLE_ENDPOINT"))


@functools.lru_cache(maxsize=1)
def _session(login: Login, endpoint: str) -> AuthorizedSession:
    """Kept per endpoint, since a token is good only where it was issued."""
    request = token_request()
    return _proxied(AuthorizedSession(credentials_of(login, request), auth_request=request))  # type: ignore[no-untyped-call]


def token_request() -> Request:
    """What google-auth fetches tokens with."""
    return Request(_proxied(_SignInSession()))


def sign_in_again() -> None:
    """Reads the credentials afresh at the next call, after the user has renewed them."""
    _session.cache_clear()


def call_google(
    verb: str,
    url: str,
    action: str,
    *,
    body: object = None,
    params: Mapping[str, Any] | None = None,
    waiter: Waiter | None = None,
) -> dict[str, Any]:
    """One JSON call. `action` completes "Could not ...".

    It is repeated after a lost reply or a passing refusal, and a write never after a 2xx.
    """
    content = _retried(verb, url, action, waiter, params=params, json=body, timeout=_TIMEOUT)
    with reading(action):
        # An empty reply to a GET must not pass for an empty list.
        return {**json.loads(content)} if content or verb == "GET" else {}


def call_for_bytes(
    verb: str, url: str, action: str, params: Mapping[str, Any], content: bytes | None = None
) -> bytes:
    """Like `call_google`, for the content of an object."""
    headers = {"Content-Type": "application/octet-stream"} if content else {}
    timeout = _TIMEOUT + len(content or b"") / 100_000  # it covers the whole of a slow upload
    return _retried(
        verb, url, action, None, params=params, data=content, headers=headers, timeout=timeout
    )


def pages(
    url: str,
    action: str,
    params: Mapping[str, Any] | None = None,
    waiter: Waiter | None = None,
    verb: str = "GET",
) -> Iterator[dict[str, Any]]:
    """Each page of a list."""
    query = dict(params or {})
    while True:
        page = call_google(verb, url, action, params=query, waiter=waiter)
        yield page
        if not page.get("nextPageToken"):
            return
        query["pageToken"] = page["nextPageToken"]


@contextmanager
def reading(action: str) -> Iterator[None]:
    """Around code that picks fields from a reply: one of another shape is an error of its own."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        detail = f"the reply is not what this API sends ({type(error).__name__}: {error})."
        raise CloudError(Cause.UNREADABLE, action, detail) from error


def _retried(verb: str, url: str, action: str, waiter: Waiter | None, **options: Any) -> bytes:
    waiter = waiter or Waiter()
    started = waiter.now()
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, CloudError) and error.cause in PASSING
        ),
        stop=lambda state: waiter.now() - started >= _PATIENCE[_cause(state)],
        wait=tenacity.wait_exponential(multiplier=0.25, max=10) + tenacity.wait_random(0, 0.25),
        sleep=waiter.pause,
        before_sleep=lambda state: waiter.status(f"{_cause(state).value}; trying again"),
        reraise=True,
    )
    content: bytes = retrying(_send_once, verb, url, action, options)
    return content


def _cause(state: tenacity.RetryCallState) -> Cause:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, CloudError)
    return error.cause


def _send_once(verb: str, url: str, action: str, options: dict[str, Any]) -> bytes:
    session: requests.Session = google_session()
    status, is_accepted = 0, False
    shown = requests.Request(verb, url, params=options["params"]).prepare().url or url
    record = functools.partial(trace.record, verb, shown, options.get("json"))
    try:
        # Streamed, so that the status is known even if the body then breaks off.
        reply = session.request(verb, google_url(url), stream=True, **options)
        status = reply.status_code
        is_accepted = 200 <= status < 300
        content = reply.content
    except (requests.RequestException, TransportError) as error:
        record(status, f"({type(error).__name__})")
        if is_accepted and verb != "GET":
            raise CloudError(Cause.UNREADABLE, action, "the reply broke off.") from error
        way = f" through the proxy {proxy}" if (proxy := find_proxy()) else ""
        detail = f"no usable reply{way} ({type(error).__name__})."
        raise CloudError(Cause.UNAVAILABLE, action, detail) from error
    except GoogleAuthError as error:
        cause = Cause.UNAVAILABLE if error.retryable else Cause.CREDENTIALS
        raise CloudError(cause, action, "Google did not accept or renew your token.") from error
    is_download = is_accepted and verb == "GET" and "json" not in options
    record(status, f"({len(content)} bytes of an object)" if is_download else content)
    if not is_accepted:
        raise refusal_of(status, content, action)
    return content
