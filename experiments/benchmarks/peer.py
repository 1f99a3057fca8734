"""llama-cpp-python's own high-level loop, as its users run it: with its defaults, in a process of its own."""

import math
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from time import perf_counter
from typing import Any

GREEDY = {"temp": 0.0}
SAMPLED = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temp": 0.8}
"""Its defaults."""

Call = tuple[Sequence[int], int, dict[str, float]]
"""A prompt, the tokens to generate, and how they are sampled."""


def chain(temperature: float) -> list[dict[str, Any]]:
    """Ours that does the same as its defaults."""
    filters = [{"type": name, name[-1]: SAMPLED[name]} for name in ("top_k", "top_p", "min_p")]
    return [*filters, {"type": "temperature", "t": temperature}]


@contextmanager
def peer_process() -> Iterator[ProcessPoolExecutor]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield process


@cache
def _llama(path: str, threads: int, context: int, lookup: int) -> Any:
    import llama_cpp
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    return llama_cpp.Llama(
        path,
        n_ctx=context,
        n_threads=threads,
        n_threads_batch=threads,
        draft_model=LlamaPromptLookupDecoding(num_pred_tokens=lookup) if lookup else None,
        logits_all=bool(lookup),
        verbose=False,
    )


def time_tokens(path: str, threads: int, calls: Sequence[Call], lookup: int = 0) -> tuple[float, float]:
    """Seconds for all, and seconds after each prompt's first token. `lookup` is the most tokens to draft.

    `generate` is the leanest way in: it makes no text and checks no stop string.
    """
    longest = max(len(prompt) + count + lookup for prompt, count, _ in calls)
    llama = _llama(path, threads, math.ceil(longest / 512) * 512, lookup)
    llama.reset()
    started, decoding = perf_counter(), 0.0
    for prompt, count, sampling in calls:
        # It keeps the cache of a prefix that it has just seen, as a user's loop would have it do.
        tokens = llama.generate(prompt, **sampling)
        next(tokens)
        first = perf_counter()
        for _ in range(count - 1):
            next(tokens)
        decoding += perf_counter() - first
    return perf_counter() - started, decoding
