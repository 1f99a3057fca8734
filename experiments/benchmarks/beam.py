"""Beam steps and batched searches against bare batches, and a whole search against Transformers'."""

import functools
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from time import perf_counter

import numpy as np

from experiments.benchmarks.bare import bare_batches_us
from experiments.benchmarks.scratch import scratch
from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.context import Context
from experiments.engine.files.resolve import ModelFile, resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import DEFAULT_MODEL, ModelSettings, Quant
from experiments.methods.selection import generate_alone
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology

_TEXT = "The town council met on Tuesday to discuss the future of the old harbour. "
# Width, prompt tokens and new tokens. Attention covers the cache in blocks of 256 cells, and the bare
# decode frees none: these sizes keep it within the same block as the search.
_STEP_CASES = ((2, 8, 16), (4, 8, 16), (8, 8, 16), (16, 8, 8), (8, 128, 8))
_SEARCH_CASES = ((4, 8, 12), (8, 8, 12))
_SEARCHES, _WIDTH = 16, 4
_CASES = len(_STEP_CASES) + len(_SEARCH_CASES)


def run(quick: bool, progress: Progress) -> list[Row]:
    threads = make_plan(read_topology(), PinningSettings()).threads
    results = []
    with Model(path := _default_model("q8_0", progress).path) as model:
        for done, (width, prompt_length, new_tokens) in enumerate(_STEP_CASES):
            case = f"q8_0 step, width {width}, prompt {prompt_length}"
            progress(case, done / _CASES)
            prompt = _prompt(model, prompt_length)
            results += _steps(case, model, prompt, _settings(width, new_tokens), threads, 2 if quick else 9)
        progress("q8_0 batched searches", len(_STEP_CASES) / _CASES)
        results += _batched(model, str(path), threads, *((4, 1) if quick else (32, 5)))
    return results + _searches(threads, 2 if quick else 9, progress)


def _default_model(quant: Quant, progress: Progress) -> ModelFile:
    say_once = functools.cache(progress)
    return resolve_model(ModelSettings(quant=quant), lambda message, _: say_once(message))


def _prompt(model: Model, length: int) -> list[int]:
    return model.tokenize(_TEXT * length)[:length]


def _settings(width: int, new_tokens: int) -> DecodingSettings:
    return DecodingSettings.parse({"beam_width": width, "max_tokens": new_tokens, "ignore_eos": True})


def _context(model: Model, prompt_length: int, new_tokens: int, width: int, threads: int) -> Context:
    cells = prompt_length + width * new_tokens
    return Context(model, cells=cells, sequences=width, threads=threads)


class _Alternator(Watcher):
    """Runs a step of each rival after each step of the search, so that all of them meet the same noise."""

    def __init__(self, context: Context, rivals: dict[str, Callable[[], object]]) -> None:
        self.kv_bytes, self._context = 0, context
        self.step_us: dict[str, list[float]] = {name: [] for name in ("workbench", *rivals)}
        self._rivals = rivals
        self._resumed: float | None = None

    def step(self) -> bool:
        if self._resumed is not None:
            self.step_us["workbench"].append((perf_counter() - self._resumed) * 1e6)
            for name, rival in self._rivals.items():
                started = perf_counter()
                rival()
                self.step_us[name].append((perf_counter() - started) * 1e6)
        self.kv_bytes = max(self.kv_bytes, self._context.state_bytes())
        self._resumed = perf_counter()
        return False


def _bare_steps(context: Context, prompt: Sequence[int], width: int, new_tokens: int) -> Callable[[], object]:
    """Each call does nothing but decode one token on each of `width` sequences that share the prompt."""
    context.clear()
    tokens = np.argsort(context.prefill(prompt))[-width:].tolist()
    for sequence in range(1, width):
        context.fork(0, sequence)
    positions, sequences = iter(range(len(prompt), len(prompt) + new_tokens)), np.arange(width)
    return lambda: context.decode(tokens, next(positions), sequences)


