"""Which prompt, seed, round and machine each trial belongs to, as small integers."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from experiments.analysis.study import OUTPUT, Source

TAGS = ("row", "prompt", "turn", "seed", "run", "round", "machine", "text")
SAMPLE = np.dtype([("value", np.float64), *((tag, np.int64) for tag in TAGS)])

Sample = NDArray[np.void]
"""Records of `SAMPLE`. `row` indexes `Samples.ok`; `round` is -1 outside rounds; other tags are codes."""
STRETCH = -2
"""As `round`: the record is a part of the only scored text, and `run` says which."""
Codes = NDArray[np.int64]


def codes(*columns: ArrayLike, ordered: bool = False) -> Codes:
    """One for each different combination of values, from 0. A missing value is a value."""
    found: Any = 0
    for index, column in enumerate(columns):
        own, values = pd.factorize(column, sort=ordered, use_na_sentinel=False)
        found = pd.factorize(found * len(values) + own, sort=ordered)[0] if index else own
    return found


def firsts(*columns: ArrayLike) -> NDArray[np.bool_]:
    """Whether each is the first with its combination of values."""
    return ~pd.Series(codes(*columns)).duplicated().to_numpy()


def tag_trials(ok: pd.DataFrame, trials: pd.DataFrame, source: Source) -> Sample:
    """`ok` is the finished ones of `trials`."""
    tags = np.zeros(len(ok), SAMPLE)
    if ok.empty:
        return tags
    tags["row"] = np.arange(len(ok))
    tags["turn"] = codes(ok["turn"], ordered=True)
    tags["prompt"] = _clusters(trials, source)
    tags["seed"] = codes(ok["seed"], ordered=True)
    tags["run"] = codes(ok["experiment"], tags["seed"], ok["repeat"], ordered=True)
    in_round = ok["round"].notna()
    tags["round"] = np.where(in_round, codes(ok["experiment"], ok["round"], ordered=True), -1)
    tags["text"] = codes(ok[OUTPUT] if OUTPUT in ok else source.read(ok, ["text"])["text"].fillna(""))
    return tags


def _clusters(trials: pd.DataFrame, source: Source) -> Codes:
    """A code for each finished trial's prompt, shared by a conversation's turns and by all experiments.

    A prompt is known by its first text. Different ones that start alike are told apart by their order, and
    a prompt that is simply listed twice stays one.
    """
    listed = trials["prompt_index"]
    entry = codes(trials["experiment"], trials["prompt"] if listed.isna().any() else listed, ordered=True)
    finished = (trials["status"] == "ok").to_numpy()
    one_each = np.flatnonzero(firsts(entry, trials["turn"]))
    described = (trials[name].take(one_each).tolist() for name in ("experiment", "turn", "prompt"))
    texts: dict[int, list[tuple[int, str]]] = defaultdict(list)
    owners = {}
    for key, owner, turn, text in zip(entry[one_each].tolist(), *described, strict=True):
        texts[key].append((turn, text))
        owners[key] = owner
    starts = {key: (owners[key], min(texts[key])[1]) for key in range(len(texts))}
    uses = Counter(starts.values())
    tokens = {}
    if alike := [key for key, start in starts.items() if uses[start] > 1]:
        # Only the tokens show earlier messages. They depend on the model, so all come from one configuration.
        own = trials.assign(_entry=entry)[finished & np.isin(entry, alike)]
        own = source.read(own.sort_values(["turn", "config"]).drop_duplicates("_entry"), ["prompt_token_ids"])
        tokens = dict(zip(own["_entry"].tolist(), own["prompt_token_ids"].tolist(), strict=True))
    variants: dict[tuple[Any, str], dict[str, int]] = defaultdict(dict)
    known: dict[tuple[str, int], int] = {}
    clusters = []
    for key, start in starts.items():
        rank = 0
        if uses[start] > 1:
            whole = repr(([text for _, text in sorted(texts[key])], tokens.get(key)))
            rank = variants[start].setdefault(whole, len(variants[start]))
        clusters.append(known.setdefault((start[1], rank), len(known)))
    return np.array(clusters)[entry[finished]]


def adds_to_quality(ok: pd.DataFrame, tags: Sample, config: Codes) -> NDArray[np.bool_]:
    """False for a trial that only times what another generated: a repeat, or one of a latency pass."""
    case = codes(config, ok["experiment"], tags["prompt"], tags["turn"], tags["seed"])
    timed = ok["total_ms"].notna().to_numpy()
    generated = ~timed | (np.bincount(case, ~timed)[case] == 0)
    return generated & firsts(case, generated, ok["prompt_index"], tags["text"])
