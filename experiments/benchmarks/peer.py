"""llama-cpp-python's own high-level loop, as its users run it: with its defaults, in a process of its own."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from time import perf_counter
from typing import Any


@contextmanager
def peer_process() -> Iterator[ProcessPoolExecutor]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield process


@cache
def _llama(path: str, threads: int) -> Any:
    import llama_cpp

    return llama_cpp.Llama(path, n_threads=threads, n_threads_batch=threads, verbose=False)


def time_tokens(
    path: str, threads: int, prompts: Sequence[Sequence[int]], count: int, sampling: dict[str, float]
) -> tuple[float, float]:
    """Seconds for all, and seconds after each prompt's first token.

    `generate` is the leanest way in: it makes no text and checks no stop string.
    """
    llama = _llama(path, threads)
    started, decoding = perf_counter(), 0.0
    for prompt in prompts:
        # It keeps the cache of a prefix that it has just seen, as a user's loop over seeds would have it do.
        tokens = llama.generate(prompt, **sampling)
        next(tokens)
        first = perf_counter()
        for _ in range(count - 1):
            next(tokens)
        decoding += perf_counter() - first
    return perf_counter() - started, decoding
