"""The view alone, fed with events in the shapes that the real engine streams."""

import io
import json
import sys
import threading

import pytest

from tpustack.engine.live import EngineRun, run_engine
from tpustack.engine.outcome import outcome_of
from tpustack.engine.runner import Pulumi
from tpustack.engine.state import CONVERGENCE, ENVIRONMENT, JOB, SLICE
from tpustack.ops.display.screen import Screen
from tpustack.ops.display.view import View
from tpustack.playbook.run.report import Event
from tpustack.reconcile.operation import Operation
from tpustack.reconcile.software import _Progress

END = [{"summaryEvent": {"resourceChanges": {"update": 1}}}, {"cancelEvent": {}}]
TPU = {"key": "train", "type": "v6e-4", "capacity": "spot", "zones": ["us-east1-d"]}
READY = {"phase": "ready", "zone": "us-east1-d", "workers": [{}]}
SECRET = {"4dabf18193072939515e22adb298388d": "1b47", "ciphertext": "[secret]"}


def urn(kind, name="dev-train", parents="tpustack:index:TpuVm$"):
    return f"urn:pulumi:dev::mine::{parents}{kind}::{name}"


def step(op, at, old=None, new=None, diffs=(), event="resOutputsEvent"):
    """`old` and `new` are each inputs and outputs."""
    kind = at.split("::")[2].rpartition("$")[2]
    old, new = (
        each and {"urn": at, "custom": kind != ENVIRONMENT, "inputs": each[0], "outputs": each[1]}
        for each in (old, new)
    )
    metadata = {"op": op, "urn": at, "type": kind, "old": old, "new": new, "diffs": list(diffs)}
    return {event: {"metadata": metadata}}


def said(severity, text, at="", **more):
    return {"diagnosticEvent": {"severity": severity, "message": f"{text}\n", "urn": at, **more}}


def shown(*events, previews=True, succeeded=True):
    stream = io.StringIO()
    view = View(Screen(stream), "dev", " -s dev")
    with view.following(previews=previews):
        for event in events:
            view.on_event(event)
    view.end_up(outcome_of("dev", EngineRun(succeeded, False, "", list(events)), planned=False))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("op", "old", "new", "diffs", "row"),
    [
        ("replace", READY, ({**TPU, "type": "v6e-8"}, {}), ["type"], "type from v6e-4 to v6e-8"),
        ("update", READY, (TPU, {"phase": "released"}), ["phase"], "release  TPU train"),
        ("update", READY, (TPU, {}), ["phase"], "recover  TPU train: v6e-4, spot, in us-east1-d"),
        ("update", {"phase": "pending"}, (TPU, {}), ["phase"], "request  TPU train"),
        ("update", READY, (TPU, READY), ["labels"], "update   TPU train: labels"),
        ("update", {"phase": "pending"}, (TPU, READY), ["phase"], "only what the state records"),
        ("delete", READY, None, [], "delete   TPU train: v6e-4, spot, in us-east1-d"),
    ],
)
def test_a_plan_says_what_becomes_of_a_tpu(op, old, new, diffs, row):
    assert row in shown(step(op, urn(SLICE), (TPU, old), new, diffs), *END)


def test_what_the_plan_said_of_a_tpu_is_not_said_again():
    asked = step("update", urn(SLICE), (TPU, {"phase": "pending"}), (TPU, {}), ["phase"])
    run = [said("info", "TPU dev-train is pending.", urn(SLICE)), asked, *END]
    assert shown(*run, *run).count("is pending") == 1


def test_forty_like_tpus_are_one_row_and_each_resource_of_the_users_has_its_own():
    tpus = [
        step("create", urn(SLICE, f"t{n}"), new=({**TPU, "key": f"t{n}"}, {})) for n in range(40)
    ]
    ours = step("create", urn("gcp:compute/firewall:Firewall"), new=({}, {}))
    theirs = step("delete", urn("gcp:sql/database:Database", "orders", ""), old=({}, {}))
    _, tpu_row, their_row, support = shown(*tpus, ours, theirs, *END).splitlines()
    assert "t8, t9, t10" in tpu_row
    assert their_row.split() == ["delete", "gcp:sql/database:Database", "orders"]
    assert support.endswith("1 supporting resource: firewall rules")


