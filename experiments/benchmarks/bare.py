"""Forward passes and nothing else: the floor under any way of decoding that makes the same batches."""

from collections.abc import Sequence
from time import perf_counter

from experiments.engine.context import Context


def bare_batches_us(context: Context, prompts: Sequence[Sequence[int]], each: int, steps: int) -> float:
    """Evaluate each prompt, and then `steps` tokens on `each` sequences that share it, in full batches."""
    together = context.sequences // each
    context.clear()
    started = perf_counter()
    for first in range(0, len(prompts), together):
        lengths: list[int] = []
        for sequence in range(context.sequences):
            context.drop(sequence)
        for place, prompt in enumerate(prompts[first : first + together]):
            context.prefill(prompt, place * each)
            for sequence in range(1, each):
                context.fork(place * each, place * each + sequence)
            lengths += [len(prompt)] * each
        sequences = range(len(lengths))
        for step in range(steps):
            context.decode([100 + step + n for n in sequences], [n + step for n in lengths], sequences)
    return (perf_counter() - started) * 1e6
