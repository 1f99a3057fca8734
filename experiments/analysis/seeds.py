"""How much the outputs for one prompt differ from seed to seed."""

from collections import Counter
from collections.abc import Hashable, Sequence

from experiments.metrics.words import WORD

BLEU_ORDER = 4


def across_seeds(texts: Sequence[str]) -> dict[str, float | None]:
    """`distinct_1` to `distinct_3` and `self_bleu`, of one text for each of two or more seeds."""
    words = [WORD.findall(text) for text in texts]
    scores: dict[str, float | None] = {}
    matched, counted = [], []
    for n in range(1, BLEU_ORDER + 1):
        counts = [Counter(zip(*(text[start:] for start in range(n)), strict=False)) for text in words]
        counted.append([max(len(text) - n + 1, 0) for text in words])
        matched.append(_clipped_matches(counts))
        if n < BLEU_ORDER:
            total = sum(counted[-1])
            scores[f"distinct_{n}"] = len(set().union(*counts)) / total if total else None
    return scores | {"self_bleu": _self_bleu(matched, counted)}


def _clipped_matches(counts: Sequence[Counter[tuple[str, ...]]]) -> list[int]:
    """BLEU's matches of each text against all the others, in linear time where pairs would be quadratic.

    The k-th use of an n-gram matches if another text also has a k-th use.
    """
    seen: set[Hashable] = set()
    shared: set[Hashable] = set()
    uses = []
    for count in counts:
        own: set[Hashable] = set(count)
        if len(own) < count.total():
            own.update((gram, use) for gram, times in count.items() if times > 1 for use in range(1, times))
        shared |= seen & own
        seen |= own
        uses.append(own)
    return [len(own & shared) for own in uses]


def _self_bleu(matched: list[list[int]], counted: list[list[int]]) -> float | None:
    from sacrebleu.metrics import BLEU

    lengths = counted[0]
    scores = []
    for index, length in enumerate(lengths):
        if length:
            others = lengths[:index] + lengths[index + 1 :]
            closest = min((abs(other - length), other) for other in others)[1]
            correct, total = ([order[index] for order in table] for table in (matched, counted))
            bleu = BLEU.compute_bleu(correct, total, length, closest, "exp", effective_order=True)
            scores.append(min(bleu.score, 100.0))
    return sum(scores) / len(scores) if scores else None
