"""Compares a study's configurations with their baselines."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from experiments.analysis import sentences
from experiments.analysis.rows import Row, make_rows
from experiments.analysis.samples import Samples, samples_of
from experiments.analysis.study import Config, Study
from experiments.analysis.wording import count
from experiments.analysis.workers import WorkerRow, worker_rows
from experiments.errors import InputError
from experiments.metrics.columns import ON_REQUEST, Measure


@dataclass(frozen=True)
class Summary:
    config: str
    baseline: str | None
    text: str
    """The answer in a sentence or two, as plain text, with any failed or disturbed trials."""
    trials: int
    ok: int
    failed: int
    disturbed: int


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    summaries: list[Summary]
    measures: dict[str, Measure]
    """What was compared."""
    settings: dict[str, dict[str, Any]]
    """Only the settings that differ: setting -> configuration -> value."""
    workers: list[WorkerRow]
    """Empty unless the study ran in rounds."""
    notes: list[str]
    """What a reader must know about the whole comparison."""

    @property
    def several_baselines(self) -> bool:
        """As in a sweep, where a table must say what each change is from."""
        return len({row.baseline for row in self.rows} - {None}) > 1

    def by_metric(self) -> dict[Measure, list[Row]]:
        groups: dict[Measure, list[Row]] = {measure: [] for measure in self.measures.values()}
        for row in self.rows:
            groups[self.measures[row.metric]].append(row)
        return groups

    def frame(self) -> pd.DataFrame:
        records = [vars(row) | {"verdict": row.verdict.value} for row in self.rows]
        return pd.DataFrame(records, columns=[field.name for field in dataclasses.fields(Row)])

    def __str__(self) -> str:
        return "\n".join([*(summary.text for summary in self.summaries), *self.notes])


def default_metrics(study: Study) -> list[str]:
    return [name for name in samples_of(study).measures if name not in ON_REQUEST]


def compare(study: Study, metrics: Sequence[str] | None = None, margin: float | None = None) -> Comparison:
    """`margin` is the change that the user holds too small to matter, as a fraction: 0.05 is 5%."""
    if margin is not None and not (isinstance(margin, int | float) and 0 < margin < 1):
        raise InputError(f"margin must be a fraction between 0 and 1, such as 0.05 for 5%, got {margin!r}")
    samples = samples_of(study)
    names = [metrics] if isinstance(metrics, str) else metrics or default_metrics(study)
    measures = {name: samples.measure(name) for name in names}
    rows = make_rows(samples, study.configs, list(measures.values()), margin)
    return Comparison(
        rows,
        _summaries(samples, study.configs, rows, measures),
        measures,
        differing_settings(study.configs),
        worker_rows(samples),
        _notes(samples, study.configs, rows),
    )


def differing_settings(configs: Sequence[Config]) -> dict[str, dict[str, Any]]:
    table = {}
    for key in dict.fromkeys(key for config in configs for key in config.settings):
        values = {config.name: config.settings.get(key) for config in configs}
        if any(value != values[configs[0].name] for value in values.values()):
            table[key] = values
    return table


def _summaries(
    samples: Samples, configs: Sequence[Config], rows: list[Row], measures: dict[str, Measure]
) -> list[Summary]:
    trials = samples.trials
    statuses = Counter(zip(trials["config"].tolist(), trials["status"].tolist(), strict=True))
    totals = Counter(trials["config"].tolist())
    disturbances = Counter(samples.ok.loc[samples.ok["disturbed"].isin([True]), "config"].tolist())
    own_rows = defaultdict(list)
    for row in rows:
        own_rows[row.config].append(row)
    summaries = []
    for config in configs:
        name = config.name
        baseline = config.baseline if config.baseline in samples.names and config.baseline != name else None
        total, ok, failed = totals[name], statuses[name, "ok"], statuses[name, "failed"]
        if not ok:
            text = f"{name} has no finished trial."
        elif baseline is None:
            text = sentences.describe_baseline(name, own_rows[name], measures)
        elif not statuses[baseline, "ok"]:
            text = f"{name} cannot be compared with {baseline}, which has no finished trial."
        else:
            identical = _identical(samples, name, baseline)
            text = sentences.describe(name, baseline, own_rows[name], measures, identical)
        troubles = {"failed": failed, "did not finish": total - ok - failed}
        troubles["ran beside other load"] = disturbances[name]
        if said := [f"{n:,} {what}" for what, n in troubles.items() if n]:
            text += f" Of {count(total, 'trials')}, {' and '.join(said)}."
        summaries.append(Summary(name, baseline, text, total, ok, failed, disturbances[name]))
    return summaries


def _identical(samples: Samples, config: str, baseline: str) -> tuple[int, int]:
    """Of the outputs that the two have for the same prompt, turn and seed: how many are equal, and all."""
    ours, theirs = (
        {(p, turn, seed): text for p, turn, seed, text in tags[["prompt", "turn", "seed", "text"]].tolist()}
        for tags in (samples.tags[samples.quality_rows[name]] for name in (config, baseline))
    )
    shared = ours.keys() & theirs.keys()
    return sum(ours[key] == theirs[key] for key in shared), len(shared)


def _notes(samples: Samples, configs: Sequence[Config], rows: list[Row]) -> list[str]:
    notes = []
    timed = any(measure.kind == "latency" for measure in samples.measures.values())
    if len(samples.ok) and not timed:
        notes.append("These trials have no latency: throughput mode decodes many together and times none.")
    if len(machines := {row.machine for row in rows if row.machine}) > 1:
        notes.append(
            f"Latency comes from {len(machines)} machines. Each has its own rows, and ratios are taken "
            "within a machine."
        )
    experiments = samples.ok.groupby("config")["experiment"].agg(frozenset).to_dict()
    apart = {
        config.name
        for config in configs
        if config.baseline in experiments and experiments.get(config.name) != experiments[config.baseline]
    }
    if any(row.machine and row.change is not None and row.config in apart for row in rows):
        notes.append(
            "Some configurations were timed in another experiment than their baseline. The machine may "
            "have changed in between, which no interval covers."
        )
    if len(set(samples.tags["prompt"].tolist())) == 1:
        notes.append("There is one prompt, so nothing here says how other prompts would fare.")
    if samples.judges:
        notes.append(samples.judge_note())
    return notes + _too_short(samples) + _failed_metrics(samples)


def _too_short(samples: Samples) -> list[str]:
    """A loop of digits with no space in it is one word, and would pass for a text without repetition."""
    if "rep_4" not in samples.measures:
        return []
    lacking = pd.isna(samples.values("rep_4"))
    short = {name: n for name, rows in samples.quality_rows.items() if (n := int(lacking[rows].sum()))}
    most, total = max(short, key=short.__getitem__, default=None), sum(short.values())
    if most is None:
        return []
    return [
        f"Repeated 4-grams and diversity leave out {count(total, 'outputs')} of under four words, "
        f"{short[most]:,} from {most}. Ends in a loop looks at tokens, and counts every output."
    ]


def _failed_metrics(samples: Samples) -> list[str]:
    """A metric may fail on just the outputs that would have moved its mean."""
    causes = defaultdict(list)
    for errors in samples.ok["score_errors"].dropna():
        for name, cause in errors.items():
            causes[name].append(cause)
    return [
        f"The metric {name} failed on {len(found):,} of {count(len(samples.ok), 'outputs')}, which its "
        f"figures leave out. The first cause: {found[0]}"
        for name, found in causes.items()
    ]
