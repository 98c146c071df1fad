import pytest

from tpustack.base.errors import BadInput
from tpustack.spec import load_environment
from tpustack.spec.cost import estimate

GRANT = """
grant:
  until: 2099-01-31
  tpus:
    - {generation: v4, capacity: on-demand, zone: us-central2-b, chips: 32}
    - {generation: V5litepod, capacity: spot, zone: us-central1-a, chips: 64}
"""


@pytest.fixture
def load(tmp_path):
    def load(rest, *tpus):
        listed = "".join(f"  t{index}: {{{tpu}}}\n" for index, tpu in enumerate(tpus))
        (tmp_path / "dev.yaml").write_text(f"project: my-project\n{rest}\ntpus:\n{listed}")
        return load_environment(tmp_path / "dev.yaml")

    return load


def codes(load, *arguments):
    try:
        return [f"warning {problem.code}" for problem in load(*arguments).problems]
    except BadInput as error:
        return [problem.code for problem in error.problems if problem.level == "error"]


def test_everything_hourly_is_counted(load):
    rest = """
prices: {tpu/v4/spot: 1, vm/e2-small: 0.5, address: 0.25, nat: 0.125, disk/pd-standard: 7.3}
proxies: {web: {}}
disks: {data: {zone: us-central2-b, size_gb: 100, type: pd-standard}}
"""
    tpus = [
        "type: v4-16, slices: 2, zone: us-central2-b, capacity: spot",
        "type: v4-8, zone: us-central2-b, capacity: spot, enabled: false",
        "type: v4-8, zone: us-central2-b, capacity: spot, expires: 2020-01-01T00:00Z",
    ]
    chips, nat, proxy, disk = 16, 4 * 0.125 + 0.25, 0.5 + 0.25 + 0.1, 1
    assert estimate(load(rest, *tpus).spec).per_hour == chips + nat + proxy + disk


def test_a_tpu_costs_what_its_dearest_zone_does(load):
    tpu = "type: v6e-8, zones: [us-east5-a, europe-west4-a], capacity: preemptible"
    cost = estimate(load("access: {via: external, public: true}", tpu).spec)
    assert [item.per_hour for item in cost.items] == [8 * 1.78, 0.005]


def test_an_unknown_price_is_not_zero(load):
    cost = estimate(load("", "type: v6e-8, zones: [us-east5-a, us-east1-d], capacity: spot").spec)
    assert cost.to_json()["items"][0]["per_hour"] is None
    assert "plus unknown" in cost.lines()[0]
    assert "set tpu/v6e/spot under `prices`" in cost.lines()[1]


def test_a_grant_leaves_only_the_rest_to_pay(load):
    cost = estimate(load(GRANT, "type: v4-64, zone: us-central2-b, capacity: on-demand").spec)
    assert [item.granted for item in cost.items] == [True, False, False]
    assert cost.per_hour == round(8 * 0.0014 + 0.005, 4)


@pytest.mark.parametrize(
    ("budget", "capacity", "expected"),
    [
        (9, "on-demand", ["over-budget"]),
        (10, "on-demand", []),
        (9, "spot", ["unknown-cost"]),
        (10, "spot", []),
    ],
)
def test_budget(load, budget, capacity, expected):
    tpu = f"type: v5e-8, zone: us-west4-a, capacity: {capacity}"
    assert codes(load, f"budget: {{per_hour: {budget}}}", tpu) == expected


@pytest.mark.parametrize(
    "tpus",
    [
        ["type: v4-128, zone: us-central2-b, capacity: on-demand"],
        ["type: v4-64, slices: 2, zone: us-central2-b, capacity: on-demand"],
        ["type: v4-8, zone: us-central2-b, capacity: spot"],
        ["type: v5p-8, zone: us-central1-a, capacity: spot"],
        ["type: v5e-8, zones: [us-central1-a, us-west4-a], capacity: spot"],
        [f"type: v5e-{size}, zone: us-central1-a, capacity: spot" for size in (64, 1)],
    ],
    ids=["too large", "slices", "capacity", "generation", "fallback zone", "together"],
)
def test_anything_outside_the_grant_is_refused(load, tpus):
    assert codes(load, GRANT, *tpus) == ["outside-grant"]


