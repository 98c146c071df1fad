"""Components beside each other in one program, on the mocks that users get."""

import asyncio
import contextvars

import pulumi
import pulumi_gcp as gcp
import pytest
from pulumi.runtime.stack import wait_for_rpcs
from tpustack.components import (
    Environment,
    FirewallRule,
    Mocks,
    Network,
    ProxyVm,
    Storage,
    TpuVm,
    limit_spending,
)

from tests.components.model_engine import ModelEngine
from tpustack.base.errors import BadInput
from tpustack.engine.state import ENVIRONMENT, SLICE

ZONE, OFFICE = "europe-west4-a", ["203.0.113.7/32"]
TPU = {"type": "v6e-8", "zone": ZONE, "capacity": "spot"}
STACK = {
    "project": "my-project",
    "network": {"rules": {"board": {"allow_from": OFFICE, "ports": 6006, "to": "train"}}},
    "tpus": {"train": TPU},
    "proxies": {"web": {"allow_from": OFFICE, "routes": {"listen": 80, "to": "train:80"}}},
}


class Plainest(pulumi.runtime.Mocks):
    """As Pulumi's guide to unit tests has them."""

    def __init__(self):
        self.resources = []

    def new_resource(self, args):
        self.resources.append(args)
        return f"{args.name}_id", args.inputs

    def call(self, args):
        return {}


def run(program, mocks=None, config=None):
    """Returns each resource's inputs by kind, and under "result" what the program returned."""
    mocks, declared = mocks or Mocks(), {}

    async def main():
        pulumi.runtime.set_mocks(mocks, "project", "dev")
        pulumi.runtime.settings.set_root_resource(None)
        pulumi.runtime.set_mocks(mocks, "project", "dev")
        pulumi.runtime.set_all_config(config or {})
        try:
            declared["result"] = await pulumi.Output.from_input(program()).future()
            await wait_for_rpcs()
        finally:
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.gather(*others, return_exceptions=True)
            pulumi.runtime.settings.SETTINGS.rpc_manager.clear()
            pulumi.runtime.settings.SETTINGS.outputs.clear()

    contextvars.Context().run(asyncio.run, main())
    for each in mocks.resources:
        declared.setdefault(each.typ.rpartition(":")[2], []).append(each.inputs)
    return declared


def projects_in(declared):
    listed = (each for kind in declared.keys() - {"result"} for each in declared[kind])
    return {each["project"] for each in listed if "project" in each}


def test_two_environments_with_the_same_keys_share_no_name():
    mocks = Mocks()
    declared = run(lambda: [Environment(name, STACK).urn for name in "ab"], mocks)
    assert {tpu["key"]: tpu["name"] for tpu in declared["Slice"]} == {
        "train": "dev-train",
        "b-train": "dev-b-train",
    }
    urns = [(each.typ, each.name) for each in mocks.resources]
    named = [(each.typ, each.inputs["name"]) for each in mocks.resources if "name" in each.inputs]
    assert (len(set(urns)), len(set(named))) == (len(urns), len(named))
    opened = {r["targetTags"][0] for r in declared["Firewall"] if "rule-board" in r["name"]}
    assert opened == {tpu["tags"][0] for tpu in declared["Slice"]}


def declaring(names, opts=None, **tpu):
    stack = {"project": "my-project", "tpus": {"train": TPU | tpu}}
    return lambda: [Environment(name, stack, opts) for name in names]


@pytest.mark.parametrize("history", ["a ba ab b ab ba a", "a ab ba b ba", "ab cba bc ac"])
def test_a_tpu_stays_with_its_environment_whichever_others_come_and_go(history):
    engine, before = ModelEngine(), {}
    for names in history.split():
        assert engine.run(declaring(names)).refusal is None
        now = {tpu["network"].split("-")[1]: tpu["ownerId"] for tpu in engine.outputs(SLICE)}
        assert now.keys() == {*names}
        assert all(now[name] == before[name] for name in now.keys() & before.keys()), names
        before = now


@pytest.mark.parametrize(
    "keeping",
    [
        {"name": "dev-train"},
        {"opts": pulumi.ResourceOptions(aliases=[pulumi.Alias(name="a")])},
        {"opts": pulumi.ResourceOptions(aliases=[f"urn:pulumi:dev::model::{ENVIRONMENT}::a"])},
    ],
)
def test_a_renamed_environment_does_not_lose_its_tpu(keeping):
    engine = ModelEngine()
    engine.run(declaring("a"))
    [before] = engine.outputs(SLICE)
    assert "add `name: dev-train`" in engine.run(declaring("c"), preview=True).refusal
    assert engine.run(declaring("c", **keeping)).refusal is None
    assert [tpu["ownerId"] for tpu in engine.outputs(SLICE)] == [before["ownerId"]]


def test_no_tpu_changes_hands_while_the_state_cannot_be_read():
    engine = ModelEngine()
    engine.run(declaring("ab"))
    before, engine.is_readable = {tpu["key"]: tpu for tpu in engine.outputs(SLICE)}, False
    assert engine.run(declaring("ba")).refusal
    assert {tpu["key"]: tpu for tpu in engine.outputs(SLICE)} == before


