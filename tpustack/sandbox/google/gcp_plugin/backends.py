"""The REST calls behind each kind of resource, as the real provider makes them."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tpustack.base.errors import TpustackError
from tpustack.provider.wire import Properties

from .. import client
from .fields import AUTO_NAME, KEY, Field, ResourceType

# Guards every read-modify-write of something that several resources share.
_SHARED = threading.Lock()
POLL_SECONDS = 0.05
_NOT_IN_BODY = ("project", "region", "zone", "router", "deletionPolicy")
_API_NAMES = {
    "allows": "allowed",
    "protocol": "IPProtocol",
    "sourceIpRangesToNats": "sourceIpRangesToNat",
}
_PULUMI_NAMES = {api: pulumi for pulumi, api in _API_NAMES.items()}


def call(verb: str, path: str, body: object = None) -> Properties:
    url = os.environ.get(client.URL_VARIABLE)
    if not url:
        raise TpustackError("The stand-in gcp plugin works only inside `tpustack sandbox run`.")
    return client.call(url, verb, path, body)


def find(path: str) -> Properties | None:
    try:
        return call("GET", path)
    except client.ErrorReply as error:
        if error.status == 404:
            return None
        raise


def pick(values: Properties, *names: str) -> Properties:
    return {name: values[name] for name in names if name in values}


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _renamed(item, names) for key, item in value.items()}
    return [_renamed(item, names) for item in value] if isinstance(value, list) else value


def _compute_body(values: Properties) -> Properties:
    kept = {name: value for name, value in values.items() if name not in _NOT_IN_BODY}
    body: Properties = _renamed(kept, _API_NAMES)
    if "routingMode" in body:
        body["routingConfig"] = {"routingMode": body.pop("routingMode")}
    return body


def _compute_state(body: Properties, values: Properties) -> Properties:
    state: Properties = _renamed(body | body.get("routingConfig", {}), _PULUMI_NAMES)
    return state | pick(values, *_NOT_IN_BODY)


def _expand(reference: str, collection: str) -> str:
    return reference if "/" in reference else f"{collection}/{reference}"


@dataclass(frozen=True)
class Compute:
    collection: str
    """Its path within the project, such as `regions/{region}/routers`."""
    id_outputs: Mapping[str, Callable[[str], object]] = field(default_factory=dict)
    """The outputs that carry Google's numeric id, each with its type."""

    @property
    def id(self) -> str:
        return f"projects/{{project}}/{self.collection}/{{name}}"

    def path(self, values: Properties) -> str:
        return "/compute/v1/" + self.id.format(**values)

    def to_body(self, values: Properties) -> Properties:
        body = _compute_body(values)
        if "network" in body:
            body["network"] = _expand(body["network"], "global/networks")
        return body

    def to_state(self, body: Properties, values: Properties) -> Properties:
        ids = {name: convert(body["id"]) for name, convert in self.id_outputs.items()}
        return _compute_state(body, values) | ids

    def create(self, values: Properties) -> None:
        call("POST", self.path(values).rpartition("/")[0], self.to_body(values))

    def read(self, values: Properties) -> Properties | None:
        body = find(self.path(values))
        return body and self.to_state(body, values)

    def update(self, values: Properties, changes: Properties) -> None:
        call("PATCH", self.path(values), self.to_body(changes))

    def delete(self, values: Properties) -> None:
        operation = call("DELETE", self.path(values))
        path = "/compute/" + operation["selfLink"].partition("/compute/")[2]
        while operation["status"] != "DONE":
            time.sleep(POLL_SECONDS)
            operation = call("GET", path)


def compute_type(
    calls: Compute, inputs: Mapping[str, Field], outputs: tuple[str, ...] = (), **more: Any
) -> ResourceType:
    """The parts of its id are inputs too, and Pulumi makes up a name for one that has none."""
    keys = dict.fromkeys(re.findall(r"\{(\w+)\}", calls.id), KEY)
    outputs = ("selfLink", *outputs)
    return ResourceType(calls.id, calls, {**keys, **inputs}, outputs, AUTO_NAME, **more)