def test_after_the_grant_only_releasing_goes_on(load):
    ended, tpu = GRANT.replace("2099", "2020"), "type: v5e-8, zone: us-central1-a, capacity: spot"
    assert codes(load, ended, tpu) == ["grant-ended"]
    assert codes(load, ended, f"{tpu}, enabled: false") == []


@pytest.mark.parametrize(("size", "expected"), [(32, []), (64, ["warning address-quota"])])
def test_the_usual_address_quota(load, size, expected):
    tpu = f"type: v6e-{size}, zone: us-east1-d, capacity: spot"
    assert codes(load, "access: {via: external, public: true}", tpu) == expected


@pytest.mark.parametrize(
    ("watcher", "expected"), [("true", ["warning address-quota"]), ("{zone: us-east5-a}", [])]
)
def test_the_watchers_address_counts_in_its_own_region(load, watcher, expected):
    keys = f"access: {{via: external, public: true}}\nwatcher: {watcher}"
    assert codes(load, keys, "type: v6e-32, zone: us-east1-d, capacity: spot") == expected


@pytest.mark.parametrize(
    ("tpu", "per_hour"),
    [
        ("type: v6e-8, zone: us-east5-a", 8 * 2.70),
        ("type: v6e-8, zone: europe-west4-a", 8 * 2.97),
        ("type: v6e-8, zone: asia-northeast1-b", 8 * 3.24),
        ("type: v5e-8, zone: europe-west4-b", 8 * 1.56),
        ("type: v3-8, zone: europe-west4-a", 4 * 2.20),
        ("type: v3-32, zone: europe-west4-a", 16 * 2.00),
    ],
)
def test_list_prices_are_those_of_the_region(load, tpu, per_hour):
    [item, *_] = estimate(load("", f"{tpu}, capacity: on-demand").spec).items
    assert item.per_hour == pytest.approx(per_hour)


@pytest.mark.parametrize(
    ("disk", "size", "per_month"),
    [
        ("size_gb: 1000, type: hyperdisk-ml", 8, 128),
        ("size_gb: 1000, type: hyperdisk-ml, throughput: 24000", 8, 2960),
        ("size_gb: 1000, type: hyperdisk-ml", 256, 80 + 64 * 20 * 0.12),
        ("size_gb: 10000, type: hyperdisk-ml", 8, 800 + 1200 * 0.12),
        ("size_gb: 500, type: hyperdisk-balanced", 0, 40 + 15 + 30),
    ],
)
def test_a_hyperdisk_costs_its_size_and_its_speed(load, disk, size, per_month):
    mounts = ", mounts: {/d: {disk: d, mode: ro}}" if size else ""
    tpu = f"type: v6e-{size or 8}, zone: us-east1-d, capacity: spot, enabled: false{mounts}"
    cost = estimate(load(f"disks: {{d: {{zone: us-east1-d, {disk}}}}}", tpu).spec)
    assert not cost.unknown
    assert cost.per_hour * 730 == pytest.approx(per_month, abs=0.2)


@pytest.mark.parametrize(
    ("line", "sizes", "expected"),
    [
        ("v3, devices: 5", [8] * 5, []),
        ("v3, devices: 5", [8] * 6, ["outside-grant"]),
        ("v3, devices: 5", [32], ["outside-grant"]),
        ("v3, chips: 20", [32, 8], []),
        ("v4, devices: 5", [8], ["conflict"]),
        ("v3, devices: 5, chips: 20", [8], ["conflict"]),
    ],
)
def test_granted_devices_make_no_pod(load, line, sizes, expected):
    place = "zone: europe-west4-a, capacity: on-demand"
    grant = f"grant: {{until: 2099-01-31, tpus: {{generation: {line}, {place}}}}}"
    assert codes(load, grant, *(f"type: v3-{size}, {place}" for size in sizes)) == expected
