"""Where the threads of a stored configuration really ran."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from experiments.analysis.wording import count
from experiments.pinning.cpu_lists import format_cpus
from experiments.pinning.plan import Placement, make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import Topology
from storage import environments, experiments, trials
from storage.database import Database
from storage.records import Outcome
from workbench.charts.tables import Table
from workbench.ui.kit.machine_map import machine_map_html

MOST_TRIALS = 2000

_HEADER = ["Worker", "Trials", "CPUs of its threads", "Kept to the plan", "OpenCL's threads"]
_COUNTERS = {"context_switches": "Context switches", "migrations": "Migrations"}


@dataclass(frozen=True)
class Observation:
    """What one machine saw. A configuration that was resumed elsewhere, or ran on a cluster, has several."""

    machine: str
    policy: str
    notes: list[str]
    planned: str
    observed: str
    """These two are maps."""
    table: Table


def observations(db: Database, experiment_id: int, position: int) -> list[Observation]:
    stored = experiments.configurations(db, experiment_id)[position].settings
    settings = PinningSettings.parse(
        {name: stored[name] for name in PinningSettings.model_fields if name in stored}
    )
    found = trials.stream(db, experiment_id, trials.BULKY, config=position, status="ok")
    outcomes = [trial.outcome for trial in islice(found, MOST_TRIALS)]
    described = environments.of_experiment(db, experiment_id)
    machines = {
        digest: (data["machine"]["id"], data["machine"]["cpu"], Topology.model_validate(data["topology"]))
        for digest, data in described.items()
        if "topology" in data
    }
    groups: dict[tuple[str, str, Topology], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.environment in machines:
            groups[machines[outcome.environment]].append(outcome)
    notes = [f"Only the first {MOST_TRIALS:,} trials were read."] if len(outcomes) == MOST_TRIALS else []
    return [
        _observation(f"{host} ({cpu})", topology, settings, own, notes)
        for (host, cpu, topology), own in groups.items()
    ]


def _observation(
    machine: str, topology: Topology, settings: PinningSettings, outcomes: list[Outcome], notes: list[str]
) -> Observation:
    plan = make_plan(topology, settings)
    workers = [
        [outcome for outcome in outcomes if ((outcome.measures or {}).get("worker") or 0) == worker]
        for worker in range(len(plan.placements))
    ]
    rows = [
        [str(worker), *_cells(own, placement)]
        for worker, (own, placement) in enumerate(zip(workers, plan.placements, strict=True))
    ]
    return Observation(
        machine,
        _evidence(outcomes, "resolved").get("pinning", plan.policy),
        [*_evidence(outcomes, "notes"), *notes],
        machine_map_html(topology, [placement.thread_cpus for placement in plan.placements]),
        machine_map_html(topology, [_evidence(own, "thread_cpus") or None for own in workers]),
        Table([*_HEADER, *_COUNTERS.values()], rows),
    )


def _evidence(outcomes: Sequence[Outcome], name: str) -> Any:
    """That of the last trial that has it."""
    values = (dict(outcome.evidence or {}).get(name) for outcome in reversed(outcomes))
    return next(filter(None, values), {})


def _cells(outcomes: list[Outcome], planned: Placement) -> list[str]:
    read = [cpus for outcome in outcomes if (cpus := (outcome.evidence or {}).get("thread_cpus"))]
    strays = sum(tuple(map(tuple, cpus)) != planned.thread_cpus for cpus in read)
    return [
        f"{len(outcomes):,}",
        _threads(_evidence(outcomes, "thread_cpus")) or "not read",
        f"no, in {count(strays, 'trials')}" if strays else "yes, in every trial" if read else "unknown",
        _threads(_evidence(outcomes, "runtime_cpus")) or "none",
        *(_spread([(outcome.measures or {}).get(name) for outcome in outcomes]) for name in _COUNTERS),
    ]


def _threads(thread_cpus: Sequence[Sequence[int]]) -> str:
    if all(len(cpus) == 1 for cpus in thread_cpus):
        return ", ".join(str(cpus[0]) for cpus in thread_cpus)
    return "; ".join(f"any of {text}" for text in dict.fromkeys(map(format_cpus, thread_cpus)))


def _spread(values: Sequence[float | None]) -> str:
    if not (known := [value for value in values if value is not None]):
        return "not counted"
    return f"{statistics.median(known):,.0f} ({min(known):,.0f} to {max(known):,.0f})"
