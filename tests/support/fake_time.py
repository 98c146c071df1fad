"""The fake cloud in this process, on a clock that only sleep moves, and a Slice to drive on it."""

import functools
import json
import os
import re
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from unittest import mock
from urllib.parse import urlencode

from tpustack.base.waiting import Waiter
from tpustack.google import transport
from tpustack.google.errors import Cause, CloudError, refusal_of
from tpustack.provider.claim import Claim
from tpustack.provider.resource import Context, PartialFailure
from tpustack.provider.slice import Slice
from tpustack.reconcile.heal import Source, reconcile
from tpustack.reconcile.needs import assess
from tpustack.reconcile.operation import Operation
from tpustack.reconcile.record import Record
from tpustack.reconcile.slice_apply import last_applied
from tpustack.reconcile.slice_choices import api_of, choices_of, zones_of
from tpustack.sandbox.google import FakeGoogle, environment, intercept
from tpustack.sandbox.google.client import TOKEN
from tpustack.sandbox.google.routing import Request
from tpustack.tpu.backends import backend

PROJECT = "my-project"
A, B = "europe-west4-a", "us-east1-d"
_refusal_of = functools.lru_cache(refusal_of)  # most replies are the same few 404s


def held(fake):
    """Every node's and every request's state, each by "ZONE/NAME"."""
    dump = fake.dump()
    return (
        {place(node): node["state"] for node in dump["nodes"]},
        {place(request): request["state"]["state"] for request in dump["queuedResources"]},
    )


def place(resource):
    *_, zone, _, name = resource["name"].split("/")
    return f"{zone}/{name}"


def in_compute(fake):
    """Instances, groups, templates and policies, each as its kind and its body."""
    return _in_compute(fake.dump())


def _in_compute(dump):
    kinds = ("instance", "instanceGroupManager", "instanceTemplate", "resourcePolicy")
    found = [(each["kind"].removeprefix("compute#"), each) for each in dump["resources"]]
    return [(kind, each) for kind, each in found if kind in kinds]


def machines(fake):
    """The TPUs of both APIs that have machines, from the fake's own list, in the shape of nodes."""
    dump, by_name = fake.dump(), defaultdict(list)
    for kind, vm in _in_compute(dump):
        if kind == "instance" and vm["status"] != "PENDING":
            metadata = {item["key"]: item["value"] for item in vm["metadata"].get("items", ())}
            name = metadata.get("created-by", vm["name"]).rpartition("/")[2]
            zone = vm["zone"].rpartition("/")[2]
            by_name[f"compute/{zone}/nodes/{name}"].append(vm | {"metadata": metadata})
    return [*dump["nodes"], *(_as_node(*each) for each in by_name.items())]


def _as_node(name, vms):
    family, chips = re.search(r"/(\w+)-\w+-(\d)t$", vms[0]["machineType"]).groups()
    size = int(chips) * len(vms) * (1 if family == "ct6e" else 2)
    status = max(vm["status"] for vm in vms)
    return vms[0] | {
        "name": name,
        "state": {"RUNNING": "READY", "STOPPING": "DELETING"}.get(status, status),
        "acceleratorType": f"{family.replace('ct', 'v')}-{size}",
        "tags": vms[0]["tags"].get("items", []),
        "vms": vms,
    }


class MemoryStore(dict):
    def read(self, name):
        text = self.get(name, "{}")
        return json.loads(text), text

    def write(self, name, document, version):
        if is_current := self.read(name)[1] == version:
            self[name] = json.dumps(document)
        return is_current


