import ast
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.sandbox.google.support import CONTEXT, TOKENS
from tests.support.google_rest import PROJECT, REGION
from tpustack.base.errors import BadInput, TpustackError
from tpustack.provider.resource import Context, Diff
from tpustack.provider.wire import UNKNOWN, Secret
from tpustack.sandbox.google.gcp_plugin.package import GcpPackage
from tpustack.sandbox.google.gcp_plugin.resource_types import TYPES
from tpustack.sandbox.google.shapes import camel_case

PREVIEW = Context(urn=CONTEXT.urn, preview=True)
SSH = {
    "name": "ssh",
    "network": "default",
    "sourceRanges": ["203.0.113.0/24"],
    "allows": [{"protocol": "tcp", "ports": [22]}],
}


def test_every_type_is_made_stays_unchanged_and_goes(make, fake):
    before = fake.dump()
    network = make("Network", name="vpc", autoCreateSubnetworks=False)
    subnet = make("Subnetwork", name="sub", network=network.id, ipCidrRange="10.0.0.0/20")
    router = make("Router", name="router", network="vpc")
    nat = make(
        "RouterNat",
        name="nat",
        router="router",
        natIpAllocateOption="AUTO_ONLY",
        sourceSubnetworkIpRangesToNat="LIST_OF_SUBNETWORKS",
        subnetworks=[{"name": "sub", "sourceIpRangesToNats": ["ALL_IP_RANGES"]}],
    )
    rule = make("Firewall", **SSH | {"network": network.state["selfLink"]})
    account = make("Account", accountId="worker", displayName="Worker")
    member = make("IAMMember", role="roles/logging.logWriter", member=account.state["member"])
    service = make("Service", service="storage.googleapis.com")
    identity = make("ServiceIdentity", service="tpu.googleapis.com")
    everything = [network, subnet, router, nat, rule, account, member, service, identity]
    email = f"worker@{PROJECT}.iam.gserviceaccount.com"
    assert [each.id for each in everything] == [
        f"projects/{PROJECT}/global/networks/vpc",
        f"projects/{PROJECT}/regions/{REGION}/subnetworks/sub",
        f"projects/{PROJECT}/regions/{REGION}/routers/router",
        f"{PROJECT}/{REGION}/router/nat",
        f"projects/{PROJECT}/global/firewalls/ssh",
        f"projects/{PROJECT}/serviceAccounts/{email}",
        f"{PROJECT}/roles/logging.logWriter/serviceAccount:{email}",
        f"{PROJECT}/storage.googleapis.com",
        f"projects/{PROJECT}/services/tpu.googleapis.com",
    ]
    network.update(mtu=8896, routingMode="GLOBAL")
    subnet.update(ipCidrRange="10.0.0.0/16", privateIpGoogleAccess=True)
    nat.update(logConfig={"enable": True, "filter": "ALL"})
    nat.update(logConfig=None)
    rule.update(targetTags=["web"])
    rule.update(targetTags=None)
    account.update(displayName=None, description="Runs workers")
    for each in everything:
        assert each.read() == each.state
        assert each.diff() == Diff([], [])
    for each in reversed(everything):
        each.delete()
    assert fake.dump() == before
    assert [each for each in everything if each.read()] == [service, identity]


def test_a_refresh_sees_drift_and_a_vanished_resource_still_deletes(make, rest):
    rule = make("Firewall", **SSH)
    rest.ok("PATCH", f"/compute/v1/{rule.id}", {"sourceRanges": []})
    rule.state = rule.read()
    assert rule.diff().changed == ["sourceRanges"]
    assert rule.diff(sourceRanges=[]).changed == []
    rest.ok("DELETE", f"/compute/v1/{rule.id}")
    assert rule.read() is None
    rule.delete()


def test_a_role_does_not_pass_to_a_new_account_of_the_same_name(make):
    account = make("Account", accountId="worker")
    member = make("IAMMember", role="roles/viewer", member=account.state["member"])
    account.delete()
    make("Account", accountId="worker")
    assert member.read() is None


def test_what_replaces_and_in_which_order(make):
    subnet = make("Subnetwork", name="sub", network="default", ipCidrRange="10.0.0.0/20")
    assert subnet.diff(ipCidrRange="10.0.0.0/24") == Diff(["ipCidrRange"], ["ipCidrRange"], True)
    assert subnet.diff(name="other") == Diff(["name"], ["name"], False)
    assert subnet.diff(network=UNKNOWN).replaces == ["network"]


def test_a_disks_throughput_has_googles_default_and_limits_and_changes_in_place(make):
    disk = make("Disk", name="data", zone=f"{REGION}-a", type="hyperdisk-ml", size=1000)
    assert disk.state["provisionedThroughput"] == 24_000
    disk.update(provisionedThroughput=400)
    assert (disk.read()["provisionedThroughput"], disk.diff()) == (400, Diff([], []))
    for outside in (399, 1_600_001):
        with pytest.raises(TpustackError, match="from 400 to 1600000"):
            disk.update(provisionedThroughput=outside)
    with pytest.raises(TpustackError, match="cannot be specified with pd-standard"):
        make("Disk", name="plain", zone=f"{REGION}-a", provisionedThroughput=400)