def _steps(
    case: str, model: Model, prompt: list[int], settings: DecodingSettings, threads: int, rounds: int
) -> list[Row]:
    width, new_tokens = settings.beam_width, settings.max_tokens
    samples: dict[str, list[float]] = {}
    with ExitStack() as stack:
        beams, bare, single = (
            stack.enter_context(_context(model, len(prompt), new_tokens, sequences, threads))
            for sequences in (width, width, 1)
        )
        for context in (beams, bare, single):
            context.prefill(prompt[:2])  # Warm-up.
        for _ in range(rounds):
            alternator = _Alternator(
                beams,
                {
                    "bare-decode": _bare_steps(bare, prompt, width, new_tokens),
                    "single-decode": _bare_steps(single, prompt, 1, new_tokens),
                },
            )
            generate_alone(beams, settings, prompt, 0, alternator, len(prompt) + new_tokens)
            for name, times in alternator.step_us.items():
                samples.setdefault(name, []).append(statistics.fmean(times))
        kv_bytes = {"workbench": alternator.kv_bytes, "bare-decode": bare.state_bytes()}
        kv_bytes["single-decode"] = single.state_bytes()
    results = rows(case, samples, "bare-decode", threads=threads)
    for row, against_single in zip(results, rows(case, samples, "single-decode"), strict=True):
        row |= {"single_steps": against_single["ratio"], "kv_bytes": kv_bytes[row["impl"]]}
    return results


def _batched(model: Model, path: str, threads: int, new_tokens: int, rounds: int) -> list[Row]:
    """Ours is a whole job in throughput mode, with planning, scoring and storing."""
    base = {"model": path, "threads": threads, "template": "raw", "beam_width": _WIDTH, "ignore_eos": True}
    base["max_tokens"] = new_tokens
    study = {
        "prompts": {"set": "stories", "limit": _SEARCHES},
        "seeds": [1],
        "mode": "throughput",
        "base": base,
    }
    with scratch() as jobs, Context(model, cells=4096, sequences=32, threads=threads) as context:
        prompts = [trial["prompt_token_ids"] for trial in jobs.run(study)]
        bare = functools.partial(bare_batches_us, context, prompts, _WIDTH, new_tokens - 1)
        samples = race({"workbench": lambda: jobs.time(study) * 1e6, "bare-decode": bare}, rounds)
    case = f"q8_0 throughput, {_SEARCHES} searches of width {_WIDTH}, {new_tokens} tokens"
    return rows(case, samples, "bare-decode", threads=threads)


def _searches(threads: int, rounds: int, progress: Progress) -> list[Row]:
    file = _default_model("f32", progress)
    peer = None
    if find_spec("transformers") and find_spec("torch"):
        from experiments.benchmarks.transformers_peer import TransformersPeer

        progress("Loading Transformers")
        peer = TransformersPeer(DEFAULT_MODEL, file.revision, threads)
    else:
        progress("Transformers is not installed, so it is not raced: install the bench extra")
    results = []
    with Model(file.path) as model:
        for done, (width, prompt_length, new_tokens) in enumerate(_SEARCH_CASES, len(_STEP_CASES)):
            case = f"f32 search, width {width}, {new_tokens} tokens"
            progress(case, done / _CASES)
            prompt = _prompt(model, prompt_length)
            with _context(model, prompt_length, new_tokens, width, threads) as context:
                contenders = {
                    "workbench": functools.partial(_search_us, context, prompt, _settings(width, new_tokens))
                }
                if peer:
                    contenders["transformers"] = functools.partial(peer.search_us, prompt, width, new_tokens)
                samples = race(contenders, rounds)
            results += rows(case, samples, "transformers" if peer else "workbench", threads=threads)
    return results


def _search_us(context: Context, prompt: list[int], settings: DecodingSettings) -> float:
    started = perf_counter()
    generate_alone(context, settings, prompt, 0, Watcher(), len(prompt) + settings.max_tokens)
    return (perf_counter() - started) * 1e6
