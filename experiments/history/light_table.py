"""An experiment's trials as the columns that analysis reads: keys and numbers, and no text or list."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from experiments.analysis.ratings import RATINGS
from experiments.analysis.study import BEAMS, OUTPUT
from experiments.history.derived import Arrays, Derived
from experiments.metrics.columns import CUT_OFF, MEASURED
from storage import trial_columns
from storage.database import Database

_WHOLE = {"trial": "id", BEAMS: "beam_count"} | {
    name: name for name in ("config", "prompt_index", "seed", "repeat", "turn")
}
_LABELS = ("status", "error", "finish_reason", "environment", "scoring")
_MEASURES = {*(measure.name for measure in MEASURED), "disturbed", "worker", "round"}


def light_table(
    db: Database,
    experiment_id: int,
    derived: Derived,
    configs: Sequence[str],
    prompts: Sequence[Any],
) -> tuple[pd.DataFrame, dict[str, dict[str, Any]]]:
    """And the trials' environments, by digest. `prompts` are as they are stored."""
    if (arrays := derived.load("columns")) is None:
        derived.save("columns", arrays := _scanned(trial_columns.scan(db, experiment_id)))
    index = json.loads(str(arrays["index"]))
    environments = trial_columns.environments_of(db, index["environment"])
    machines = [environments.get(each, {}).get("machine", {}).get("id") for each in index["environment"]]
    whole = dict(zip(_WHOLE, arrays["whole"], strict=True))
    labels = dict(zip(_LABELS, arrays["labels"], strict=True))
    scoring = [json.loads(each or "[null, null, null]") for each in index["scoring"]]
    described = [{"text": each} if isinstance(each, str) else each for each in prompts]
    turns = [_turns(prompt) for prompt in described]
    first_turn = np.cumsum([0, *map(len, turns)])
    prompt = whole["prompt_index"]
    own = whole | {
        OUTPUT: arrays["output"],
        "experiment": np.full(len(prompt), experiment_id),
        "config": _taken(configs, whole["config"]),
        "prompt": _taken([text for own in turns for text in own], first_turn[prompt] + whole["turn"]),
        **{name: _taken([each.get(name) for each in described], prompt) for name in ("expected", "check")},
        "columns": _taken([each.get("columns") or {} for each in described], prompt),
        **{name: _taken(index[name], labels[name]) for name in ("status", "error", "finish_reason")},
        "machine": _taken(machines, labels["environment"]),
        **{
            column: _taken([each[at] and each[at].get(key) for each in scoring], labels["scoring"])
            for role, at in (("judge", 0), ("embedder", 2))
            for column, key in ((role, "model"), (f"{role}_sha256", "sha256"))
        },
        RATINGS: _taken([each[0] and each[0].get("ratings") for each in scoring], labels["scoring"]),
        "score_errors": _taken([each[1] or None for each in scoring], labels["scoring"]),
        **dict(zip(index["measures"], arrays["measures"], strict=True)),
    }
    if any(reasons := index["finish_reason"]):
        cut_off = np.array([reason in CUT_OFF if reason else np.nan for reason in reasons], float)
        own["cut_off"] = cut_off[labels["finish_reason"]]
    own["disturbed"] = own.get("disturbed", np.zeros(len(prompt))) == 1
    metrics = dict(zip(index["metrics"], arrays["metrics"], strict=True))
    return pd.DataFrame(metrics | own, copy=False), environments


def _turns(prompt: Mapping[str, Any]) -> Sequence[str]:
    """What a row's `prompt` is at each turn. Validating thousands of prompts again would take longer."""
    return prompt.get("turns") or [prompt.get("text") or prompt["messages"][-1]["content"]]


def _taken(values: Sequence[Any], codes: NDArray[np.int64]) -> pd.Series:
    """As references: pandas' own strings would copy a prompt for each of its trials."""
    return pd.Series(np.fromiter(values, object, len(values))[codes], dtype=object, copy=False)


def _scanned(pages: Iterable[trial_columns.Page]) -> Arrays:
    whole, labels = [np.empty((len(_WHOLE), 0), np.int64)], [np.empty((len(_LABELS), 0), np.int32)]
    outputs = [np.empty(0, np.uint64)]
    known: dict[str, dict[Any, int]] = {name: {} for name in _LABELS}
    measures, metrics = _Numbers(), _Numbers()
    for page in pages:
        whole.append(np.array([page[name] for name in _WHOLE.values()], np.int64))
        labels.append(np.array([_coded(page[name], seen) for name, seen in known.items()], np.int32))
        outputs.append(
            pd.util.hash_array(np.array([text or "" for text in page["text"]], object), categorize=False)
        )
        measures.add(page["measures"])
        metrics.add(page["metrics"])
    index = {name: list(seen) for name, seen in known.items()}
    index["measures"] = [name for name in measures.present() if name in _MEASURES]
    index["metrics"] = metrics.present()
    return {
        "index": np.array(json.dumps(index)),
        "whole": np.hstack(whole),
        "labels": np.hstack(labels),
        "output": np.hstack(outputs),
        "measures": measures.matrix(index["measures"]),
        "metrics": metrics.matrix(index["metrics"]),
    }


def _coded(values: Sequence[Any], seen: dict[Any, int]) -> list[int]:
    for value in dict.fromkeys(values):
        seen.setdefault(value, len(seen))
    return list(map(seen.__getitem__, values))


class _Numbers:
    """Mappings of names to numbers, one for each trial, gathered into columns."""

    def __init__(self) -> None:
        self.names: dict[str, list[tuple[NDArray[np.intp], NDArray[np.float64]]]] = {}
        self._length = 0

    def add(self, mappings: Sequence[Mapping[str, Any] | None]) -> None:
        alike = defaultdict(list)
        for row, mapping in enumerate(mappings):
            alike[tuple(mapping or ())].append(row)
        for names, rows in alike.items():
            values = np.array([list((mappings[row] or {}).values()) for row in rows], float)
            places = np.array(rows) + self._length
            for name, column in zip(names, values.T, strict=True):
                parts = self.names.setdefault(name, [])
                if not np.isnan(column).all():
                    parts.append((places, column.copy()))
        self._length += len(mappings)

    def present(self) -> list[str]:
        return [name for name, parts in self.names.items() if parts]

    def matrix(self, names: Sequence[str]) -> NDArray[np.float64]:
        found = np.full((len(names), self._length), np.nan)
        for line, name in zip(found, names, strict=True):
            for places, values in self.names.pop(name):
                line[places] = values
        return found
