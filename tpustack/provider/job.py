"""The Job resource."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from tpustack.base.errors import TpustackError
from tpustack.jobs.declared import DeclaredJob, wanted_of
from tpustack.jobs.places import places_of
from tpustack.jobs.plan import JobPlan, plan_idle
from tpustack.jobs.record import JobStore, Run
from tpustack.jobs.snapshot import Snapshot, is_unchanged_since_the_release
from tpustack.provider.resource import (
    FORMAT_VERSION,
    Context,
    Created,
    Diff,
    PartialFailure,
    Property,
    Resource,
    changed_keys,
)
from tpustack.provider.wire import UNKNOWN, Properties, has_unknown, reveal
from tpustack.reconcile import content
from tpustack.reconcile.examine import connect_to_hosts
from tpustack.reconcile.lease import taken_over
from tpustack.ssh import inventory
from tpustack.ssh.connections import Connections
from tpustack.worker.job.rules import ENDED

_KEPT_AS_GIVEN = ("command", "staged", "venv", "retries", "siblings")


class Job(Resource):
    """A command on a TPU's workers, with a record in a bucket. Deleting it stops nothing."""

    inputs: ClassVar = {
        "name": Property("string", "Its name on the workers.", required=True),
        "stack": Property("string", "Part of its place in the bucket."),
        "command": Property("string", "A line for the shell.", required=True),
        "code": Property("string", "The folder to take a snapshot of. Moving it changes nothing."),
        "leftOut": Property("strings", "The stack's own files in that folder."),
        "staged": Property("string", "The digest of the snapshot that the program staged."),
        "bucket": Property("string", "The name of the bucket.", required=True),
        "env": Property("string", "Its variables, as JSON."),
        "venv": Property("string", "The venv to run in."),
        "retries": Property("integer", "How often a failed run is tried again."),
        "each": Property("any", "A sweep's variables, each as a pair of its name and values."),
        "after": Property(
            "any", "The `name`, `bucket` and `each` of all that it waits for.", part="bucket"
        ),
        "siblings": Property("strings", "The TPU's other jobs that have the same command."),
        "copies": Property(
            "any", "With `count`: the `name` that the copies share, and their `keys`."
        ),
        "tpu": Property(
            "any", "The outputs of the Slice that it runs on.", required=True, part="name"
        ),
        "software": Property("string", "The phase of the TPU's playbooks.", required=True),
        "privateKey": Property("string", "The key to log in with.", secret=True),
    }
    outputs: ClassVar = {
        "phase": Property("string", "applied, waiting (for workers), skipped or failed."),
        "folder": Property("string", "Its place in the bucket."),
        "snapshot": Property("string", "The digest of the code that a new run would get."),
        "copy": Property("string", "The key of its TPU, if it shares a sweep with other copies."),
        "otherCopies": Property("strings", "The keys of those."),
        "hasRun": Property("boolean", "Whether it has had a record."),
    }

    def diff(self, id: str, state: Properties, inputs: Properties, context: Context) -> Diff:
        if unknown := [key for key, value in inputs.items() if has_unknown(value)]:
            return Diff(changed=unknown)
        wanted = _state(reveal(state), inputs)
        if changed := changed_keys(state, wanted, wanted):
            return Diff(changed=changed)
        if wanted["phase"] != "applied":
            return Diff()
        try:
            with connect_to_hosts() as connections:
                plan = _declared(wanted, inputs, connections).plan()
        except TpustackError:
            return Diff(changed=["phase"])  # the update says why
        if plan.decision.action != "leave":
            return Diff(changed=["phase"])
        _announce(plan, wanted["name"], context, done=False)
        return Diff()

    def create(self, inputs: Properties, context: Context) -> Created:
        return Created(context.name, self.update(context.name, {}, inputs, context))

    def update(
        self, id: str, state: Properties, inputs: Properties, context: Context
    ) -> Properties:
        before, given = reveal(state), reveal(inputs)
        if has_unknown(inputs):
            _preview_without_workers(before, given, context)
            return dict.fromkeys(self.outputs, UNKNOWN)
        wanted = _state(before, inputs)
        if context.preview:
            _preview(before, wanted, given, context)
            return wanted
        if wanted["phase"] == "skipped":
            return wanted
        # Also with no workers yet, since `heal` reads no code from this machine.
        if wanted["snapshot"] and wanted["snapshot"] == given["staged"]:
            JobStore.of(wanted).keep(_staged(given["staged"]))
        if wanted["phase"] != "applied":
            _queue(wanted, context)
            return wanted
        try:
            with (
                taken_over(context.store, given["tpu"], context),
                connect_to_hosts() as connections,
            ):
                plan = _declared(wanted, inputs, connections).apply(context.status)
        except TpustackError as error:
            raise PartialFailure(str(error), id, {**wanted, "phase": "failed"}) from None
        _announce(plan, given["name"], context, done=True)
        has_run = plan.decision.action == "begin" or any(run.record for run, _ in plan.steps)
        return {**wanted, "hasRun": wanted["hasRun"] or has_run}

    def delete(self, id: str, state: Properties, context: Context) -> None:
        if (kept := reveal(state)).get("hasRun"):
            context.info(f"If its TPU stays, the job '{kept['name']}' is left as it is.")