def test_the_price_is_compared_and_what_it_lacks_is_named():
    unpriced = {"name": "TPU eval", "per_hour": None, "price": "tpu/v6e/spot"}
    old, new = ({"cost": {"per_hour": n, "items": [unpriced]}} for n in (1.5, 6))
    text = shown(step("same", urn(ENVIRONMENT, parents=""), ({}, old), ({}, new)), *END)
    assert "Estimate: $6.00 an hour, up from $1.50." in text
    assert "leaves out TPU eval. Set tpu/v6e/spot" in text


@pytest.mark.parametrize("ending", [END, END[1:], []], ids=["whole", "failed", "killed"])
@pytest.mark.parametrize("previews", [True, False])
def test_no_warning_error_or_printed_line_is_lost(ending, previews):
    places = ["", urn(SLICE), urn(ENVIRONMENT), urn("gcp:dns/recordSet:RecordSet", parents="")]
    events = [
        said(severity, f"{severity} number {index}", at)
        for index, at in enumerate(places)
        for severity in ("warning", "error")
    ]
    events += [said("info", "to stdout"), said("info#err", "to stderr")]
    events += [said("info", "of my record", places[-1]), said("info", "of my TPU", places[1])]
    text = shown(*events, *ending, previews=previews, succeeded=False)
    for event in events:
        assert text.count(event["diagnosticEvent"]["message"]) == 1


def test_an_update_repeats_no_line_of_its_preview_but_a_program_may_repeat_itself():
    lines = [said("info", "twice"), said("info", "twice"), said("warning", "It will be lost.")]
    text = shown(*lines, *END, *lines, said("warning", "New."), *END)
    assert [text.count(each) for each in ("twice", "warning: It will be", "New.")] == [2, 1, 1]


def test_an_error_is_said_once_and_what_it_held_up_is_named():
    software = ({"tpu": {"key": "train"}}, {})
    events = [
        step("create", urn(SLICE), new=(TPU, READY)),
        said("error", "train/0: 'Install' failed", urn(CONVERGENCE)),
        said("error", "1 error occurred:\n\t* The playbooks did not finish on every host.\n\n"),
        step("create", urn(CONVERGENCE), new=software, event="resOpFailedEvent"),
        said("error", "update failed"),
    ]
    job = ({"name": "fit", "command": "train", "tpu": {"key": "train"}}, {})
    plan = [events[0], step("create", urn(JOB, "dev-train/fit"), new=job)]
    text = shown(*plan, *END, *events, *END, succeeded=False)
    assert text.count("error:") == 1
    assert "train: ready in us-east1-d, 1 worker, but its set-up did not finish" in text
    assert "Not reached: job fit on train." in text
    assert "`tpustack up -s dev` carries on" in text
    outcome = outcome_of("dev", EngineRun(False, False, "", events), planned=False)
    assert outcome.errors == ["train/0: 'Install' failed"]


def test_a_secret_output_is_not_shown_as_an_object():
    outputs = {"token": SECRET, "urls": {"api": "https://example.com"}}
    text = shown(step("same", urn("pulumi:pulumi:Stack"), new=({}, outputs)), previews=False)
    assert "token: [secret]\nurls.api: https://example.com\n" in text


def test_a_log_gets_a_step_that_lasts_and_not_one_that_passes(monkeypatch):
    monkeypatch.setattr("tpustack.ops.display.screen._WORTH_A_LINE_AFTER", 0.01)
    lines, has_line = [], threading.Event()
    screen = Screen(io.StringIO())
    screen.say = lambda line: (lines.append(line), has_line.set())
    screen.show("train", "quick")
    screen.show("train", "slow")
    with screen.running():
        assert has_line.wait(60)
    assert lines == ["train: slow"]


def test_tasks_are_numbered_though_some_share_a_name():
    statuses = []
    operation = Operation(log=lambda level, text: statuses.append(text))
    progress = _Progress(operation, 1, ["Install", "Check", "Install"])
    for task in ("Gather facts", "Install", "Check", "Install"):
        progress.show(Event("train/0", task, "started"))
        progress.show(Event("train/0", task, "ok"))
    numbered = ["task 1 of 3: Install", "task 2 of 3: Check", "task 3 of 3: Install"]
    assert statuses == ["Gather facts", *numbered]


def test_what_pulumi_prints_between_its_events_gets_through(tmp_path):
    printed = "\n".join([json.dumps(said("debug", "rpc")), "A notice.", json.dumps(END[0]), "{cut"])
    pulumi, stream = Pulumi(sys.executable, tmp_path, {}), io.StringIO()
    run = run_engine(pulumi, ["-c", f"print({printed!r}, end='')"], View(Screen(stream), "dev"))
    assert (run.events, stream.getvalue()) == (END[:1], "A notice.\n")