def everything(opts=None):
    network = Network("n", opts=opts, zones=[ZONE])
    Storage("s", opts=opts, buckets={"b": {"region": "europe-west4"}})
    FirewallRule("r", opts=opts, network="default", allow_from=OFFICE, ports=80)
    TpuVm("own", TPU, opts)
    tpu = TpuVm("a", TPU, opts, network=network, playbooks=["jax"])
    Environment("e", {key: STACK[key] for key in STACK.keys() - {"project"}}, opts)
    return ProxyVm("p", opts=opts, network=network, tpus={"a": tpu}).address


def test_the_project_comes_from_the_config_or_else_is_asked_for():
    assert projects_in(run(everything, config={"gcp:project": "configured"})) == {"configured"}
    with pytest.raises(BadInput, match="n: Give a `project`, or set `gcp:project`"):
        run(everything)


@pytest.mark.parametrize("how", ["provider", "providers", "parent"])
def test_an_explicit_provider_wins_and_serves_every_child(how):
    def program():
        provider = gcp.Provider("other", project="providers-own")
        opts = pulumi.ResourceOptions(providers=[provider])
        if how != "providers":
            parent = pulumi.ComponentResource("my:index:Platform", "p", None, opts)
            opts = pulumi.ResourceOptions(**{how: provider if how == "provider" else parent})
        return everything(opts)

    mocks = Mocks()
    assert projects_in(run(program, mocks, {"gcp:project": "configured"})) == {"providers-own"}
    assert all("::other::" in each.provider for each in mocks.resources if each.typ[:4] == "gcp:")


@pytest.mark.parametrize("given", [str, pulumi.Output.from_input])
@pytest.mark.parametrize(
    "declare",
    [
        lambda **place: TpuVm("t", TPU, **place).name,
        lambda **place: FirewallRule("r", allow_from=OFFICE, ports=80, **place).name,
    ],
)
def test_a_project_that_contradicts_the_networks_is_refused(declare, given):
    def program(project):
        return declare(network=Network("n", project="one", zones=[ZONE]), project=given(project))

    assert projects_in(run(lambda: program("one"))) == {"one"}
    with pytest.raises(BadInput, match="`project` is two, but its network is one's"):
        run(lambda: program("two"))


def test_children_and_ids_are_at_hand():
    def program():
        made = Environment("e", STACK | {"buckets": {"runs": {"region": "europe-west4"}}})
        network, tpu = made.network, made.tpus["train"]
        subnet = network.subnetworks["europe-west4"]
        bucket, proxy = made.storage.bucket_resources["runs"], made.proxies["web"].instance
        ours = [network.vpc.name, subnet.name, tpu.account.email, bucket.name, proxy.name]
        return [network.id, network.subnet_ids, *ours]

    declared = run(program)
    network_id, subnet_ids, network, subnet, email, bucket, proxy = declared["result"]
    assert network_id == f"projects/my-project/global/networks/{network}"
    assert subnet_ids == {
        "europe-west4": f"projects/my-project/regions/europe-west4/subnetworks/{subnet}"
    }
    assert email == declared["Slice"][0]["serviceAccount"]
    assert (bucket, proxy) == (declared["Bucket"][0]["name"], declared["Instance"][0]["name"])


def test_a_coroutine_is_an_input_too():
    async def looked_up():
        return "v6e-4"

    declared = run(lambda: TpuVm("a", TPU | {"type": looked_up()}, project="p").name)
    assert declared["Slice"][0]["type"] == "v6e-4"


def test_a_budget_and_a_grant_cover_all_tpus_of_the_program():
    def program(**limits):
        limit_spending(**limits)
        TpuVm("a", TPU, project="p")
        return Environment("e", STACK).urn

    def grant(chips):
        line = {"generation": "v6e", "capacity": "spot", "zone": ZONE, "chips": chips}
        return {"until": "2099-01-31", "tpus": [line]}

    prices = {"tpu/v6e/spot/europe-west4": 1}
    run(lambda: program(budget={"per_hour": 16}, prices=prices))
    with pytest.raises(BadInput, match=r"\$16.00 an hour, over \$15.00"):
        run(lambda: program(budget={"per_hour": 15}, prices=prices))
    declared = run(lambda: program(grant=grant(16)))
    assert {tpu["grantEnd"][:7] for tpu in declared["Slice"]} == {"2099-02"}
    with pytest.raises(BadInput, match="beside 8 for other TPUs"):
        run(lambda: program(grant=grant(15)))
    with pytest.raises(BadInput, match="before any TPU"):
        run(lambda: [TpuVm("a", TPU, project="p"), limit_spending(budget={"per_hour": 1})])


def test_the_plainest_mocks_will_do_and_no_lock_is_written(tmp_path):
    file = tmp_path / "dev.yaml"
    tpu = TPU | {"playbooks": ["jax"], "mounts": {"/runs": {"bucket": "runs"}}}
    buckets = {"runs": {"region": "europe-west4"}}
    file.write_text(str({"project": "my-project", "tpus": {"train": tpu}, "buckets": buckets}))
    declared = run(lambda: Environment("e", file).urn, Plainest())
    assert declared["Slice"][0]["type"] == "v6e-8"
    assert list(tmp_path.iterdir()) == [file]
