"""OS Login, under which VMs ignore keys in metadata and each person logs in as themselves."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import partial
from typing import Any

import tenacity

from tpustack.base.errors import TpustackError
from tpustack.google.errors import Cause, CloudError, ignoring
from tpustack.google.transport import COMPUTE_API, call_google, google_session, reading

_KEY_LIFE = 30 * 86400 * 10**6  # in microseconds
_API = "https://oslogin.googleapis.com/v1"
_COMMENT = "tpustack"
_FIND_OUT = "find out whether the project enforces OS Login"
_UPDATE = "update your OS Login profile"
# An answer that the caller may not have. Any other failure must not be read as "off".
_HIDDEN = (Cause.PERMISSION, Cause.API_OFF)
_CONFLICTS = (Cause.BUSY, Cause.NAME_TAKEN)  # both meanings of HTTP 409
_REFUSED = (*_HIDDEN, Cause.INVALID, Cause.NOT_FOUND)


def is_enforced(project: str) -> bool:
    """By the project's metadata or by an organisation policy. Refuses if no key would log in."""
    with reading(_FIND_OUT):
        metadata = _project_metadata(project)
        if not (_is_on(metadata, "enable-oslogin") or _policy_requires_it(project)):
            return False
    for key in ("enable-oslogin-2fa", "enable-oslogin-sk", "enable-oslogin-certificates"):
        # Google's guest agent asks service accounts for no second factor.
        if _is_on(metadata, key) and not (key.endswith("2fa") and _is_service_account()):
            raise TpustackError(
                f"Project {project} sets {key}, so a key alone logs in to none of its VMs and no "
                "playbook could run. Use another project, or ask its owner to lift that setting."
            )
    return True


def register(project: str, public_key: str) -> str:
    """Lets the key log in as the caller for some weeks more. Returns the caller's user name."""
    user = f"users/{_caller()}"
    try:
        with reading(_UPDATE):
            profile = _profile_with(f"{public_key} {_COMMENT}", f"{_API}/{user}", project)
            accounts = sorted(profile.get("posixAccounts", ()), key=lambda a: not a.get("primary"))
            names = [str(account["username"]) for account in accounts]
    except CloudError as error:
        if error.cause not in _REFUSED:
            raise
        raise TpustackError(
            f"Project {project} enforces OS Login, which did not take your key: {error.detail}\n"
            "Check that oslogin.googleapis.com is enabled and that you have "
            "roles/compute.osAdminLogin; from another organisation, also "
            "roles/compute.osLoginExternalUser."
        ) from error
    if not names:
        raise TpustackError(f"OS Login has no Linux account for {user}. Ask your administrator.")
    return names[0]


# Google refuses one of two changes that reach a profile at once, as those of two runs may.
@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: getattr(error, "cause", None) in _CONFLICTS),
    stop=tenacity.stop_after_attempt(8),
    wait=tenacity.wait_random_exponential(multiplier=0.5, max=8),
    reraise=True,
)
def _profile_with(key: str, user_url: str, project: str) -> dict[str, Any]:
    call = partial(call_google, action=_UPDATE)
    profile = call("GET", f"{user_url}/loginProfile", params={"projectId": project})
    now = int(time.time() * 1e6)
    is_there = False
    for fingerprint, held in profile.get("sshPublicKeys", {}).items():
        words, expiry = held.get("key", "").split(), int(held.get("expirationTimeUsec", 0))
        is_same = words == key.split()
        # A profile holds 32 KiB, and each fresh CI runner adds a key. Only ours are touched.
        if words[2:] == [_COMMENT] and 0 < expiry < now + (_KEY_LIFE // 2 if is_same else 0):
            with suppress(CloudError):
                call("DELETE", f"{user_url}/sshPublicKeys/{fingerprint}")
        else:
            is_there |= is_same
    if is_there and profile.get("posixAccounts"):
        return profile
    body = {"key": key, "expirationTimeUsec": str(now + _KEY_LIFE)}
    reply = call("POST", f"{user_url}:importSshPublicKey", body=body, params={"projectId": project})
    return dict(reply["loginProfile"])


def _caller() -> str:
    reply = call_google("POST", "https://oauth2.googleapis.com/tokeninfo", "tell who you are")
    # A token from a VM's metadata server names nobody unless the VM has the scope for it.
    email = reply.get("email") or getattr(google_session().credentials, "service_account_email", "")
    if not email:
        raise TpustackError(
            "OS Login needs your email address, and these credentials do not give it. "
            "Log in again with the scope userinfo.email, as `gcloud auth login` does."
        )
    return str(email)


def _is_service_account() -> bool:
    return _caller().endswith(".gserviceaccount.com")


def _is_on(metadata: dict[str, str], key: str) -> bool:
    return metadata.get(key, "").strip().lower() in ("true", "1", "y", "yes")


def _project_metadata(project: str) -> dict[str, str]:
    reply = _if_visible("GET", f"{COMPUTE_API}/projects/{project}")
    items = reply.get("commonInstanceMetadata", {}).get("items", ())
    return {item["key"]: item.get("value", "") for item in items}


def _policy_requires_it(project: str) -> bool:
    """There are two constraints, and only the newer API is documented to know the managed one."""
    legacy = _if_visible(
        "POST",
        f"https://cloudresourcemanager.googleapis.com/v1/projects/{project}:getEffectiveOrgPolicy",
        {"constraint": "constraints/compute.requireOsLogin"},
    )
    if legacy.get("booleanPolicy", {}).get("enforced"):
        return True
    policy = f"projects/{project}/policies/compute.managed.requireOsLogin"
    url = f"https://orgpolicy.googleapis.com/v2/{policy}:getEffectivePolicy"
    # How it answers for a project outside any organisation is not known.
    managed = _if_visible("GET", url, hidden=_REFUSED)
    return any(rule.get("enforce") for rule in managed.get("spec", {}).get("rules", ()))


def _if_visible(
    verb: str, url: str, body: object = None, hidden: tuple[Cause, ...] = _HIDDEN
) -> dict[str, Any]:
    with ignoring(*hidden):
        return call_google(verb, url, _FIND_OUT, body=body)
    return {}
