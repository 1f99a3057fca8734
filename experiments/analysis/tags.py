"""Which prompt, seed, round and machine each trial belongs to, as small integers."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from experiments.analysis.study import OUTPUT, Source

TAGS = ("row", "prompt", "turn", "seed", "run", "round", "machine", "text")
SAMPLE = np.dtype([("value", np.float64), ("weight", np.float64), *((tag, np.int64) for tag in TAGS)])

Sample = NDArray[np.void]
"""Records of `SAMPLE`. `row` indexes `Samples.ok`, and is -1 for a failed trial. `round` is -1
outside rounds, and the other tags are codes. `weight` is 0 unless the mean is over tokens or votes."""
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


def tag_trials(trials: pd.DataFrame, source: Source) -> Sample:
    """A record for each trial, whatever its status."""
    tags = np.zeros(len(trials), SAMPLE)
    if trials.empty:
        return tags
    finished = (trials["status"] == "ok").to_numpy()
    tags["row"] = np.where(finished, np.cumsum(finished) - 1, -1)
    tags["turn"] = codes(trials["turn"], ordered=True)
    tags["prompt"] = _clusters(trials, finished, source)
    tags["seed"] = codes(trials["seed"], ordered=True)
    tags["run"] = codes(trials["experiment"], tags["seed"], trials["repeat"], ordered=True)
    in_round = trials["round"].notna()
    tags["round"] = np.where(in_round, codes(trials["experiment"], trials["round"], ordered=True), -1)
    texts = trials[OUTPUT] if OUTPUT in trials else source.read(trials, ["text"])["text"].fillna("")
    tags["text"] = np.where(finished, codes(texts), -1)
    return tags


def case_keys(tags: Sample, by_seed: bool = True) -> Codes:
    """One number for each prompt, turn and seed, the same in every configuration."""
    return tags["prompt"] << 42 | tags["turn"] << 21 | (tags["seed"] if by_seed else 0)


def _clusters(trials: pd.DataFrame, finished: NDArray[np.bool_], source: Source) -> Codes:
    """A code for each trial's prompt, shared by a conversation's turns and by all experiments.

    A prompt is known by its first text. Different ones that start alike are told apart by their order, and
    a prompt that is simply listed twice stays one.
    """
    listed = trials["prompt_index"]
    entry = codes(trials["experiment"], trials["prompt"] if listed.isna().any() else listed, ordered=True)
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
    return np.array(clusters)[entry]


def adds_to_quality(ok: pd.DataFrame, tags: Sample, config: Codes) -> NDArray[np.bool_]:
    """False for a trial that only times what another generated: a repeat, or one of a latency pass."""
    case = codes(config, ok["experiment"], tags["prompt"], tags["turn"], tags["seed"])
    timed = ok["total_ms"].notna().to_numpy()
    generated = ~timed | (np.bincount(case, ~timed)[case] == 0)
    return generated & firsts(case, generated, ok["prompt_index"], tags["text"])