class Nat:
    """An entry in its router's list."""

    def _router(self, values: Properties) -> str:
        region = "/compute/v1/projects/{project}/regions/{region}".format(**values)
        return f"{region}/routers/{values['router'].rpartition('/')[2]}"

    def _body(self, values: Properties) -> Properties:
        body = _compute_body(values)
        for entry in body.get("subnetworks", []):
            entry["name"] = _expand(entry["name"], f"regions/{values['region']}/subnetworks")
        return body

    def _edit(self, values: Properties, drop: str | None, add: list[Properties]) -> None:
        with _SHARED:
            nats = call("GET", self._router(values)).get("nats", [])
            kept = [nat for nat in nats if nat["name"] != drop]
            call("PATCH", self._router(values), {"nats": kept + add})

    def create(self, values: Properties) -> None:
        self._edit(values, None, [self._body(values)])

    def read(self, values: Properties) -> Properties | None:
        nats = (find(self._router(values)) or {}).get("nats", [])
        found = (_compute_state(nat, values) for nat in nats if nat["name"] == values["name"])
        return next(found, None)

    def update(self, values: Properties, changes: Properties) -> None:
        given = {name: value for name, value in values.items() if value is not None}
        self._edit(values, values["name"], [self._body(given)])

    def delete(self, values: Properties) -> None:
        self._edit(values, values["name"], [])


class Immutable:
    def update(self, values: Properties, changes: Properties) -> None:
        raise TpustackError(f"{', '.join(changes)} cannot be changed in place.")


class Service(Immutable):
    _PATH = "/v1/projects/{project}/services/{service}"

    def create(self, values: Properties) -> None:
        call("POST", self._PATH.format(**values) + ":enable")

    def read(self, values: Properties) -> Properties | None:
        return values if call("GET", self._PATH.format(**values))["state"] == "ENABLED" else None

    def delete(self, values: Properties) -> None:
        if values.get("disableOnDestroy"):
            call("POST", self._PATH.format(**values) + ":disable")


class ServiceIdentity(Immutable):
    """Google can only generate one: asking again gives the same, and none is ever deleted."""

    def _generate(self, values: Properties) -> str:
        path = "/v1beta1/projects/{project}/services/{service}:generateServiceIdentity"
        return str(call("POST", path.format(**values))["response"]["email"])

    def create(self, values: Properties) -> None:
        self._generate(values)

    def read(self, values: Properties) -> Properties | None:
        email = values.get("email") or self._generate(values)
        return values | {"email": email, "member": f"serviceAccount:{email}"}

    def delete(self, values: Properties) -> None:
        pass


class ServiceAccount:
    _ALL = "/v1/projects/{project}/serviceAccounts"
    _ONE = _ALL + "/{accountId}@{project}.iam.gserviceaccount.com"

    def create(self, values: Properties) -> None:
        if values.get("createIgnoreAlreadyExists") and self.read(values):
            return
        texts = pick(values, "displayName", "description")
        body = {"accountId": values["accountId"], "serviceAccount": texts}
        call("POST", self._ALL.format(**values), body)

    def read(self, values: Properties) -> Properties | None:
        body = find(self._ONE.format(**values))
        if body is None:
            return None
        member = f"serviceAccount:{body['email']}"
        return body | pick(values, "project", "accountId") | {"member": member}

    def update(self, values: Properties, changes: Properties) -> None:
        body = {"updateMask": ",".join(changes), "serviceAccount": changes}
        call("PATCH", self._ONE.format(**values), body)

    def delete(self, values: Properties) -> None:
        call("DELETE", self._ONE.format(**values))


class ProjectMember(Immutable):
    """One member of one role in the project's policy. All others are left as they are."""

    def _get_policy(self, values: Properties) -> Properties:
        return call("POST", f"/v1/projects/{values['project']}:getIamPolicy")

    def _set_policy(self, values: Properties, policy: Properties) -> None:
        call("POST", f"/v1/projects/{values['project']}:setIamPolicy", {"policy": policy})

    def _policy(self, values: Properties) -> tuple[str, dict[str, list[str]]]:
        policy = self._get_policy(values)
        bindings = policy.get("bindings", [])
        return policy["etag"], {binding["role"]: binding["members"] for binding in bindings}

    def _others(self, members: list[str], values: Properties) -> set[str]:
        return set(members) - {values["member"]}

    def _edit(self, values: Properties, add: list[str]) -> None:
        with _SHARED:
            while True:
                etag, roles = self._policy(values)
                others = self._others(roles.get(values["role"], []), values)
                roles[values["role"]] = sorted([*others, *add])
                bindings = [{"role": role, "members": members} for role, members in roles.items()]
                try:
                    self._set_policy(values, {"etag": etag, "bindings": bindings})
                    return
                except client.ErrorReply as error:
                    # Another stack changed the policy in between; anything else is final.
                    if error.status != 409 or self._policy(values)[0] == etag:
                        raise

    def create(self, values: Properties) -> None:
        self._edit(values, [values["member"]])

    def read(self, values: Properties) -> Properties | None:
        etag, roles = self._policy(values)
        granted = values["member"] in roles.get(values["role"], ())
        return values | {"etag": etag} if granted else None

    def delete(self, values: Properties) -> None:
        self._edit(values, [])