def _declared(state: Properties, inputs: Properties, connections: Connections) -> DeclaredJob:
    hosts = inventory.worker_hosts(reveal(inputs["tpu"]), reveal(inputs.get("privateKey")))
    return DeclaredJob.of(reveal(state), hosts, connections, healing=False)


def _staged(digest: str) -> Snapshot:
    if not (file := content.staged().find(digest)):
        raise TpustackError("The previewed code has left the cache. Run `up` again.")
    return Snapshot(digest, file)


def _state(before: Properties, inputs: Properties) -> Properties:
    given = reveal(inputs)
    places = places_of(given)
    in_same_place = _place_of(before) == _place_of(places)
    return {
        "formatVersion": FORMAT_VERSION,
        **{name: given.get(name) for name in _KEPT_AS_GIVEN},
        **places,
        "env": inputs.get("env"),  # still a secret, if it holds one
        "snapshot": _snapshot_of(before if in_same_place else {}, given),
        "hasRun": in_same_place and bool(before.get("hasRun")),
        "phase": "applied" if given["software"] == "converged" else given["software"],
    }


def _place_of(state: Properties) -> tuple[object, ...]:
    return state.get("bucket"), state.get("folder"), bool(state.get("each"))


def _snapshot_of(before: Properties, given: Properties) -> str | None:
    """What the first release packed stays until the code changes, or a job would begin anew."""
    staged, applied = given.get("staged"), before.get("snapshot")
    if not (staged and applied) or applied == staged or before.get("phase") == "skipped":
        return staged
    if before.get("staged"):
        is_same = before["staged"] == staged
    else:
        folder, left_out = Path(given["code"]), given.get("leftOut", ())
        is_same = is_unchanged_since_the_release(
            folder, left_out, applied, lambda: JobStore.of(before).archive_of(applied)
        )
    return str(applied if is_same else staged)


def _by_records(state: Properties) -> JobPlan:
    wanted = wanted_of(state, healing=False)
    return plan_idle(wanted, JobStore.of(state).read(), [], is_elsewhere=lambda run: False)


def _queue(state: Properties, context: Context) -> None:
    """`heal` takes no new code for a reason to begin anew, so it is told through the records.

    Nor does it take a new command for one, where copies share the runs.
    """
    plan, others = _by_records(state), state.get("otherCopies") or ()

    def is_outdated(run: Run) -> bool:
        if not (others and run.record) or run.record.command == state["command"]:
            return run.state in ENDED
        return run.state != "running" or run.record.copy not in others

    if writes := [(run, record) for run, record in plan.writes if is_outdated(run)]:
        JobStore.of(state).write_all(writes)
        name, why = state["name"], plan.decision.why
        context.warn(f"Job '{name}' gets a new run id, and starts once it has workers: {why}.")


def _announce(plan: JobPlan, name: str, context: Context, *, done: bool) -> None:
    if text := plan.describe(name, done=done):
        (context.warn if plan.decision.stops_first or plan.abandoned else context.info)(text)


def _preview(before: Properties, wanted: Properties, given: Properties, context: Context) -> None:
    if wanted["phase"] == "applied":
        try:
            with connect_to_hosts() as connections:
                plan = _declared(wanted, given, connections).plan()
            _announce(plan, given["name"], context, done=False)
            return
        except TpustackError as error:
            context.warn(str(error))
    if wanted["phase"] != "skipped":
        _preview_without_workers(before, given, context)


def _preview_without_workers(before: Properties, given: Properties, context: Context) -> None:
    """While the TPU is changing, only the records can tell what would happen."""
    name = given["name"]
    if not before or given["bucket"] != before["bucket"]:
        context.info(f"Job '{name}' would be started, unless its bucket holds a record of it.")
        return
    try:
        edited = {key: given.get(key) for key in ("command", "each")}
        plan = _by_records({**before, **edited, "snapshot": _snapshot_of(before, given)})
    except TpustackError as error:
        context.warn(f"Job '{name}' could not be checked. A changed command restarts it. {error}")
        return
    if plan.decision.action == "resume":
        context.info(f"Job '{name}' keeps its run id, and would start again if it lost a worker.")
    else:
        _announce(plan, name, context, done=False)
