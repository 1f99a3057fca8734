import pickle

import pytest

from experiments.errors import InputError
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from tests.pinning.machines import EIGHT_L3, HYBRID, TWO_SOCKETS, machine

MAC = machine(can_pin=False)


def plan(topology, pinning="auto", **settings):
    return make_plan(topology, PinningSettings.parse({"pinning": pinning, **settings}))


@pytest.mark.parametrize(
    ("topology", "policy", "settings", "cpus"),
    [
        (HYBRID, "compact", {"threads": 8}, [[0, 2, 4, 6, 8, 10, 12, 13]]),
        (HYBRID, "performance", {"threads": 8}, [[0, 2, 4, 6, 8, 10, 1, 3]]),
        (HYBRID, "performance", {"workers": 2}, [[0, 2, 4], [6, 8, 10]]),
        (HYBRID, "partition", {"workers": 2, "threads": 4}, [[0, 2, 4, 12], [6, 8, 10, 16]]),
        (TWO_SOCKETS, "compact", {"threads": 18}, [list(range(18))]),
        (TWO_SOCKETS, "compact", {"threads": 2, "workers": 2}, [[0, 1], [2, 3]]),
        (TWO_SOCKETS, "spread", {"threads": 2, "workers": 2}, [[0, 8], [1, 9]]),
        (TWO_SOCKETS, "partition", {"threads": 2, "workers": 2}, [[0, 1], [8, 9]]),
        (TWO_SOCKETS, "partition", {"threads": 2, "workers": 3}, [[0, 1], [4, 5], [8, 9]]),
        (TWO_SOCKETS, "partition", {"threads": 9, "workers": 2}, [[*range(8), 16], [*range(8, 16), 24]]),
        (EIGHT_L3, "spread", {"threads": 9}, [[*range(0, 64, 8), 1]]),
        (EIGHT_L3, "partition", {"workers": 4}, [list(range(n, n + 16)) for n in range(0, 64, 16)]),
        (machine(packages=2, clusters=2, cores=2), "spread", {"threads": 4}, [[0, 4, 2, 6]]),
        (machine(cores=2, smt=2, adjacent=True), "partition", {"workers": 3}, [[0], [2], [1]]),
        (machine(cores=8, allowed=[3, 5, 6]), "compact", {"pin_offset": 1}, [[5, 6]]),
        (machine(cores=8), "partition", {"pin_offset": 4, "workers": 2}, [[4, 5], [6, 7]]),
        (TWO_SOCKETS, "compact", {"pin_offset": 6, "threads": 4}, [[6, 7, 8, 9]]),
        (machine(), "manual", {"cpus": [3, 1]}, [[3, 1]]),
        (machine(), "manual", {"cpus": "0-3", "workers": 2}, [[0, 1], [2, 3]]),
        (machine(), "manual", {"cpus": 2, "workers": 3}, [[2], [2], [2]]),
        (machine(), "manual", {"cpus": [0, 1], "workers": 2, "threads": 2}, [[0, 1], [0, 1]]),
    ],
)
def test_policies(topology, policy, settings, cpus):
    placements = plan(topology, policy, **settings).placements
    assert [[cpu for (cpu,) in placement.thread_cpus] for placement in placements] == cpus


def test_none_gives_every_thread_the_allowed_set():
    placements = plan(machine(allowed=[1, 3]), "none", workers=2, threads=3).placements
    assert [placement.thread_cpus for placement in placements] == [((1, 3),) * 3] * 2


@pytest.mark.parametrize(
    ("topology", "settings", "policy", "reason"),
    [
        (MAC, {"workers": 2}, "none", "cannot pin"),
        (machine(), {"pin_offset": 1}, "compact", "pin_offset"),
        (machine(), {"pin_offset": 1, "workers": 2}, "partition", "pin_offset"),
        (machine(detected=False), {"workers": 2}, "none", "unknown"),
        (machine(clusters=4, quota_cpus=2), {}, "none", "quota"),
        (machine(), {"workers": 2, "threads": 3}, "none", "more threads"),
        (machine(), {"workers": 2}, "partition", "several workers"),
        (machine(clusters=3), {"workers": 2, "threads": 6}, "compact", "do not fit"),
        (HYBRID, {}, "performance", "efficiency"),
        (HYBRID, {"threads": 10}, "none", "one cluster"),
        (TWO_SOCKETS, {}, "compact", "L3"),
        (machine(), {}, "none", "one cluster"),
    ],
)
def test_auto_records_its_choice_and_its_reason(topology, settings, policy, reason):
    made = plan(topology, **settings)
    assert made.policy == policy
    assert reason in made.notes[-1]
    assert made.placements == plan(topology, policy, **settings).placements


