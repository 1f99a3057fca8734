"""Placement as the kernel reports it, in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from experiments.pinning import affinity
from experiments.pinning.settings import PinningSettings
from experiments.rope.settings import RopeSettings

ALLOWED = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(len(ALLOWED) < 2, reason="needs two CPUs, and a system that can pin"),
]


def probe(
    model, trials, tokens=20, waiting="brief", rope="native", prefix=(), inherited=None, old_openmp=False
):
    environment = os.environ | (inherited or {}) | PinningSettings(waiting=waiting).pinning_environment()
    environment |= RopeSettings(rope=rope, rope_runtime="threads").rope_environment() | {
        "OPENBLAS_NUM_THREADS": "1"
    }
    trials = [{**trial, "waiting": waiting} for trial in trials]
    job = json.dumps(
        {"model": str(model), "trials": trials, "tokens": tokens, "rope": rope, "old_openmp": old_openmp}
    )
    command = [*prefix, sys.executable, "-m", "tests.pinning.probe", job]
    done = subprocess.run(
        command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def report(tiny_model):
    first, second = ALLOWED[:2]
    trials = [
        {"pinning": "manual", "cpus": [second]},
        {"pinning": "none", "threads": 1},
        {"pinning": "manual", "cpus": [second, first]},
        {"pinning": "none", "threads": 2},
        {"pinning": "manual", "cpus": [second, second, first]},
        {"pinning": "compact", "threads": 2},
        {"pinning": "spread", "threads": 2},
        {"pinning": "performance", "threads": 1},
        {"pinning": "partition", "threads": 1, "workers": 2},
        {"pinning": "auto", "threads": 2},
    ]
    # What a cluster's login shell might export.
    inherited = {"OMP_PROC_BIND": "true", "GOMP_CPU_AFFINITY": str(first), "OMP_THREAD_LIMIT": "1"}
    return probe(tiny_model, trials, tokens=400, inherited=inherited)


def test_every_thread_that_works_is_where_the_plan_says(report):
    for trial in report["trials"]:
        assert trial["thread_cpus"] == trial["planned"]
        assert trial["busy"] == sorted(trial["planned"])
        assert trial["runtime_cpus"] is None


def test_a_trial_inherits_no_pins(report):
    first, second = ALLOWED[:2]
    seen = [trial["thread_cpus"] for trial in report["trials"]]
    assert seen[:4] == [[[second]], [ALLOWED], [[second], [first]], [ALLOWED] * 2]


def test_400_tokens_are_the_same_under_every_policy_and_thread_count(report):
    (tokens,) = {tuple(trial["tokens"]) for trial in report["trials"]}
    assert len(tokens) == 400
    assert len(set(tokens)) > 20


def test_counters_cover_one_trial(report):
    crowded, after = report["trials"][4], report["trials"][7]
    assert crowded["context_switches"] > 400
    assert after["context_switches"] < crowded["context_switches"]
    assert crowded["migrations"] in (0, None)


def test_confine_and_release_move_every_thread(report):
    assert report["confined"] == [[ALLOWED[1]]]
    assert report["released"] == [ALLOWED]


@pytest.mark.skipif(not shutil.which("taskset"), reason="needs taskset")
def test_under_taskset(tiny_model):
    only = ALLOWED[-1]
    trials = [{"pinning": "compact"}, {"pinning": "none", "threads": 2}, {"pinning": "auto"}]
    report = probe(tiny_model, trials, prefix=["taskset", "-c", str(only)])
    assert [trial["thread_cpus"] for trial in report["trials"]] == [[[only]], [[only]] * 2, [[only]]]
    assert report["released"] == [[only]]
    assert "outside the allowed set" in report["refusal"]


def test_the_opencl_runtimes_threads_follow_the_worker(tiny_model, opencl):
    trials = [{"pinning": "manual", "cpus": [ALLOWED[1]]}, {"pinning": "none", "threads": 1}]
    pinned, free = probe(tiny_model, trials, rope="opencl-scalar", tokens=4)["trials"]
    assert {tuple(cpus) for cpus in pinned["runtime_cpus"]} == {(ALLOWED[1],)}
    assert {tuple(cpus) for cpus in free["runtime_cpus"]} == {tuple(ALLOWED)}


def test_waiting_acts_whatever_the_shell_exports(tiny_model):
    trials = [{"pinning": "manual", "cpus": ALLOWED[:2]}]
    spin = probe(tiny_model, trials, tokens=2, waiting="spin", inherited={"GOMP_SPINCOUNT": "0"})
    sleep = probe(tiny_model, trials, waiting="sleep", inherited={"GOMP_SPINCOUNT": "infinite"})
    assert sleep["idle_ms"] < 1 < spin["idle_ms"]
    assert spin["released_idle_ms"] < spin["idle_ms"] / 2


def test_threads_rest_under_an_openmp_that_cannot_pause_them(tiny_model):
    """The prebuilt wheel's libgomp has no `omp_pause_resource_all`."""
    trials = [{"pinning": "manual", "cpus": ALLOWED[:2]}]
    assert probe(tiny_model, trials, tokens=2, waiting="spin", old_openmp=True)["released_idle_ms"] < 1


def test_what_the_kernel_does_not_report_is_none():
    no_such_thread = 2**22 + 1
    assert affinity.read_counters([os.getpid(), no_such_thread]) == (None, None)
    assert affinity.cpus_of(no_such_thread) is None


@pytest.mark.parametrize(("threads", "prefill_threads"), [(1, 2), (2, 1), (2, 3)])
def test_the_prompt_has_its_own_pinned_threads(tiny_model, threads, prefill_threads):
    cpus = [ALLOWED[1], ALLOWED[0], ALLOWED[0]]
    asked = {"pinning": "manual", "cpus": cpus, "threads": threads, "prefill_threads": prefill_threads}
    plain, _, again = probe(tiny_model, [asked | {"prefill_threads": None}, asked, asked])["trials"]
    assert again["tokens"] == plain["tokens"]
    assert again["prefill_cpus"] == [[cpu] for cpu in cpus[:prefill_threads]]
    assert again["thread_cpus"] == [[cpu] for cpu in cpus[:threads]]
    # As the kernel had them just after the prompt, without asking the Pinner.
    assert sorted(mask for mask in again["prefill_masks"] if len(mask) == 1) == sorted(again["prefill_cpus"])
