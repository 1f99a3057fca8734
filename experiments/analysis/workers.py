"""What each worker of a run with rounds saw, with intervals over the rounds."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from experiments.analysis.estimates import Estimate, estimate
from experiments.analysis.samples import Samples
from experiments.analysis.tags import SAMPLE
from experiments.metrics.columns import Measure

WORKER_MEASURES = {
    name: Measure(name, label, "ms", definition, "lower", "latency", (0, None))
    for name, label, definition in (
        ("queue_p50_ms", "Queue p50", "The median wait of a worker's requests in a round."),
        ("queue_p95_ms", "Queue p95", "The 95th percentile of those waits."),
        ("arrival_ttft_p50_ms", "Arrival to first token p50", "The median over a round's requests."),
        ("arrival_ttft_p95_ms", "Arrival to first token p95", "The 95th percentile over a round's requests."),
        ("token_p50_ms", "Per-token p50", "The median of a worker's decode steps in a round."),
        ("token_p95_ms", "Per-token p95", "The 95th percentile of those steps."),
    )
}


@dataclass(frozen=True)
class WorkerRow:
    config: str
    machine: str | None
    worker: int
    trials: int
    times: dict[str, Estimate]
    """By the names of `WORKER_MEASURES`: the mean over rounds of each round's percentile."""
    total_tokens_per_s: Estimate | None
    """Of all the configuration's workers together."""


def worker_rows(samples: Samples) -> list[WorkerRow]:
    rounds = samples.tags["round"]
    if "worker" not in samples.ok or not (rounds >= 0).any():
        return []
    trials = samples.ok.assign(round=rounds, machine=samples.tags["machine"])[rounds >= 0]
    rows = []
    for name in samples.names:
        for (machine, worker), own in trials[trials["config"] == name].groupby(["machine", "worker"]):
            times = _percentiles(samples.source.read(own, ["token_ms"]))
            host = samples.machines[machine] or None
            rows.append(WorkerRow(name, host, int(worker), len(own), times, _total(samples, name, machine)))
    return rows


def _percentiles(trials: pd.DataFrame) -> dict[str, Estimate]:
    times = {}
    for stem in ("queue", "arrival_ttft", "token"):
        if f"{stem}_ms" not in trials:
            continue
        by_round = [_flat(part) for _, part in trials.groupby("round")[f"{stem}_ms"]]
        percentiles = np.array([np.percentile(values, (50, 95)) for values in by_round if values])
        for level, values in zip((50, 95), percentiles.T, strict=False):
            sample = np.zeros(len(values), SAMPLE)
            sample["value"], sample["round"] = values, np.arange(len(values))
            name = f"{stem}_p{level}_ms"
            times[name] = estimate(sample, WORKER_MEASURES[name])
    return times


def _flat(column: pd.Series) -> list[float]:
    cells = (cell if isinstance(cell, Iterable) else [cell] for cell in column.dropna())
    return list(itertools.chain.from_iterable(cells))


def _total(samples: Samples, config: str, machine: int) -> Estimate | None:
    if (measure := samples.measures.get("round_tokens_per_s")) is None:
        return None
    sample = samples.sample(config, measure)
    sample = sample[sample["machine"] == machine]
    return estimate(sample, measure) if len(sample) else None