class FakeTime(ExitStack):
    def __init__(self, over_http=True, google=FakeGoogle):
        """Without `over_http`, calls skip the HTTP library, which takes most of their time."""
        super().__init__()
        self.time, self._epoch = 0.0, time.time()
        self.on_sleep = lambda: None
        self.warnings = []
        self.store = MemoryStore()
        self.waiter = Waiter(
            warn=self.warnings.append,
            now=lambda: self.time,
            wall_clock=lambda: self._epoch + self.time,
            sleep=self.sleep,
        )
        self.fake = self.enter_context(closing(google(clock=lambda: self.time)))
        self.fake.prepare_project(PROJECT, regions=["europe-west4", "us-east1", "us-central1"])
        if over_http:
            url = self.enter_context(intercept(self.fake))
            self.enter_context(mock.patch.dict(os.environ, environment(url)))
        else:
            self.enter_context(mock.patch.object(transport, "_send_once", self._send))

    def _send(self, verb, url, action, options):
        query = urlencode(options["params"], doseq=True) if options["params"] else ""
        sent = options.get("json")
        body = options.get("data") or b"" if sent is None else json.dumps(sent).encode()
        request = Request(verb, f"{url}?{query}", f"Bearer {TOKEN}", body, "application/json", "")
        reply = self.fake.handle(request)
        if reply.lost:
            raise CloudError(Cause.UNAVAILABLE, action, "no reply.")
        if reply.status >= 300:
            raise _refusal_of(reply.status, reply.payload, action).with_traceback(None)
        return reply.payload

    def sleep(self, seconds):
        self.time += max(seconds, 1)  # fewer polls make a cheaper test
        self.on_sleep()

    @property
    def api(self):
        return backend("tpu", self.waiter)

    def in_seconds(self, seconds):
        return datetime.fromtimestamp(self.waiter.wall_clock() + seconds, timezone.utc).isoformat()

    def context(self, **fields):
        class OnThisClock(Context):
            waiter, store = self.waiter, self.store

        def log(level, text):
            if level == "warning":
                self.warnings.append(text)

        return OnThisClock(log=log, **fields)


class DrivenSlice:
    """A Claim and its Slice, called in the engine's order. State is saved as the engine would."""

    def __init__(self, world, timeout=None, **inputs):
        self.world, self.context = world, world.context(timeout=timeout)
        self.inputs = {"project": PROJECT, "name": "train", "zones": [A, B]}
        self.inputs |= {"type": "v6e-8", "capacity": "spot", **inputs}
        self.claim = self.state = None
        self.has_recovery = False
        self.parts = {}  # of its record, besides the TPU

    def declare(self, **changes):
        self.inputs = {k: v for k, v in (self.inputs | changes).items() if v is not None}

    def diff(self):
        return Slice().diff("train", self.state, self._claimed(), self.context)

    def up(self, **changes):
        self.declare(**changes)
        context = self.world.context(old_inputs=self.state or {})
        inputs = Slice().check(self._claimed(), context)
        if self.state:
            diff = self.diff()
            if diff.replaces:
                self._delete()
            elif not diff.changed:
                self.has_recovery = True
                return self.state
        try:
            if self.state:
                self.state = Slice().update("train", self.state, inputs, self.context)
            else:
                self.state = Slice().create(inputs, self.context).state
        except PartialFailure as failure:
            self.state = failure.state
            raise
        self.has_recovery = True
        return self.state

    def refresh(self):
        self.state = Slice().read("train", self.state, self.context)
        return self.state

    def record(self):
        if self.state:
            standing = "applied" if self.has_recovery else "withdrawn"
            return Record(last_applied(self.state), standing, **self.parts)
        return None

    def heal(self, record=None, store=None):
        """`record` may be one that was read earlier."""

        def reread(earlier):
            now = self.record()
            return now if now and now.tpu["ownerId"] == earlier.tpu["ownerId"] else None

        source = Source(reread, self.world.store if store is None else store)
        operation = Operation(timeout=self.context.timeout, clock=self.world.waiter)
        return reconcile(record or self.record(), source, operation)

    def destroy(self):
        self.has_recovery = False
        if self.state:
            self._delete()
        if self.claim:
            Claim().delete("id", self.claim, self.context)
        self.claim = None

    def need(self):
        return assess(self.state, self.world.waiter, self.world.waiter.wall_clock()).need.value

    def _delete(self):
        Slice().delete("train", self.state, self.context)
        self.state = None

    def _claimed(self):
        where = {key: self.inputs[key] for key in ("project", "name")}
        apis = list(dict.fromkeys(map(api_of, choices_of(self.inputs))))
        where |= {"zones": zones_of(self.inputs)} | ({} if apis == ["tpu"] else {"apis": apis})
        if self.claim:
            self.claim = Claim().update("id", self.claim, where, self.context)
        else:
            self.claim = Claim().create(where, self.context).state
        return self.inputs | {
            key: self.claim[key] for key in ("ownerId", "claimedZones", "claimedApis")
        }
