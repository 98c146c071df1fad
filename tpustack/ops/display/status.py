"""`status` as text: whether all is well, and what it costs."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator

from tpustack.base.times import parse_time
from tpustack.catalog.prices import dollars
from tpustack.ops.status import ProxyStatus, StackStatus, TpuStatus

_SET_UP = {
    "failed": "Its set-up failed or was interrupted. `tpustack up` tries again.",
    "unfinished": "No `up` has finished its set-up yet.",
    "skipped": "Its software was not applied, since TPUSTACK_SKIP_PLAYBOOKS was set.",
}
_LOST = ("preempted", "missing")


def status_text(report: StackStatus) -> str:
    if not report.tpus and not report.proxies:
        rest = f" The rest costs about {dollars(report.per_hour)} an hour." * bool(report.per_hour)
        return f"Stack '{report.stack}' has no TPU.{rest}"
    parts = [_tpu_lines(key, tpu) for key, tpu in report.tpus.items()]
    parts += [_proxy_lines(key, proxy) for key, proxy in report.proxies.items()]
    if report.watcher:
        ago = report.watcher.seconds_ago
        parts.append([f"watcher: {'no look yet' if ago is None else f'last looked {ago} s ago'}"])
    return "\n\n".join("\n".join(lines) for lines in [*parts, _summary(report)])


def _tpu_lines(key: str, tpu: TpuStatus) -> list[str]:
    phase = tpu.phase if tpu.live else f"{tpu.phase} (as last recorded)"
    place = f" in {tpu.zone}" if tpu.zone else ""
    price = f", {dollars(tpu.per_hour)} an hour" if tpu.per_hour else ""
    notes = [tpu.health, tpu.reason, _SET_UP.get(tpu.software or "")]
    notes += ["`tpustack heal` brings it back."] * (tpu.phase in _LOST)
    notes += [_expiry(tpu.expires)] if tpu.expires and tpu.phase != "released" else []
    lines = [f"{key}: {phase}, {tpu.type} named {tpu.name}{place}{price}"]
    lines += [f"  {note}" for note in notes if note]
    width = len(f"{key}/{len(tpu.workers) - 1}")
    for worker in tpu.workers:
        name = f"{key}/{worker.index}"
        addresses = f"{worker.internal_ip or '-':15}  {worker.external_ip or ''}"
        lines.append(f"  {name:{width}}  {addresses}".rstrip())
    return lines + [f"  {line}" for job in tpu.jobs.values() for line in str(job).splitlines()]


def _is_overdue(expires: str) -> bool:
    return parse_time(expires) <= time.time()


def _expiry(expires: str) -> str:
    if _is_overdue(expires):
        return f"It expired at {expires}. `tpustack heal` releases it."
    hours, minutes = divmod(round((parse_time(expires) - time.time()) / 60), 60)
    left = f"{hours // 24} days" if hours >= 48 else f"{hours} h {minutes} min".removeprefix("0 h ")
    return f"It expires at {expires}, in {left}."


def _proxy_lines(key: str, proxy: ProxyStatus) -> list[str]:
    lines = [f"{key}: proxy at {proxy.address}, named {proxy.name} in {proxy.zone}"]
    lines += [f"  {_SET_UP[proxy.software]}"] if proxy.software in _SET_UP else []
    for relay in proxy.relays:
        if proxy.host_key is None:
            lines.append(f"  relay on port {relay.listen}: the proxy's host key is not known yet")
            continue
        lines += [
            f"  relay on port {relay.listen}; on the machine that has HOST:PORT, run",
            f"    tpustack expose HOST:PORT --relay {relay.user}@{proxy.address} "
            f"--port {relay.listen} --key KEY_FILE --host-key {shlex.quote(proxy.host_key)}",
            "  or, with nothing to install,",
            f"    {relay.ssh}",
        ]
    return lines


def _summary(report: StackStatus) -> list[str]:
    troubles = [f"{key} {each}" for key, tpu in report.tpus.items() for each in _troubles(tpu)]
    troubles += [f"{k} is not set up" for k, p in report.proxies.items() if p.software == "failed"]
    troubles += ["the watcher is not at work"] if report.watcher and report.watcher.problem else []
    unpriced = ", ".join(key for key, tpu in report.tpus.items() if tpu.per_hour is None)
    return [
        f"Not all is well: {'; '.join(troubles)}." if troubles else "All is well.",
        f"The stack costs about {dollars(report.per_hour)} an hour, plus traffic and buckets."
        + (f" That leaves out {unpriced}, for which no price is known." if unpriced else ""),
    ]


def _troubles(tpu: TpuStatus) -> Iterator[str]:
    if not tpu.live:
        yield "could not be looked up"
    elif tpu.phase not in ("ready", "released"):
        yield f"is {'under ' * (tpu.phase == 'maintenance')}{tpu.phase}"
    elif tpu.health:
        yield "is unhealthy"
    if tpu.phase == "ready" and tpu.software in ("failed", "unfinished"):
        yield "is not set up"
    if tpu.phase != "released" and tpu.expires and _is_overdue(tpu.expires):
        yield "has expired"
    for name, job in tpu.jobs.items():
        if job.state in ("failed", "unknown"):
            yield f"has {'a failed' if job.state == 'failed' else 'an unread'} job, {name}"
