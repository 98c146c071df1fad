"""What can go wrong between a client and Google's APIs."""

from __future__ import annotations

from tpustack.base.errors import BadInput
from tpustack.google.errors import known_refusals

from ..errors import ApiError, with_http_status
from ..faults import Fault, Faults
from .arguments import check_method, check_times, check_verb, check_zone, late_error
from .base import BaseControls

_CLOSED = "Permission denied on 'locations/{zone}' (or it may not exist)."


def _refusal(status: int, message: str | None) -> ApiError:
    if not 400 <= status <= 599:
        raise BadInput(f"{status} is no HTTP error status. Give one from 400 to 599.")
    return with_http_status(status, message)


class ApiFaults(BaseControls):
    def fail(
        self, method: str, status: int = 503, times: int | None = 1, message: str | None = None
    ) -> None:
        """Refuse calls with this HTTP status, before they have any effect."""
        fault = Fault(check_method(method), check_times(times), _refusal(status, message))
        with self._changing() as world:
            world.faults.refusals.append(fault)

    def refuse(self, refusal: str, zone: str = "*", times: int | None = None) -> None:
        """Refuse to make TPUs in a zone, with one of Google's known refusals, such as no-queue."""
        rows = {row.name: row for row in known_refusals()}
        if refusal not in rows:
            raise BadInput(f"There is no refusal '{refusal}'. Choose from: {', '.join(rows)}.")
        row, zone = rows[refusal], zone if zone == "*" else check_zone(zone)
        pattern = zone if row.late else f"{zone}/*.create"
        fault = Fault(pattern, check_times(times), late_error(row.code, row.message))
        with self._changing() as world:
            faults = world.faults
            (faults.late_zone_refusals if row.late else faults.zone_refusals).append(fault)

    def close_zone(
        self, zone: str, status: int = 403, message: str = _CLOSED, method: str = "*"
    ) -> None:
        """Refuse a zone's calls of the TPU API, reads too, in any words."""
        fault = Fault(f"{check_zone(zone)}/{check_method(method)}", None, _refusal(status, message))
        with self._changing() as world:
            world.faults.zone_refusals.append(fault)

    def lose_reply(self, method: str, times: int | None = 1) -> None:
        """Let a call succeed, and break its connection before the answer."""
        with self._changing() as world:
            world.faults.lost_replies.append(Fault(check_method(method), check_times(times)))

    def hang_operation(self, verb: str = "create", times: int | None = 1) -> None:
        """Let a TPU or request change as asked, while its operation never says so."""
        with self._changing() as world:
            world.faults.hung_operations.append(Fault(check_verb(verb), check_times(times)))

    def fail_operation(
        self, code: int, message: str, verb: str = "create", times: int | None = 1
    ) -> None:
        """Accept a change of a TPU, then end it with this gRPC code. Its request ends FAILED."""
        fault = Fault(check_verb(verb), check_times(times), late_error(code, message))
        with self._changing() as world:
            world.faults.failed_operations.append(fault)

    def unreachable(self, zone: str) -> None:
        """Answer 503 for a zone, and leave it out of lists of all zones."""
        with self._changing() as world:
            world.faults.unreachable.add(check_zone(zone))

    def expire_tokens(self) -> None:
        """Expire every access token so far. A client that signs in again gets one that works."""
        with self._changing() as world:
            world.tokens.clear()
            world.faults.token_expired = True

    def renew_token(self) -> None:
        """Accept the token in GOOGLE_OAUTH_ACCESS_TOKEN again."""
        with self._changing() as world:
            world.faults.token_expired = False

    def deny(self, permission: str) -> None:
        """Take a permission from the caller, such as tpu.nodes.create or tpu.*."""
        with self._changing() as world:
            world.faults.denied.add(permission)

    def clear_faults(self) -> None:
        """End every refusal, hold, stock-out and quota. TPUs stay as they are."""
        with self._changing() as world:
            world.faults = Faults()
