"""The plugin's entry point. Never a console script: on PATH it would displace the real plugin."""

from __future__ import annotations

from pulumi.runtime.proto import provider_pb2 as pb

from tpustack.provider.server import serve
from tpustack.provider.servicer import Servicer
from tpustack.provider.wire import encode

from .package import GcpPackage
from .resource import GcpResource


class GcpServicer(Servicer):
    """Adds to our own servicer what only the gcp plugin does: reading by id alone."""

    def Read(self, request: pb.ReadRequest) -> pb.ReadResponse:
        resource = self._resource(request.urn)
        if request.properties.fields or not isinstance(resource, GcpResource):
            return super().Read(request)
        found = resource.find(request.id)
        if found is None:
            return pb.ReadResponse()
        return pb.ReadResponse(id=request.id, inputs=encode(found[0]), properties=encode(found[1]))


if __name__ == "__main__":
    serve(GcpPackage(), servicer_type=GcpServicer)
