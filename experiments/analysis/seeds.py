"""How much the outputs for one prompt differ from seed to seed."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from experiments.analysis.intervals import Values
from experiments.metrics.columns import ACROSS_SEEDS
from experiments.metrics.text.words import WORD

BLEU_ORDER = 4
NAMES = tuple(measure.name for measure in ACROSS_SEEDS)
TEXTS_AT_ONCE = 500

Counts = NDArray[np.int64]


def score_groups(texts: Iterable[str | None], sizes: Sequence[int]) -> Values:
    """Distinct n-grams and self-BLEU, in the order of `NAMES`. Each group of consecutive texts gets a row."""
    remaining, parts = iter(texts), [np.empty((0, len(NAMES)))]
    step = max(TEXTS_AT_ONCE // max(sizes, default=1), 1)
    for start in range(0, len(sizes), step):
        own = np.array(sizes[start : start + step])
        parts.append(_scores(list(itertools.islice(remaining, own.sum())), own))
    return np.concatenate(parts)


def word_codes(texts: Sequence[str | None]) -> tuple[Counts, Counts]:
    """A code for each word of these texts, end to end, and the number of words in each text."""
    # No word spans a space, and finding words is slow, so each different stretch is looked at once.
    stretches = pc.utf8_split_whitespace(
        pa.array([t if isinstance(t, str) else "" for t in texts], pa.large_string())
    )
    ends, encoded = stretches.offsets.to_numpy(), stretches.values.dictionary_encode()
    stretch, words = encoded.indices.to_numpy(), list(map(_words, encoded.dictionary.to_pylist()))
    sizes = np.fromiter(map(len, words), np.int64, len(words))
    codes = pd.factorize(np.fromiter(itertools.chain.from_iterable(words), object, sizes.sum()))[0]
    before = np.append(0, np.cumsum(sizes[stretch]))
    shifts = (np.cumsum(sizes) - sizes)[stretch] - before[:-1]
    return codes[np.repeat(shifts, sizes[stretch]) + np.arange(before[-1])], np.diff(before[ends])


@functools.lru_cache(maxsize=1 << 15)
def _words(stretch: str) -> tuple[str, ...]:
    return (stretch,) if stretch.isascii() and stretch.isalpha() else tuple(WORD.findall(stretch))


def gram_codes(words: Counts, lengths: Counts, scope: Counts) -> Iterator[tuple[Counts, Counts]]:
    """For n from 1 up: a code for each n-gram, and the text that it is in. Only texts of one scope share."""
    text = np.repeat(np.arange(len(lengths)), lengths)
    start, end, gram = np.arange(len(words)), np.cumsum(lengths)[text], scope[text]
    for n in itertools.count():
        whole = start + n < end
        start, end, text = start[whole], end[whole], text[whole]
        gram = pd.factorize(gram[whole] * len(words) + words[start + n])[0]
        yield gram, text


def _scores(texts: Sequence[str | None], sizes: Counts) -> Values:
    words, lengths = word_codes(texts)
    group = np.repeat(np.arange(len(sizes)), sizes)
    distinct, matched = [], []
    for gram, text in itertools.islice(gram_codes(words, lengths, group), BLEU_ORDER):
        owner = np.zeros(gram.max(initial=-1) + 1, np.int64)
        owner[gram] = group[text]
        different, total = (np.bincount(each, minlength=len(sizes)) for each in (owner, group[text]))
        distinct.append(different / np.where(total, total, np.nan))
        matched.append(_clipped_matches(gram, text, len(texts)))
    bleu = _bleu(np.array(matched), lengths, _closest_lengths(lengths, group))
    scored = np.bincount(group, lengths > 0)
    return np.column_stack([*distinct[:-1], np.bincount(group, bleu) / np.where(scored, scored, np.nan)])


def _clipped_matches(gram: Counts, text: Counts, texts: int) -> Values:
    """BLEU's matches of each text against all the others, without going through pairs of texts.

    Every use of an n-gram matches, but for those by which the text that has the most leads the next.
    """
    shared = np.bincount(gram)[gram] > 1
    pairs, uses = np.unique(gram[shared] * texts + text[shared], return_counts=True)
    gram, text = np.divmod(pairs, texts)
    most, next_most = np.zeros((2, gram.max(initial=-1) + 1), np.int64)
    np.maximum.at(most, gram, uses)
    leads = uses == most[gram]
    leads &= np.bincount(gram, leads)[gram] == 1
    np.maximum.at(next_most, gram[~leads], uses[~leads])
    return np.bincount(text, np.minimum(uses, next_most[gram]), texts).astype(np.float64)


def _closest_lengths(lengths: Counts, group: Counts) -> Values:
    """For each text, the length of the other in its group that is nearest; of two, the shorter."""
    order = np.lexsort((lengths, group))
    ranked, apart = lengths[order].astype(float), np.diff(group[order]) != 0
    below = np.append(-np.inf, np.where(apart, -np.inf, ranked[:-1]))
    above = np.append(np.where(apart, np.inf, ranked[1:]), np.inf)
    closest = np.empty(len(lengths))
    closest[order] = np.where(ranked - below <= above - ranked, below, above)
    return closest


def _bleu(matched: Values, lengths: Counts, reference: Values) -> Values:
    """sacrebleu's sentence BLEU, with its exponential smoothing and effective order, for all at once."""
    counted = lengths - np.arange(BLEU_ORDER)[:, None]
    smoothed = np.where(matched > 0, matched, 0.5 ** np.cumsum(matched == 0, axis=0))
    logs = np.where(counted > 0, np.log(smoothed / np.maximum(counted, 1)), 0)
    brevity = np.minimum(1 - reference / np.maximum(lengths, 1), 0)
    bleu = 100 * np.exp(brevity + logs.sum(axis=0) / np.clip(lengths, 1, BLEU_ORDER))
    return np.where(matched[0] > 0, bleu, 0)
