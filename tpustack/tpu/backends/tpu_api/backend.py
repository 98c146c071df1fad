"""The Cloud TPU API as a back end: a TPU is a direct node, or a queued request with its nodes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tpustack.google.errors import Cause, CloudError
from tpustack.tpu.backends.tpu_api.calls import Calls
from tpustack.tpu.backends.tpu_api.states import QueuedRequest, tpus_of
from tpustack.tpu.model import Claim, Node, NodeSettings, Operation, SliceSpec, Tpu


class TpuApi(Calls):
    def look_up(self, claim: Claim, zone: str) -> list[Tpu]:
        """Follows requests to their nodes and back, since an adopted one may have any name."""
        requests: dict[str, QueuedRequest | None] = {}
        nodes: dict[str, Node | None] = {}

        def follow_request(name: str) -> None:
            if name and name not in requests:
                # Before its nodes: an ACTIVE request beside an older "no node" would look dead.
                request = requests[name] = self.get_request(claim.project, zone, name)
                for node_name in request.node_names if request else ():
                    if nodes.get(node_name) is None:
                        nodes[node_name] = self.get_node(claim.project, zone, node_name)

        for recorded in claim.requests:
            follow_request(recorded.name if recorded.zone == zone else "")
        with _if_it_queues():
            follow_request(claim.name if claim.queues else "")
        for name in claim.node_names:
            if name not in nodes:
                nodes[name] = self.get_node(claim.project, zone, name)
            if node := nodes[name]:
                follow_request(node.request)
        if claim.name not in nodes:  # a killed run may have made a lone slice, before an edit
            lone = self.get_node(claim.project, zone, claim.name)
            nodes[claim.name] = lone if lone and lone.owner_id == claim.owner_id else None
        return tpus_of(filter(None, requests.values()), filter(None, nodes.values()))

    def list_zone(self, project: str, zone: str) -> list[Tpu]:
        requests = []
        with _if_it_queues():
            requests = self.list_requests(project, zone)
        return tpus_of(requests, self.list_nodes(project, zone))

    def ask(self, spec: SliceSpec, zone: str, settings: NodeSettings) -> Operation:
        return (self.create_request if spec.queued else self.create_node)(spec, zone, settings)

    def release(self, tpu: Tpu) -> Operation:
        """Forces only for nodes that were seen, so Google refuses if it has been granted since."""
        if tpu.request:
            return self.delete_request(tpu.project, tpu.request, with_nodes=bool(tpu.nodes))
        return self.delete_node(tpu.sample)


@contextmanager
def _if_it_queues() -> Iterator[None]:
    """A zone may have TPUs and no queue. If it is closed altogether, its nodes say so next."""
    try:
        yield
    except CloudError as error:
        if error.cause not in (Cause.ZONE_CLOSED, Cause.BAD_TYPE):
            raise
