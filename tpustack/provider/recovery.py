"""The Recovery resource."""

from __future__ import annotations

from typing import ClassVar

from tpustack.provider.resource import FORMAT_VERSION, Context, Created, Diff, Property, Resource
from tpustack.reconcile.values import Properties


class Recovery(Resource):
    """Lets `heal` bring a TPU back. It depends on the Slice, so any destroy deletes it first."""

    inputs: ClassVar = {
        "ownerId": Property("string", "The Slice's.", required=True),
        "jobs": Property("strings", "The names of the jobs that are declared for the TPU."),
        "program": Property("stringMap", "The digests of the program's files, by path."),
        "alerts": Property("any", "The `webhook`, its `events`, and the name of the `stack`."),
        "watcherBucket": Property("string", "The bucket of the stack's watcher."),
        "privateKey": Property("string", "The key that the watcher logs in with.", secret=True),
    }

    def diff(self, id: str, state: Properties, inputs: Properties, context: Context) -> Diff:
        return Diff()  # only its inputs are read, and the engine saves those in any case

    def create(self, inputs: Properties, context: Context) -> Created:
        return Created(context.name, {"formatVersion": FORMAT_VERSION})
