"""Which prompt, seed, round and machine each trial belongs to, as small integers."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TAGS = ("row", "prompt", "turn", "seed", "run", "round", "machine", "text")
SAMPLE = np.dtype([("value", np.float64), *((tag, np.int64) for tag in TAGS)])

Sample = NDArray[np.void]
"""Records of `SAMPLE`. `row` indexes `Samples.ok`; `round` is -1 outside rounds; other tags are codes."""


def tag_trials(ok: pd.DataFrame, trials: pd.DataFrame) -> Sample:
    def codes(*columns: str) -> Any:
        return ok.groupby(list(columns), dropna=False).ngroup().to_numpy()

    tags = np.zeros(len(ok), SAMPLE)
    if ok.empty:
        return tags
    tags["row"] = np.arange(len(ok))
    tags["turn"] = codes("turn")
    tags["prompt"] = _clusters(ok, trials)
    tags["seed"] = codes("seed")
    tags["run"] = codes("experiment", "seed", "repeat")
    tags["round"] = np.where(ok["round"].isna(), -1, codes("experiment", "round"))
    tags["text"] = pd.factorize(ok["text"].fillna(""))[0]
    return tags


def _clusters(ok: pd.DataFrame, trials: pd.DataFrame) -> list[int]:
    """A code for each prompt, which all turns of a conversation share, the same in every experiment.

    A prompt is known by its first text. Different ones that start alike are told apart by their order, and
    a prompt that is simply listed twice stays one.
    """

    def keys(frame: pd.DataFrame) -> list[tuple[Any, Any]]:
        indexes = frame["prompt_index"].astype(object).fillna(frame["prompt"])
        return list(zip(frame["experiment"].tolist(), indexes.tolist(), strict=True))

    texts: dict[tuple[Any, Any], dict[int, str]] = defaultdict(dict)
    for key, turn, text in zip(keys(trials), trials["turn"].tolist(), trials["prompt"].tolist(), strict=True):
        texts[key][turn] = text
    # Only the tokens show earlier messages. They depend on the model, so all come from one configuration.
    ordered = ok.sort_values(["turn", "config"], ascending=False)
    tokens = dict(zip(keys(ordered), ordered["prompt_token_ids"].tolist(), strict=True))
    variants: dict[tuple[Any, str], dict[str, int]] = defaultdict(dict)
    codes: dict[tuple[str, int], int] = {}
    code_of = {}
    for key in sorted(texts):
        turns = [text for _, text in sorted(texts[key].items())]
        alike = variants[key[0], turns[0]]
        rank = alike.setdefault(repr((turns, tokens.get(key))), len(alike))
        code_of[key] = codes.setdefault((turns[0], rank), len(codes))
    return [code_of[key] for key in keys(ok)]


def timing_pass(ok: pd.DataFrame, tags: Sample) -> NDArray[np.bool_]:
    """Trials that only time what a batched trial already generated, and add nothing to quality."""
    timed = ok["total_ms"].notna()
    same = [ok["config"], ok["experiment"], tags["prompt"], tags["turn"], tags["seed"]]
    return (timed & ~timed.groupby(same, dropna=False).transform("all")).to_numpy(bool)