def test_a_made_up_name_is_kept(resource):
    first = resource("Network").check({}, CONTEXT)
    assert re.fullmatch("thing-[0-9a-f]{7}", first["name"])
    assert resource("Network").check({}, Context(urn=CONTEXT.urn, old_inputs=first)) == first


def test_a_preview_calls_nothing_and_secrets_stay_secret(resource, make, fake):
    rule = resource("Firewall")
    inputs = rule.check(SSH | {"network": UNKNOWN, "sourceRanges": [UNKNOWN]}, CONTEXT)
    state = rule.create(inputs, PREVIEW).state
    assert (state["name"], state["selfLink"], fake.requests()) == ("ssh", UNKNOWN, [])
    made = make("Firewall", **SSH | {"sourceRanges": [Secret("203.0.113.7/32")]})
    assert made.read()["sourceRanges"] == Secret(["203.0.113.7/32"])
    assert made.diff().changed == []


def test_deletion_policies_and_disable_on_destroy(make):
    rule = make("Firewall", **SSH, deletionPolicy="PREVENT")
    with pytest.raises(TpustackError, match="cannot destroy"):
        rule.delete()
    rule.update(deletionPolicy="ABANDON")
    rule.delete()
    assert rule.read()
    service = make("Service", service="compute.googleapis.com", disableOnDestroy=True)
    service.delete()
    with pytest.raises(TpustackError, match="403: Compute Engine API has not been used"):
        rule.read()


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (SSH | {"sourceRange": []}, "input 'sourceRange'. Did you mean 'sourceRanges'"),
        (SSH | {"allows": [{"port": "22"}]}, r"input 'allows\[0\].port'"),
        (SSH | {"priority": "high"}, "must be a whole number"),
        (SSH | {"deletionPolicy": "KEEP"}, "must be one of"),
        ({"sourceTags": []}, "Missing required property 'network'"),
        ({"network": "default"}, "must be defined"),
    ],
)
def test_bad_inputs_are_refused(inputs, words):
    with pytest.raises(BadInput, match=words):
        GcpPackage().resource(TOKENS["Firewall"]).check(inputs, CONTEXT)


def test_other_types_are_refused():
    with pytest.raises(TpustackError, match="cannot rehearse 'gcp:tpu/v2Vm:V2Vm'"):
        GcpPackage().resource("gcp:tpu/v2Vm:V2Vm")


def test_the_plugin_loads_neither_pulumi_gcp_nor_the_model():
    code = "import sys, tpustack.sandbox.google.gcp_plugin.__main__; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "grpc" in loaded
    assert not loaded & {"pulumi_gcp", "tpustack.sandbox.google.world", "tpustack.provider.watched"}


def sdk_arguments(source, class_name):
    """The camel-case arguments of an Args class of the SDK, with their annotations."""
    signature = re.search(rf"^class {class_name}:\n(.*?\):)\n", source, re.M | re.S)[1]
    function = ast.parse(f"{signature.strip()} ...").body[0]
    return {camel_case(arg.arg): ast.unparse(arg.annotation) for arg in function.args.kwonlyargs}


def check_shape(shape, annotation, folder):
    if shape is dict:
        assert "Mapping" in annotation
        return
    assert isinstance(shape, list) == ("Sequence" in annotation)
    item = shape[0] if isinstance(shape, list) else shape
    if isinstance(item, dict):
        class_name = re.search(r"'(\w+Args)'", annotation)[1]
        nested = sdk_arguments((folder / "_inputs.py").read_text("utf-8"), class_name)
        for name, inner in item.items():
            check_shape(inner, nested[name], folder)
    else:
        assert re.search(rf"\b{item.__name__}\b", annotation)


@pytest.mark.parametrize("token", TYPES)
def test_names_and_types_are_those_of_the_real_sdk(token):
    kind, class_name = TYPES[token], token.rpartition(":")[2]
    folder = Path(find_spec("pulumi_gcp").origin).parent / re.split("[:/]", token)[1]
    module = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", class_name).lower()
    source = (folder / f"{module}.py").read_text("utf-8")
    assert f"'{token}'" in source
    arguments = sdk_arguments(source, f"{class_name}Args")
    for name, field in kind.inputs.items():
        check_shape(field.shape, arguments[name], folder)
    required = re.findall(r"Missing required property '(\w+)'", source)
    assert all(kind.inputs[camel_case(name)].required for name in required)
    outputs = re.findall(r'__dict__\["(\w+)"\] = None', source)
    assert set(kind.outputs) <= set(map(camel_case, outputs))
