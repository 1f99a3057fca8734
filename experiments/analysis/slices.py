"""One comparison for each value of a prompt's column."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from experiments.analysis.comparison import Comparison, Names, compare_parts
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study
from experiments.analysis.tags import codes, firsts
from experiments.analysis.wording import count
from experiments.errors import InputError, suggestion

MOST_SLICES = 100
NONE = "(none)"
CORRECTED = "Verdicts are corrected over all the slices together."


class Slices(dict[str, Comparison]):
    """By the column's value, as text."""

    def __init__(self, by: str, comparisons: Mapping[str, Comparison]) -> None:
        super().__init__(comparisons)
        self.by = by

    def heading(self, value: str) -> str:
        prompts = len(np.unique(samples_of(self[value].study).tags["prompt"]))
        return f"{self.by}: {value} ({count(prompts, 'prompts')})"

    def records(self) -> list[dict[str, Any]]:
        return [
            {"by": self.by, "slice": value} | row for value, each in self.items() for row in each.records()
        ]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.records())

    def text(self, width: int | None = None, sort: str | None = None) -> str:
        parts = [f"{self.heading(value)}\n{each.text(width, sort)}" for value, each in self.items()]
        return "\n\n".join([*parts, CORRECTED])

    def __repr__(self) -> str:
        return self.text()


def compare_by(
    study: Study,
    by: str,
    metrics: Names = None,
    margin: float | None = None,
    explore: Sequence[str] | None = None,
) -> Slices:
    parts = split(study, by)
    comparisons = compare_parts(study, list(parts.values()), metrics, margin, explore)
    return Slices(by, dict(zip(parts, comparisons, strict=True)))


def slicing_columns(study: Study) -> list[str]:
    """Those that make a few slices."""
    _, own = _columns(study)
    names = dict.fromkeys(name for columns in own for name in columns)
    return [name for name in names if 1 < len({_label(each.get(name)) for each in own}) <= MOST_SLICES]


def split(study: Study, by: str) -> dict[str, Study]:
    prompt, own = _columns(study)
    if by not in (names := dict.fromkeys(name for columns in own for name in columns)):
        hint = suggestion(by, names) if names else "these prompts have none of their own"
        raise InputError(f"no prompt has the column {by!r}: {hint}")
    values = {_label(columns.get(by)) for columns in own}
    if len(values) > MOST_SLICES:
        raise InputError(f"the column {by} has {len(values):,} values, and the most slices is {MOST_SLICES}")
    labels = np.array([_label(columns.get(by)) for columns in own], object)[prompt]
    parts = {}
    for label in sorted(values, key=_rank):
        trials = study.trials[labels == label]
        asked = set(trials["prompt"].tolist()) if study.votes else set()
        parts[label] = replace(study, trials=trials, votes=[v for v in study.votes if v.prompt in asked])
    return parts


def _columns(study: Study) -> tuple[Any, list[dict[str, Any]]]:
    """A code for each trial's prompt, and each prompt's columns. Its check counts as one."""
    trials = study.trials
    if "columns" not in trials or trials.empty:
        return np.zeros(len(trials), np.int64), []
    prompt = codes(trials["experiment"], trials["prompt_index"])
    one_each = trials.reindex(columns=["check", "columns"])[firsts(prompt)].itertuples(index=False)
    return prompt, [
        ({"check": check} if isinstance(check, str) else {}) | (own if isinstance(own, dict) else {})
        for check, own in one_each
    ]


def _label(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or isinstance(value, str):
        return (value or "").strip() or NONE
    return json.dumps(value, ensure_ascii=False)


def _rank(label: str) -> tuple[bool, float, str]:
    """Numbers by size, though a CSV file gives them as text; then the rest, and the missing last."""
    number = pd.to_numeric(label, errors="coerce")
    return label == NONE, np.inf if pd.isna(number) else float(number), label.casefold()
