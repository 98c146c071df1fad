"""Asks Google about credentials, APIs, permissions and networks. One try each, to be quick."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.auth.exceptions import GoogleAuthError

from tpustack.base.waiting import Waiter
from tpustack.catalog import region_of
from tpustack.google.errors import Cause, CloudError
from tpustack.google.networks import subnet_problems
from tpustack.google.transport import COMPUTE_API, call_google, google_session, token_request
from tpustack.ops.doctor.finding import Finding
from tpustack.ops.doctor.permissions import roles_for
from tpustack.spec.environment import EnvironmentSpec

_SIGN_IN = "Run `gcloud auth application-default login`, or correct the key file."


def sign_in() -> Finding | None:
    """What is wrong, if the credentials give no token."""
    try:
        session = google_session()
        if not session.credentials.valid:
            session.credentials.refresh(token_request())
    except CloudError as error:
        return _failure("credentials", error)
    except GoogleAuthError as error:
        message = f"The credentials gave no token ({type(error).__name__})."
        return Finding("error", "credentials", message, f"Check your connection. {_SIGN_IN}")
    return None


def examine_project(project: str, specs: Sequence[EnvironmentSpec]) -> Iterator[Finding]:
    api = _api(project)
    yield api
    if api.code != "api":
        return
    yield from _permissions(project, roles_for(specs))
    if any(spec.network.existing is None for spec in specs):
        yield from _network_quota(project)
    subnets = {
        (region, spec.network.subnet_in(region, project))
        for spec in specs
        if spec.network.existing is not None and spec.access.via != "external"
        for tpu in spec.tpus.values()
        for region in map(region_of, tpu.all_zones)
    }
    for region, subnet in sorted(subnets):
        yield from _subnet(project, region, subnet)


def _network_quota(project: str) -> Iterator[Finding]:
    url = f"{COMPUTE_API}/projects/{project}"
    try:
        quotas = ask("GET", url, f"read the quotas of {project}").get("quotas", ())
    except CloudError:
        return  # a new project has the API off, and no networks
    for quota in quotas:
        if quota.get("metric") == "NETWORKS" and quota.get("usage", 0) >= quota.get("limit", 1) > 0:
            message = (
                f"{project} has all {quota['limit']:g} of its networks, so a new stack gets none."
            )
            fix = "Give new stacks `network: {existing: NAME}`, or ask Google for more NETWORKS."
            yield Finding("warning", "network-quota", message, fix)


def _subnet(project: str, region: str, subnet: str) -> Iterator[Finding]:
    try:
        problems = subnet_problems(project, region, subnet, Waiter().impatient())
    except CloudError as error:
        fix = "Check `network.existing` and `network.subnets`, and that you may read them."
        yield Finding("warning", "network", str(error).partition("\n")[0], fix)
        return
    for problem in problems:
        message, _, fix = problem.message.partition("\n")
        yield Finding(problem.level, problem.code, message, fix)
    if not problems:
        name = subnet.rpartition("/")[2]
        yield Finding("ok", "network", f"The subnet {name} in {region} has a way out.")


def _api(project: str) -> Finding:
    url = f"https://serviceusage.googleapis.com/v1/projects/{project}/services/tpu.googleapis.com"
    try:
        service = ask("GET", url, f"ask whether the TPU API is on in {project}")
    except CloudError as error:
        codes = {Cause.CREDENTIALS: "credentials", Cause.UNAVAILABLE: "connection"}
        if error.cause is Cause.API_OFF:
            fix = f"Run: gcloud services enable serviceusage.googleapis.com --project {project}"
            return Finding("error", "api", f"No API can be enabled: {error.detail}", fix)
        return _failure(codes.get(error.cause, "api"), error)
    if service.get("state") == "ENABLED":
        return Finding("ok", "api", f"The TPU API is on in {project}.")
    fix = f"`up` enables it. Or: gcloud services enable tpu.googleapis.com --project {project}"
    return Finding("warning", "api", f"The TPU API is off in {project}.", fix)


def _permissions(project: str, roles: Mapping[str, Sequence[str]]) -> Iterator[Finding]:
    url = f"https://cloudresourcemanager.googleapis.com/v1/projects/{project}:testIamPermissions"
    wanted = [permission for permissions in roles.values() for permission in permissions]
    try:
        reply = ask("POST", url, f"test your permissions in {project}", {"permissions": wanted})
    except CloudError as error:
        if error.cause is not Cause.API_OFF:
            yield _failure("permissions", error)
            return
        fix = f"Run: gcloud services enable cloudresourcemanager.googleapis.com --project {project}"
        yield Finding("warning", "permissions", f"Permissions in {project} cannot be tested.", fix)
        return
    lacking = set(wanted) - set(reply.get("permissions", ()))
    for role, permissions in roles.items():
        if missing := ", ".join(sorted(lacking.intersection(permissions))):
            fix = (
                f"Have an owner run: gcloud projects add-iam-policy-binding {project} "
                f"--member user:YOUR_EMAIL --role {role}"
            )
            yield Finding("error", "permissions", f"In {project} you lack {missing}.", fix)
    if not lacking:
        yield Finding("ok", "permissions", f"You have the permissions for `up` in {project}.")


def ask(verb: str, url: str, action: str, body: object = None) -> dict[str, Any]:
    return call_google(verb, url, action, body=body, waiter=Waiter().impatient())


def _failure(code: str, error: CloudError) -> Finding:
    message, _, fix = str(error).partition("\n")
    return Finding("error", code, message, fix or "Check the project's id, and try again.")
