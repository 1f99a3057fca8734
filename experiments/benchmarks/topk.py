"""Top-k implementations on real logits, and what a whole sampler chain costs against a token."""

import itertools
from collections.abc import Callable
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np

from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.engine.context import Context
from experiments.engine.files.resolve import resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import ModelSettings
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology
from experiments.plugins import is_built_in
from experiments.sampling.base import TOP_KS
from experiments.sampling.candidates import Logits
from experiments.sampling.chain import Chain
from experiments.sampling.chains import NAMED_CHAINS
from experiments.sampling.settings import SamplingSettings
from experiments.sampling.top_k import checked_select

KS = (1, 10, 40, 100, 1000)
VOCABULARIES = (32_000, 65_000, 128_000, 262_000)
PROMPT = "The town council met on Tuesday to discuss"
OUTPUT_TOKENS = 200
REAL_ROWS = 64
STEPS_A_SAMPLE = 8
"""DRY does most of its work at a minority of steps, which a median of single steps would leave out."""
CHAINS = {
    "llama.cpp": NAMED_CHAINS["llama.cpp"],
    "llama.cpp + dry": NAMED_CHAINS["llama.cpp + dry"],
    "llama.cpp + numpy dry": [{"type": "dry", "impl": "numpy"}, *NAMED_CHAINS["llama.cpp"]],
}


def run(quick: bool, progress: Progress) -> list[Row]:
    path = resolve_model(ModelSettings(), lambda message, _: progress(message)).path
    threads = make_plan(read_topology(), PinningSettings()).threads
    with Model(path) as model, Context(model, cells=2 * OUTPUT_TOKENS, threads=threads) as context:
        progress("sampler chains against a token")
        story = _Story(context)
        contenders = {name: story.chain_timer(name) for name in CHAINS} | {"token": story.time_forward_pass}
        samples = race(contenders, 20 if quick else 80)
        chain_rows = rows(
            "chain against a token", samples, "token", k=None, vocab=model.n_vocab, threads=threads
        )
        real = np.stack([story.next_logits() for _ in range(REAL_ROWS)])
    result = []
    for done, vocab in enumerate(VOCABULARIES, 1):
        progress(f"top-k over {vocab:,} logits", done / (len(VOCABULARIES) + 1))
        pool = resize(real, vocab)
        for k in KS:
            result += race_top_k(pool, k, rounds=REAL_ROWS - 1 if quick else 400)
    return result + chain_rows


def resize(real: Logits, vocab: int) -> Logits:
    """Rows of real logits, cut or extended to another vocabulary.

    Tokenizers number tokens from common to rare, so a smaller vocabulary is the first tokens, and a larger
    one adds tokens like those of the rarer half. Noise keeps the added ones from being exact ties.
    """
    rng, have = np.random.default_rng(0), real.shape[1]
    added = real[:, rng.integers(have // 2, have, max(vocab - have, 0))]
    added += 0.25 * rng.standard_normal(added.shape, np.float32)
    return np.ascontiguousarray(np.concatenate([real[:, :vocab], added], axis=1))


def race_top_k(pool: Logits, k: int, rounds: int) -> list[Row]:
    """Every registered top-k, and argmax, from one row of raw logits to k ordered ids and their logits."""
    logits = np.empty_like(pool[0])
    frozen = logits.view()
    frozen.flags.writeable = False

    def timer(select: Callable[[Logits, int], Any]) -> Callable[[], float]:
        fresh = itertools.cycle(pool)

        def time_once() -> float:
            # Newly written, as the model leaves them, and the same row for every contender of a round.
            logits[:] = next(fresh)
            started = perf_counter()
            frozen[select(frozen, k)]
            return (perf_counter() - started) * 1e6

        return time_once

    contenders = {"argmax": timer(lambda row, _: row.argmax())}
    for name, cls in TOP_KS.all().items():
        impl = cls()
        if not is_built_in(cls):
            for row in pool:
                checked_select(impl, row, k)
        contenders[name] = timer(impl.select)
    return rows(f"k={k} vocab={len(logits)} f32", race(contenders, rounds), "native", k=k, vocab=len(logits))


class _Story:
    """One text that the contenders take turns to extend, so that each runs straight after a forward pass.

    That pass sweeps the processor's caches, and a chain timed in a loop of its own would look far cheaper.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._prompt = context.model.tokenize(PROMPT)
        self._seeds = itertools.count()
        self._begin()

    def _begin(self) -> None:
        self._context.clear()
        self._context.prefill(self._prompt[:-1])
        self._tokens, seed = list(self._prompt), next(self._seeds)
        self._chains = {
            name: Chain(
                SamplingSettings.parse({"samplers": stages}).samplers,
                self._context.model,
                self._prompt,
                seed,
                self._context.cells,
            )
            for name, stages in CHAINS.items()
        }

    def _step(self, name: str = "llama.cpp + dry") -> tuple[Logits, float, float]:
        """Add a token with the named chain: the logits, and microseconds in the model and in the chain."""
        ended = self._tokens[-1] in self._context.model.end_tokens
        if ended or len(self._tokens) >= len(self._prompt) + OUTPUT_TOKENS:
            self._begin()
        chain = self._chains[name]
        started = perf_counter()
        logits = self._context.decode(self._tokens[-1:], len(self._tokens) - 1, 0)[0]
        model_s = perf_counter() - started
        started = perf_counter()
        token = chain.pick(logits)
        chain.accept(token)
        chain_s = perf_counter() - started
        for other in self._chains.values():
            if other is not chain:
                other.accept(token)
        self._tokens.append(token)
        return logits, model_s * 1e6, chain_s * 1e6

    def next_logits(self) -> Logits:
        return self._step()[0].copy()

    def time_forward_pass(self) -> float:
        return fmean(self._step()[1] for _ in range(STEPS_A_SAMPLE))

    def chain_timer(self, name: str) -> Callable[[], float]:
        return lambda: fmean(self._step(name)[2] for _ in range(STEPS_A_SAMPLE))
