"""Checks on proxies that need more than one value."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from tpustack import catalog
from tpustack.base.errors import BadInput, suggest
from tpustack.base.yamlfile import read_text
from tpustack.spec.access import read_public_keys
from tpustack.spec.base import holds_output
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.findings import Findings, KeyPath
from tpustack.spec.network import proxy_subnet_range
from tpustack.spec.proxy import ProxySpec, RouteSpec
from tpustack.spec.tpu import TpuSpec
from tpustack.spec.values import slug

_CERTIFICATE = r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"


def check_proxies(
    spec: EnvironmentSpec, base: Path, declared: Mapping[str, Collection[str]], findings: Findings
) -> None:
    jump = spec.access.proxy
    if jump is not None and jump not in declared["proxies"]:
        message = f"There is no proxy '{jump}'.{suggest(jump, declared['proxies'])}"
        findings.error(("access", "proxy"), "unknown-proxy", message)
    owners: dict[str, str] = {}
    for key, proxy in spec.proxies.items():
        at = ("proxies", key)
        if key in declared["tpus"]:
            findings.error(at, "name-clash", "A TPU has this key too. Give each its own.")
        for place in (slug(key), proxy_subnet_range("", key)):
            if (other := owners.setdefault(place, key)) != key:
                message = f"Its name or addresses would equal those of '{other}'. Change its key."
                findings.error(at, "name-clash", message)
        if proxy.zone is None and not declared["tpus"]:
            findings.error(at, "no-zone", "With no TPU to follow, it needs a `zone`.")
        tpus = {**dict.fromkeys(declared["tpus"]), **spec.tpus, **spec.every_tpu}
        check_proxy(proxy, tpus, base, findings, at)


def check_proxy(
    proxy: ProxySpec,
    tpus: Mapping[str, TpuSpec | None],
    base: Path,
    findings: Findings,
    at: KeyPath,
) -> None:
    """A TPU is None if it is declared, but wrongly."""
    for index, route in enumerate(proxy.routes):
        here = (*at, "routes", index)
        _check_destination(route, tpus, findings, (*here, "to"))
        if route.tls and proxy.tls is None:
            findings.error((*here, "tls"), "no-certificate", "The proxy has no `tls` section.")
        if route.basic_auth is not None and not proxy.has_tls(route):
            findings.warn(here, "plain-password", "Without TLS, its password travels in the clear.")
        for clash in filter(None, (_clash(proxy, route, other) for other in proxy.routes[:index])):
            findings.error(here, "port-clash", f"Port {route.listen} {clash}")
    taken = {route.listen for route in proxy.routes}
    for index, relay in enumerate(proxy.relays):
        if relay.listen in taken:
            findings.error((*at, "relays", index), "port-clash", f"Port {relay.listen} is taken.")
        taken.add(relay.listen)
        with findings.catching((*at, "relays", index, "key")):
            read_public_keys(relay.key, base)
    if proxy.tls and not holds_output(proxy.tls.cert):
        with findings.catching((*at, "tls", "cert")):
            read_certificates(proxy.tls.cert, base)


def read_certificates(entry: str, base: Path) -> str:
    """Only the certificates: a private key in the same file must not reach plain state."""
    try:
        text = entry if "-----BEGIN" in entry else read_text(base / Path(entry).expanduser())
    except BadInput as error:
        message = f"'{entry}': {error.problems[0].message}"
        raise BadInput.of("bad-certificate", message) from None
    if not (found := re.findall(_CERTIFICATE, text)):
        raise BadInput.of("bad-certificate", "It holds no certificate in PEM form.")
    return "\n".join(found) + "\n"


def _check_destination(
    route: RouteSpec, tpus: Mapping[str, TpuSpec | None], findings: Findings, at: KeyPath
) -> None:
    key, worker = route.to.tpu, route.to.worker
    if key not in tpus:
        findings.error(at, "unknown-tpu", f"There is no TPU '{key}'.{suggest(key, tpus)}")
    elif (entry := tpus[key]) and entry.count:
        findings.error(at, "unknown-tpu", f"'{key}' has a `count`. Name a copy, such as {key}-0.")
    elif worker and (tpu := tpus[key]) and not holds_output(tpu.type):
        count = min(catalog.accelerator(each.type).workers for each in tpu.choices) * tpu.slices
        if worker >= count:
            findings.error(at, "unknown-worker", f"The last worker of '{key}' is {count - 1}.")


def _clash(proxy: ProxySpec, route: RouteSpec, other: RouteSpec) -> str | None:
    if route.listen != other.listen:
        return None
    if "tcp" in (route.protocol, other.protocol):
        return "has a TCP route, so it can have no other."
    if proxy.has_tls(route) != proxy.has_tls(other):
        return "cannot be both with and without TLS."
    if (route.host, route.path) == (other.host, other.path):
        return "has a route for this host and path already."
    return None
