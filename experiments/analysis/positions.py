"""Values along an output, in bins of positions, so that a curve needs no trial's whole list twice."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from experiments.analysis.intervals import Values
from experiments.analysis.samples import Samples
from experiments.analysis.seeds import TEXTS_AT_ONCE, gram_codes, word_codes
from experiments.analysis.tagged_trials import Rows
from experiments.metrics.text.words import SPAN_WORDS

MOST_BINS = 20


class Binned(NamedTuple):
    middles: list[float]
    """Of each bin, counting positions from 0."""
    means: Values
    """A line for each finished trial, with NaN in the bins that it does not reach."""


def step_times(samples: Samples) -> Binned:
    return binned(
        samples.kept("steps", samples.tags["row"], lambda rows: sums(samples.read(rows, "token_ms")))
    )


def repeats(samples: Samples) -> Binned:
    """Whether each word 4-gram occurred earlier in its output."""

    def compute(rows: Rows) -> Values:
        texts, parts = samples.read(rows, "text"), [sums([])]
        while page := list(itertools.islice(texts, TEXTS_AT_ONCE)):
            words, lengths = word_codes(page)
            grams = gram_codes(words, lengths, np.arange(len(page)))
            gram, text = next(itertools.islice(grams, SPAN_WORDS - 1, None))
            # Codes are given out in order, so a new one is above all before it.
            again = np.append(False, gram[1:] <= np.maximum.accumulate(gram)[:-1])[: len(gram)]
            parts.append(_sums(again, np.bincount(text, minlength=len(page))))
        return np.vstack(parts)

    return binned(samples.kept("repeats", samples.tags["row"], compute))


def sums(series: Iterable[Sequence[float] | None]) -> Values:
    """For each: its length, and its sum in each bin. It is what to keep, and what `binned` takes."""
    remaining, parts = iter(series), [np.empty((0, MOST_BINS + 1))]
    while page := [
        each if isinstance(each, Sequence) else () for each in itertools.islice(remaining, TEXTS_AT_ONCE)
    ]:
        lengths = np.fromiter(map(len, page), np.int64)
        parts.append(_sums(np.fromiter(itertools.chain.from_iterable(page), float), lengths))
    return np.vstack(parts)


def binned(kept: Values) -> Binned:
    """In the bins of the longest. Widths are powers of two, so those of a shorter one merge exactly."""
    lengths = kept[:, 0].astype(np.int64)
    longest = int(lengths.max(initial=0))
    width = int(_widths(np.array(longest)))
    starts = np.arange(0, longest, width)
    totals, own = np.zeros((len(kept), MOST_BINS)), _widths(lengths)
    for narrow in np.unique(own).tolist():
        edges = np.arange(0, MOST_BINS, width // narrow)
        totals[own == narrow, : len(edges)] = np.add.reduceat(kept[own == narrow, 1:], edges, axis=1)
    counts = np.clip(lengths[:, None] - starts, 0, width)
    middles = (starts + np.minimum(starts + width, longest) - 1) / 2
    return Binned(middles.tolist(), totals[:, : len(starts)] / np.where(counts, counts, np.nan))


def _widths(lengths: np.ndarray) -> np.ndarray:
    return 2 ** np.ceil(np.log2(np.maximum(lengths / MOST_BINS, 1))).astype(np.int64)


def _sums(values: np.ndarray, lengths: np.ndarray) -> Values:
    owner = np.repeat(np.arange(len(lengths)), lengths)
    position = np.arange(len(values)) - (np.cumsum(lengths) - lengths)[owner]
    bins = owner * MOST_BINS + position // _widths(lengths)[owner]
    return np.column_stack(
        [lengths, np.bincount(bins, values, len(lengths) * MOST_BINS).reshape(-1, MOST_BINS)]
    )
