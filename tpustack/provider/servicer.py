"""The engine's calls, translated into those of `Resource`. No decisions are made here."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import plugin_pb2
from pulumi.runtime.proto import provider_pb2 as pb

from tpustack.base.errors import BadInput, Cancelled, TpustackError
from tpustack.provider.package import Package
from tpustack.provider.resource import Context, Diff, Level, Resource, require_readable
from tpustack.provider.wire import Properties, decode, encode


class Servicer:
    """Each capitalised method serves the call of that name in pulumirpc.ResourceProvider."""

    def __init__(self, package: Package, log: Callable[[str, Level, str], None]) -> None:
        self._package = package
        self._log = log
        self._cancel = threading.Event()
        self._put_off: dict[str, BadInput] = {}  # refusals, by URN

    def GetPluginInfo(self, request: Empty) -> plugin_pb2.PluginInfo:
        return plugin_pb2.PluginInfo(version=self._package.version)

    def GetSchema(self, request: pb.GetSchemaRequest) -> pb.GetSchemaResponse:
        return pb.GetSchemaResponse(schema=json.dumps(self._package.schema()))

    def CheckConfig(self, request: pb.CheckRequest) -> pb.CheckResponse:
        return pb.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: pb.DiffRequest) -> pb.DiffResponse:
        # Replacing a provider replaces all of its resources, so no upgrade may ask for that.
        return pb.DiffResponse()

    def Configure(self, request: pb.ConfigureRequest) -> pb.ConfigureResponse:
        self._package.configure(decode(request.args))
        return pb.ConfigureResponse(acceptSecrets=True, supportsPreview=True)

    def Cancel(self, request: Empty) -> Empty:
        self._cancel.set()
        return Empty()

    def Invoke(self, request: pb.InvokeRequest) -> pb.InvokeResponse:
        result = self._package.function(request.tok)(decode(request.args), self._context(""))
        fields: dict[str, Any] = {"return": encode(result)}
        return pb.InvokeResponse(**fields)

    def Check(self, request: pb.CheckRequest) -> pb.CheckResponse:
        context = self._context(request.urn, old_inputs=decode(request.olds))
        resource, inputs = self._resource(request.urn), decode(request.news)
        self._put_off.pop(request.urn, None)
        try:
            inputs = resource.check(inputs, context)
        except BadInput as error:
            if resource.lacking(inputs):
                # The engine drops what a failed resource did not give, and then skips this one.
                # A refusal now would end the whole run, so it waits until the engine goes on.
                self._put_off[request.urn] = error
                return pb.CheckResponse(inputs=request.news)
            reasons = [str(each) if each.file else each.message for each in error.problems]
            failures = [pb.CheckFailure(reason=reason) for reason in reasons]
            return pb.CheckResponse(inputs=request.news, failures=failures)
        return pb.CheckResponse(inputs=encode(inputs))

    def Diff(self, request: pb.DiffRequest) -> pb.DiffResponse:
        context = self._context(request.urn, old_inputs=decode(request.old_inputs))
        state, inputs = _saved(request.olds), decode(request.news)
        resource = self._resource(request.urn)
        lacking = resource.lacking(inputs)
        diff = Diff(lacking) if lacking else resource.diff(request.id, state, inputs, context)
        keys = list(dict.fromkeys([*diff.replaces, *diff.changed]))
        return pb.DiffResponse(
            changes=pb.DiffResponse.DIFF_SOME if keys else pb.DiffResponse.DIFF_NONE,
            diffs=keys,
            replaces=diff.replaces,
            deleteBeforeReplace=diff.delete_first,
            hasDetailedDiff=True,
            detailedDiff={
                key: _property_diff(key in context.old_inputs, key in inputs, key in diff.replaces)
                for key in keys
            },
        )

    def Create(self, request: pb.CreateRequest) -> pb.CreateResponse:
        self._refuse_if_due(request.urn)
        context = self._context(
            request.urn, preview=request.preview, timeout=request.timeout or None
        )
        created = self._resource(request.urn).create(decode(request.properties), context)
        return pb.CreateResponse(
            id="" if request.preview else created.id, properties=encode(created.state)
        )

    def Read(self, request: pb.ReadRequest) -> pb.ReadResponse:
        if not request.properties.fields:
            raise TpustackError(f"'{request.id}' cannot be imported with Pulumi's own import.")
        context = self._context(request.urn, old_inputs=decode(request.inputs))
        state = self._resource(request.urn).read(request.id, _saved(request.properties), context)
        if state is None:
            return pb.ReadResponse()
        return pb.ReadResponse(id=request.id, properties=encode(state), inputs=request.inputs)

    def Update(self, request: pb.UpdateRequest) -> pb.UpdateResponse:
        self._refuse_if_due(request.urn)
        context = self._context(
            request.urn,
            preview=request.preview,
            timeout=request.timeout or None,
            old_inputs=decode(request.old_inputs),
        )
        state, inputs = _saved(request.olds), decode(request.news)
        updated = self._resource(request.urn).update(request.id, state, inputs, context)
        return pb.UpdateResponse(properties=encode(updated))

    def Delete(self, request: pb.DeleteRequest) -> Empty:
        self._refuse_if_due(request.urn)
        context = self._context(
            request.urn, timeout=request.timeout or None, old_inputs=decode(request.old_inputs)
        )
        self._resource(request.urn).delete(request.id, _saved(request.properties), context)
        return Empty()

    def _resource(self, urn: str) -> Resource:
        from tpustack.provider.watched import WATCHED, Watched  # the engine waits for our start

        # urn:pulumi:STACK::PROJECT::PARENT_TYPE$TYPE::NAME
        resource = self._package.resource(token := urn.split("::")[2].rpartition("$")[2])
        return Watched(resource, token) if token in WATCHED else resource

    def _context(self, urn: str, **fields: Any) -> Context:
        return Context(urn=urn, cancel=self._cancel, log=partial(self._log, urn), **fields)

    def _refuse_if_due(self, urn: str) -> None:
        """Also before a deletion, which may be the first half of a replacement."""
        if urn in self._put_off:
            raise self._put_off[urn]
        if self._cancel.is_set():
            raise Cancelled("Interrupted before it began.")


def _saved(struct: Any) -> Properties:
    state = decode(struct)
    require_readable(state)
    return state


def _property_diff(before: bool, after: bool, replaces: bool) -> pb.PropertyDiff:
    kind = "UPDATE" if before == after else "ADD" if after else "DELETE"
    return pb.PropertyDiff(
        kind=pb.PropertyDiff.Kind.Value(f"{kind}_REPLACE" if replaces else kind),
        inputDiff=before or after,
    )
