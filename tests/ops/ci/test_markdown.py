"""The comment, as a CommonMark parser with GitHub's extensions reads it."""

import pytest
from markdown_it import MarkdownIt

from tpustack.engine.live import EngineRun
from tpustack.engine.outcome import Outcome
from tpustack.engine.plan import JobChange, Plan, ResourceChange, plan_of
from tpustack.engine.state import JOB, State
from tpustack.ops.ci.markdown import render, render_refusal
from tpustack.spec.environment import EnvironmentSpec


def plan_saying(text, count=1):
    texts = [f"{text}{number or ''}" for number in range(count)]
    outcome = Outcome(text, 1, errors=texts, cost={"per_hour": 1, "unknown": texts})
    changes = [ResourceChange("replace", "TPU", each, [each], each) for each in texts]
    tasks = {each: [each] for each in texts}
    jobs = [JobChange("create", each, each, [each]) for each in texts]
    return Plan(outcome, changes, tasks, dict.fromkeys(texts, text), texts, {"per_hour": 2}, jobs)


def outside_code(markdown):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    return [(t.type, "" if t.type in ("code_inline", "fence") else t.content) for t in leaves]


@pytest.mark.parametrize(
    "text",
    [
        "@everyone #12 :tada: $x$ https://example.com",
        "<img src=x> <!-- [a](b) ![c](d) **e** ~~f~~ &amp; |",
        "` <b> `` a ``` \\",
        "a\n```\n# heading\r\n\n- item\n~~~\n````",
        "`" * 5000,
        "\u202e\x1b[31m\x00\ud800",
        " ",
    ],
    ids=range(7),
)
def test_text_stays_text(text):
    assert outside_code(render(plan_saying(text))) == outside_code(render(plan_saying("plain")))
    assert outside_code(render_refusal(text, text)) == outside_code(render_refusal("a", "b"))
    assert not set(render(plan_saying(text))) & set("\u202e\x1b\x00\ud800")


@pytest.mark.parametrize(
    ("text", "count"), [("word", 3000), ("é`" * 1500, 20)], ids=["many", "long"]
)
def test_a_huge_plan_fits_and_keeps_every_section_with_losses_on_top(text, count):
    comment = render(plan_saying(text, count))
    assert len(comment.encode()) < 65_000
    headings = [line[4:] for line in comment.splitlines() if line.startswith("### ")]
    assert headings == ["Loss", "Errors", "Cloud", "Software", "Jobs", "Cost", "Warnings"]
    assert "more**, which the run's log shows" in comment
    assert ("code_inline", "") in outside_code(comment)[-20:]


def test_a_job_that_a_change_adds_is_listed():
    urn, said = f"urn:pulumi:dev::lab::{JOB}::dev-train/fit", "Job 'fit' would be started."
    step = {"urn": urn, "type": JOB, "op": "create", "new": {"custom": True}}
    note = {"urn": urn, "severity": "info", "message": said}
    run = EngineRun(
        True, False, "", [{"resourcePreEvent": {"metadata": step}}, {"diagnosticEvent": note}]
    )
    tpu = {"type": "v6e-4", "zone": "us-east1-d", "capacity": "spot"}
    spec = EnvironmentSpec.model_validate({"project": "my-project", "tpus": {"train": tpu}})
    comment = render(plan_of(Outcome("dev"), run, State({}), spec))
    assert f"### Jobs\n\n- Add `fit` on `train`: `{said}`" in comment


def test_workers_that_change_alike_share_a_line():
    tasks = {"a/0": ["x", "y"], "a/1": ["x", "y"], "a/2": ["y"]}
    comment = render(Plan(Outcome("dev", cost={"per_hour": 2.5}), [], tasks, {}, [], None))
    assert "- `a/0-1`: `x; y`\n- `a/2`: `y`" in comment
    assert "$2.50 an hour. The last `up` recorded no estimate" in comment
