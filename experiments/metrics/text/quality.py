"""Built-in metrics that need only the output: likelihood and repetition."""

import math
from typing import ClassVar

from experiments.metrics.metric import Metric, Output
from experiments.metrics.text import words


def rep(text: str, n: int) -> float | None:
    lengths = words.repeat_lengths(text)[n - 1 :]
    return sum(length >= n for length in lengths) / len(lengths) if lengths else None


class Perplexity(Metric):
    name = "perplexity"
    label = "Perplexity"
    definition = (
        "exp of the mean negative log-probability of the output's tokens, under the model's untouched "
        "distribution. Loops lower it."
    )
    better = "neither"
    bounds = (1, None)
    ratio = True

    def score(self, output: Output) -> float | None:
        count = len(output.logprobs)
        return math.exp(-math.fsum(output.logprobs) / count) if count else None


class Repetition(Metric):
    n: ClassVar[int]
    better = "lower"
    unit = "share"
    bounds = (0, 1)

    def score(self, output: Output) -> float | None:
        return rep(output.text, self.n)


class Rep2(Repetition):
    name = "rep_2"
    label = "Repeated 2-grams"
    definition = "1 - different word 2-grams / all word 2-grams."
    n = 2


class Rep3(Repetition):
    name = "rep_3"
    label = "Repeated 3-grams"
    definition = "1 - different word 3-grams / all word 3-grams."
    n = 3


class Rep4(Repetition):
    name = "rep_4"
    label = "Repeated 4-grams"
    definition = "1 - different word 4-grams / all word 4-grams."
    n = 4


class Diversity(Metric):
    name = "diversity"
    label = "Diversity"
    definition = "The product of 1 - rep-n for n = 2, 3 and 4."
    better = "higher"
    unit = "0-1"
    bounds = (0, 1)

    def score(self, output: Output) -> float | None:
        shares = [share for n in (2, 3, 4) if (share := rep(output.text, n)) is not None]
        return math.prod(1 - share for share in shares) if len(shares) == 3 else None


class EndsInLoop(Metric):
    name = "ends_in_loop"
    label = "Ends in a loop"
    definition = "1 if the output ends with the same phrase of two or more tokens three times in a row."
    better = "lower"
    unit = "share"
    bounds = (0, 1)
    binary = True

    def score(self, output: Output) -> float | None:
        tokens = output.token_ids[:-1] if output.finish_reason == "eos" else output.token_ids
        return float(words.ends_in_loop(tokens)) if len(tokens) else None


class LongestRepeat(Metric):
    name = "longest_repeat"
    label = "Longest repeated span"
    definition = "The longest run of words that occurs twice. The two may overlap."
    better = "lower"
    unit = "words"
    bounds = (0, None)

    def score(self, output: Output) -> float | None:
        return max(words.repeat_lengths(output.text), default=None)


class Echo(Metric):
    name = "echo"
    label = "Echo of earlier replies"
    definition = "The share of a reply's word 4-grams that occur in an earlier reply of the conversation."
    better = "lower"
    unit = "share"
    bounds = (0, 1)

    def score(self, output: Output) -> float | None:
        if not output.earlier_replies or not (grams := words.ngrams(output.answer or "", words.SPAN_WORDS)):
            return None
        earlier = {gram for reply in output.earlier_replies for gram in words.ngrams(reply, words.SPAN_WORDS)}
        return sum(gram in earlier for gram in grams) / len(grams)
