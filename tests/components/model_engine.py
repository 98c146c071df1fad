"""The real components and guard on a small model of the engine, for many runs in one process.

test_losses.py puts the same edits through the real engine.
"""

import asyncio
import contextvars
import itertools
import json
from dataclasses import dataclass, field
from unittest import mock

import pulumi
from google.protobuf.json_format import MessageToDict, ParseDict
from pulumi.runtime import mocks
from pulumi.runtime.proto import resource_pb2
from pulumi.runtime.stack import wait_for_rpcs
from tpustack.components import Environment, guard

from tests.components.edits import PROJECT, REGION, TAKEN, THEIR_BUCKET, THEIR_DISK, ZONE
from tpustack.engine.losses import BUCKET, DISK
from tpustack.engine.state import CLAIM, SLICE, State

ACCOUNT, NETWORK = "gcp:serviceaccount/account:Account", "gcp:compute/network:Network"
PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43


@dataclass
class Run:
    warnings: list[str] = field(default_factory=list)
    refusal: str | None = None
    has_failure: bool = False
    deleted: list[dict] = field(default_factory=list)
    left_behind: list[dict] = field(default_factory=list)


class ModelEngine(pulumi.runtime.Mocks):
    """Past a failed creation it goes on to the deletions, as `--continue-on-error` does."""

    def __init__(self):
        self.state, self.numbers = [], itertools.count()
        self.is_readable = True
        self.data = {
            THEIR_BUCKET: {"name": THEIR_BUCKET},
            f"projects/{PROJECT}/zones/{ZONE}/disks/{THEIR_DISK}": {"name": THEIR_DISK},
        }

    def names(self):
        """What `edited` wants to know."""
        made = {"network": self.outputs(NETWORK)[0]["name"]}
        for tpu in self.outputs(SLICE):
            made |= {tpu["key"]: tpu["name"], f"{tpu['key']} account": tpu["serviceAccount"]}
        data = [each for each in self.state if each["type"] in (BUCKET, DISK)]
        return made | {each["urn"].rpartition("-")[2]: each["outputs"]["name"] for each in data}

    def outputs(self, kind):
        return [each["outputs"] for each in self.state if each["type"] == kind]

    def run(self, program, preview=False):
        """`program` is an environment file's content, or a function."""
        run, monitor = Run(), Monitor(self, preview)
        before = State(json.loads(json.dumps({"deployment": {"resources": self.state}})))
        exported = {}

        def read_state(*stack):
            if not self.is_readable:
                raise OSError("503")
            return before

        async def main():
            pulumi.runtime.set_mocks(self, "model", "dev", preview, monitor=monitor)
            pulumi.runtime.settings.set_root_resource(None)
            pulumi.runtime.set_mocks(self, "model", "dev", preview, monitor=monitor)
            try:
                try:
                    program() if callable(program) else Environment("tpustack", program)
                finally:
                    await exported["tpustack:guard"]
                    await wait_for_rpcs()
            except pulumi.RunError as error:
                run.refusal = str(error)
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.gather(*others, return_exceptions=True)
            pulumi.runtime.settings.SETTINGS.outputs.clear()

        with (
            mock.patch.object(guard, "is_started_by_engine", lambda: True),
            mock.patch.object(guard, "read_own_state", read_state),
            mock.patch.object(pulumi, "export", exported.__setitem__),
            mock.patch.object(pulumi.log, "warn", lambda text, *_: run.warnings.append(text)),
        ):
            contextvars.Context().run(asyncio.run, main())
        run.has_failure = monitor.has_failure
        if not preview:
            self._finish(run, monitor)
        return run

    def _finish(self, run, monitor):
        now = monitor.registered
        dropped = [
            old
            for old in self.state
            if old["urn"] not in monitor.failed
            and (old.get("delete") or now.get(old["urn"], {}).get("id", "") != old["id"])
        ]
        unreached = [old for old in self.state if old["urn"] in monitor.failed]
        self.state = [*now.values(), *unreached]
        self.data |= {r["id"]: r["outputs"] for r in now.values() if r["type"] in (BUCKET, DISK)}
        if run.refusal:
            for old in dropped:
                if now.get(old["urn"], {}).get("external"):
                    run.left_behind.append(old)
                else:
                    self.state.append({**old, "delete": old["urn"] in now})
            return
        for old in (old for old in dropped if not old["external"]):
            (run.left_behind if old["retainOnDelete"] else run.deleted).append(old)
        for old in run.deleted:
            self.data.pop(old["id"], None)

    def new_resource(self, args):
        raise AssertionError("The monitor answers by itself.")

    def call(self, args):
        if not args.token.endswith("findData"):
            return {}
        name, project = args.args["name"], args.args["project"]
        is_disk = args.args["kind"] == "disk"
        id = f"projects/{project}/zones/{ZONE}/disks/{name}" if is_disk else name
        if id not in self.data:
            return {"absent": name}
        place = {"location": REGION, "locationType": "region", "zone": ZONE}
        size = {"type": "pd-balanced", "sizeGb": 10, "throughput": 0}
        return {"found": {"labels": {}, **self.data[id], "id": id, **place, **size}}