@pytest.mark.parametrize(
    ("topology", "policy", "workers", "threads"),
    [
        (TWO_SOCKETS, "none", 1, 16),
        (TWO_SOCKETS, "none", 3, 5),
        (HYBRID, "none", 1, 6),
        (machine(smt=2, allowed=[0, 1, 4]), "compact", 1, 2),
        (machine(cores=64, quota_cpus=4.5), "none", 2, 2),
        (machine(quota_cpus=0.5), "none", 1, 1),
        (EIGHT_L3, "partition", 3, 16),
    ],
)
def test_default_threads(topology, policy, workers, threads):
    assert plan(topology, policy, workers=workers).threads == threads


@pytest.mark.parametrize(
    ("topology", "policy", "settings", "warning"),
    [
        (machine(), "manual", {"cpus": [1], "workers": 2}, "overlap: more than one is pinned to CPU 1."),
        (machine(), "partition", {"workers": 5}, "overlap: more than one is pinned to CPU 0."),
        (machine(), "compact", {"threads": 6}, "more than one thread on CPU 0-1."),
        (machine(), "none", {"threads": 3, "workers": 2}, "6 threads share CPU 0-3."),
        (machine(quota_cpus=1.5), "compact", {"threads": 2}, "quota is 1.5"),
        (machine(smt=2), "manual", {"cpus": [0, 4], "workers": 2}, "siblings on CPU 0,4."),
        (machine(), "manual", {"cpus": "0-2", "threads": 1}, "CPU 1-2 stays unused"),
    ],
)
def test_unwise_plans_are_made_with_a_warning(topology, policy, settings, warning):
    (only,) = plan(topology, policy, **settings).warnings
    assert warning in only


@pytest.mark.parametrize(
    ("topology", "policy", "settings", "cause"),
    [
        (MAC, "compact", {}, "cannot pin"),
        (MAC, "manual", {"cpus": [0]}, "cannot pin"),
        (MAC, "auto", {"pin_offset": 1}, "cannot pin"),
        (machine(allowed=[0, 1]), "manual", {"cpus": [1, 3]}, "3 is outside the allowed set; .* 0-1"),
        (machine(offline=(4,)), "manual", {"cpus": [4]}, "4 is offline"),
        (machine(), "compact", {"pin_offset": 4}, "leaves no CPU"),
        (machine(efficient=2, allowed=[4, 5]), "performance", {}, "only efficiency cores"),
        (machine(), "manual", {"cpus": []}, "needs cpus"),
        (machine(), "compact", {"cpus": [0]}, "needs pinning: manual"),
        (machine(), "none", {"pin_offset": 1}, "pin_offset needs"),
        (machine(), "manual", {"cpus": "3-1"}, "backwards"),
        (machine(), "manual", {"cpus": "0-999999999"}, "beyond 8192"),
        (machine(), "manual", {"cpus": "0xff"}, "not a CPU number"),
        (machine(), "manual", {"cpus": [-1]}, "greater than or equal to 0"),
        (machine(), "manual", {"cpus": [True]}, "valid integer"),
        (machine(), "auto", {"threads": 513}, "less than or equal to 512"),
    ],
)
def test_refusals(topology, policy, settings, cause):
    with pytest.raises(InputError, match=cause):
        plan(topology, policy, **settings)


def test_a_plan_can_be_sent_to_a_worker():
    made = plan(HYBRID, workers=2, waiting="sleep")
    assert pickle.loads(pickle.dumps(made)) == made
    assert made.placements[0].waiting == "sleep"
