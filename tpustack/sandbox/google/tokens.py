"""Who is calling: access tokens, signing in, and impersonation."""

from __future__ import annotations

import base64
import json
import secrets
from datetime import timedelta
from urllib.parse import parse_qsl

from tpustack.base.times import format_time

from . import policies, times
from .client import TOKEN
from .errors import ApiError, Json, OAuthError, unauthenticated
from .routing import Api, Call, Route
from .world import Token, World

USER = "operator@example.com"
_OAUTH = Api("oauth2.googleapis.com", "OAuth 2")
_CREDENTIALS = Api("iamcredentials.googleapis.com", "IAM Service Account Credentials API")
_LIFETIME = timedelta(hours=1)
_SCOPES = ("cloud-platform", "userinfo.email")


def issue(world: World, email: str, lifetime: timedelta = _LIFETIME) -> str:
    token = f"{TOKEN}-{secrets.token_hex(8)}"
    world.tokens[token] = Token(email, world.now() + lifetime)
    return token


def caller(world: World, authorization: str) -> str:
    token = _valid(world, authorization.removeprefix("Bearer "))
    if token is None or not authorization.startswith("Bearer "):
        raise unauthenticated()
    return token.email


def _valid(world: World, text: str) -> Token | None:
    if text == TOKEN and not world.faults.token_expired:
        return Token(USER, world.now() + _LIFETIME)
    token = world.tokens.get(text)
    return token if token and token.expiry > world.now() else None


def _form(call: Call) -> dict[str, str]:
    return dict(parse_qsl(call.request.body.decode(errors="replace")))


def _sign_in(world: World, call: Call) -> Json:
    """Any refresh token is the user's. A key's signature is not checked."""
    form = _form(call)
    if form.get("grant_type") == "refresh_token" and form.get("refresh_token"):
        email = USER
    else:
        try:
            claims = form["assertion"].split(".")[1]
            email = json.loads(base64.urlsafe_b64decode(claims + "=="))["iss"]
        except (LookupError, ValueError, TypeError):
            raise OAuthError("invalid_grant", "Bad Request") from None
    seconds = int(_LIFETIME.total_seconds())
    return {"access_token": issue(world, email), "expires_in": seconds, "token_type": "Bearer"}


def _describe(world: World, call: Call) -> Json:
    text = {**_form(call), **call.query}.get("access_token")
    token = _valid(world, text or call.request.authorization.removeprefix("Bearer "))
    if token is None:
        raise OAuthError("invalid_token", "Invalid Value")
    return {
        "email": token.email,
        "scope": " ".join(f"https://www.googleapis.com/auth/{scope}" for scope in _SCOPES),
        "expires_in": int((token.expiry - world.now()).total_seconds()),
    }


def _impersonate(world: World, call: Call) -> Json:
    email = call.parts["name"]
    if not policies.account_exists(world, email):
        raise ApiError("NOT_FOUND", f"Not found; Gaia id not found for email {email}")
    if not call.body.get("scope"):
        raise ApiError("INVALID_ARGUMENT", "Scope required.")
    token = issue(world, email, times.read_duration(call.body.get("lifetime", "3600s")))
    expiry = format_time(world.tokens[token].expiry.timestamp())
    return {"accessToken": token, "expireTime": expiry}


ROUTES = [
    Route(_OAUTH, "oauth2.token", "POST /token", _sign_in, raw=True, public=True),
    *(
        Route(_OAUTH, "oauth2.tokeninfo", line, _describe, ["access_token"], raw=True, public=True)
        for verb in ("GET", "POST")
        for line in (f"{verb} /tokeninfo", f"{verb} /oauth2/v2/tokeninfo")
    ),
    Route(
        _CREDENTIALS,
        "serviceAccounts.generateAccessToken",
        "POST /v1/projects/-/serviceAccounts/{name}:generateAccessToken",
        _impersonate,
        body={"delegates": [str], "scope": [str], "lifetime": str},
        permission="iam.serviceAccounts.getAccessToken",
    ),
]