class Monitor(mocks.MockMonitor):
    def __init__(self, engine, preview):
        super().__init__(engine)
        self.engine, self.preview = engine, preview
        self.old = {each["urn"]: each for each in engine.state if not each.get("delete")}
        self.registered, self.failed, self.has_failure = {}, set(), False

    def make_urn(self, parent, type_, name):
        chain = parent.split("::")[2] + "$" if parent and "pulumi:Stack" not in parent else ""
        return f"urn:pulumi:dev::model::{chain}{type_}::{name}"

    def ReadResource(self, request):
        outputs = {"size": 10, **self.engine.data[request.id]}
        record = self._record(request, request.id, outputs, external=True, retainOnDelete=False)
        reply = resource_pb2.ReadResourceResponse(urn=record["urn"])
        ParseDict(outputs, reply.properties)
        return reply

    def RegisterResource(self, request):
        urn = self.make_urn(request.parent, request.type, request.name)
        reply = resource_pb2.RegisterResourceResponse(urn=urn)
        if not request.custom:
            self._record(request, "", {}, custom=False, external=True, retainOnDelete=False)
            return reply
        inputs, old = MessageToDict(request.object), self.old.get(urn)
        if old and not old["external"]:
            inputs |= {k: old["outputs"][k] for k in request.ignoreChanges if k in old["outputs"]}
        is_same = old and not old["external"]
        is_same = is_same and old["outputs"].get("project") == inputs.get("project")
        if request.type == SLICE and inputs["name"].startswith(TAKEN) and not self.preview:
            self.failed.add(urn)
            self.has_failure, reply.result = True, resource_pb2.Result.FAIL
            return reply
        if old and not is_same and request.type in (BUCKET, DISK):
            inputs["name"] = MessageToDict(request.object)["name"]
        id = old["id"] if is_same else request.importId or self._new_id(request.type, inputs)
        outputs = {**inputs, **_computed(request.type, id, inputs)}
        self._record(request, id, outputs, external=False, retainOnDelete=request.retainOnDelete)
        reply.id = id if is_same or request.importId or not self.preview else ""
        ParseDict(outputs, reply.object)
        return reply

    def _new_id(self, kind, inputs):
        if kind == DISK:
            return f"projects/{inputs['project']}/zones/{ZONE}/disks/{inputs['name']}"
        return inputs["name"] if kind in (BUCKET, SLICE) else f"id-{next(self.engine.numbers)}"

    def _record(self, request, id, outputs, **flags):
        urn = self.make_urn(request.parent, request.type, request.name)
        record = {"urn": urn, "type": request.type, "parent": request.parent, "custom": True}
        self.registered[urn] = {**record, "id": id, "outputs": outputs, **flags}
        return self.registered[urn]


def _computed(kind, id, inputs):
    if kind == CLAIM:
        return {"ownerId": id, "claimedZones": [ZONE]}
    if kind == SLICE:
        if inputs.get("enabled") is False:
            return {"phase": "released", "workers": []}
        return {"phase": "ready", "zone": ZONE, "workers": [{"internalIp": "10.0.0.2"}]}
    if kind == ACCOUNT:
        return {"email": f"{inputs['accountId']}@{inputs['project']}.iam.gserviceaccount.com"}
    if kind.startswith("tpustack:"):
        return {"phase": "applied", "hasRun": True, "publicKey": PUBLIC_KEY}
    return {}
