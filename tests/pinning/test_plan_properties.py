from hypothesis import given
from hypothesis import strategies as st

from experiments.pinning.cpu_lists import format_cpus, parse_cpus
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from tests.pinning.machines import machines

THREADS = st.none() | st.integers(1, 64)


def disjoint(groups):
    return sum(map(len, groups)) == len(set().union(*groups))


def taken(topology, plan, field):
    return [{getattr(topology.cpus[cpu], field) for cpu in placement.cpus} for placement in plan.placements]


def count(topology, field):
    return len({getattr(cpu, field) for cpu in topology.allowed_cpus})


@given(machines(), THREADS, st.integers(1, 20), st.data())
def test_plans_stay_inside_the_allowed_set_and_past_the_offset(topology, threads, workers, data):
    offset = data.draw(st.just(0) | st.integers(0, len(topology.allowed) - 1))
    requests = [
        {"pinning": name, "pin_offset": offset} for name in ("auto", "compact", "spread", "partition")
    ]
    requests += [{"pinning": "none"}, {"pinning": "manual", "cpus": topology.allowed[offset:]}]
    if not all(cpu.efficient for cpu in topology.allowed_cpus[offset:]):
        requests.append({"pinning": "performance", "pin_offset": offset})
    for request in requests:
        plan = make_plan(topology, PinningSettings(threads=threads, workers=workers, **request))
        assert [placement.threads for placement in plan.placements] == [threads or plan.threads] * workers
        assert set().union(*taken(topology, plan, "id")) <= set(
            topology.allowed[request.get("pin_offset", 0) :]
        )
        if plan.policy == "performance":
            assert taken(topology, plan, "efficient") == [{False}] * workers
        if plan.policy != "none":
            pins = [cpus for placement in plan.placements for cpus in placement.thread_cpus]
            warned = any("pinned to" in text or "one thread on" in text for text in plan.warnings)
            assert warned == (not disjoint(pins))


@given(machines(), THREADS, st.data())
def test_partitions_are_disjoint_at_the_coarsest_level_that_has_enough(topology, threads, data):
    for field in ("cluster", "core", "id"):
        enough = count(topology, field)
        workers = data.draw(st.integers(1, enough) | st.just(enough))
        plan = make_plan(topology, PinningSettings(pinning="partition", threads=threads, workers=workers))
        assert disjoint(taken(topology, plan, field))
        assert disjoint(taken(topology, plan, "id"))


@given(machines(), st.sampled_from(["compact", "spread", "partition"]), st.data())
def test_no_core_is_used_twice_while_there_is_one_for_each_thread(topology, policy, data):
    cores = count(topology, "core")
    fewest = min(count(topology, "cluster") + 1, cores) if policy == "partition" else 1
    workers = data.draw(st.integers(fewest, cores))
    threads = data.draw(st.integers(1, cores // workers) | st.just(cores // workers))
    plan = make_plan(topology, PinningSettings(pinning=policy, threads=threads, workers=workers))
    assert len(set().union(*taken(topology, plan, "core"))) == threads * workers


@given(machines(), st.sampled_from(["auto", "none", "compact", "spread", "partition"]), st.integers(1, 16))
def test_the_default_thread_count_fits_the_cores_and_the_quota(topology, policy, workers):
    plan = make_plan(topology, PinningSettings(pinning=policy, workers=workers))
    if plan.threads > 1 or workers <= min(count(topology, "core"), topology.quota_cpus or workers):
        assert plan.threads * workers <= min(count(topology, "core"), topology.quota_cpus or 512)
        assert not plan.warnings


@given(st.sets(st.integers(0, 40)))
def test_cpu_lists_round_trip(cpus):
    assert parse_cpus(format_cpus(cpus)) == tuple(sorted(cpus))
