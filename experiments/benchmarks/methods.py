"""Decoding methods against bare forward passes, against one sweep point, and against Transformers."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from time import perf_counter
from typing import Any

from experiments.benchmarks.bare import bare_batches_us
from experiments.benchmarks.scratch import scratch
from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.decoding.branch import Branch
from experiments.decoding.method import MAIN, Method
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.stepper import generate
from experiments.decoding.trial import Asked, Request
from experiments.engine.context import Context
from experiments.engine.files.resolve import resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import DEFAULT_MODEL, ModelSettings
from experiments.methods.selection import method_of
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology

OURS, BARE = "workbench", "bare batches"
_PROMPT, _NEGATIVE = "The town council met on Tuesday to discuss the old harbour.", "A recipe for soup:"
_SAMPLES = 8
_BEST_OF = {"samplers": "nucleus", "method": {"type": "best_of", "n": _SAMPLES}}
_GUIDANCE = {"method": {"type": "guidance", "negative_prompt": _NEGATIVE}}


class _SpelledOut(Method):
    """Plain decoding, as a user's plug-in would write it."""

    async def decode(self, branch: Branch) -> Branch:
        while not branch.done:
            branch.append(branch.draw(await branch.logits()))
        return branch


def run(quick: bool, progress: Progress, rounds: int | None = None) -> list[Row]:
    threads = make_plan(read_topology(), PinningSettings()).threads
    tokens, times = (8, 2) if quick else (16, 21)
    path = resolve_model(ModelSettings(), lambda message, _: progress(message)).path
    result = []
    with Model(path) as model, Context(model, cells=512, sequences=_SAMPLES + 1, threads=threads) as context:
        ours, prompts = partial(_trial_us, context, tokens), list(map(model.tokenize, (_PROMPT, _NEGATIVE)))
        bare = partial(bare_batches_us, context, steps=tokens - 1)
        races: dict[str, dict[str, Callable[[], float]]] = {
            "plain decoding": {
                "plug-in": partial(ours, {"method": _SpelledOut()}),
                "built-in": partial(ours, {}),
            },
            f"best_of {_SAMPLES}": {
                OURS: partial(ours, _BEST_OF),
                BARE: partial(bare, prompts[:1], _SAMPLES),
            },
            "guidance": {OURS: partial(ours, _GUIDANCE), BARE: partial(bare, prompts, 1)},
        }
        for done, (name, contenders) in enumerate(races.items()):
            progress(case := f"q8_0 {name}, {tokens} tokens", done / 5)
            result += rows(case, race(contenders, rounds or times), list(contenders)[-1], threads=threads)
    result += _sweep(2 if quick else 8, tokens, rounds or (1 if quick else 5), progress)
    return result + _against_transformers(threads, tokens, rounds or (2 if quick else 7), progress)


def _trial_us(context: Context, tokens: int, given: dict[str, Any]) -> float:
    """The wall time of one trial, with what it does off its own clock."""
    settings, model = (
        DecodingSettings.parse(given | {"max_tokens": tokens, "ignore_eos": True}),
        context.model,
    )
    request = Request(
        method_of(settings), settings, model.tokenize(_PROMPT), 0, 512, Asked(retold=model.tokenize)
    )
    started = perf_counter()
    generate({MAIN: context}, request, Watcher())
    return (perf_counter() - started) * 1e6


def _sweep(prompts: int, tokens: int, rounds: int, progress: Progress) -> list[Row]:
    progress(case := f"best_of on {prompts} prompts, {tokens} tokens", 3 / 5)
    base = _BEST_OF | {"template": "raw", "max_tokens": tokens, "ignore_eos": True}
    alone = {
        "prompts": {"set": "stories", "limit": prompts},
        "seeds": [1],
        "mode": "throughput",
        "base": base,
    }
    swept = alone | {"sweep": {"method.n": [1, 2, 4, _SAMPLES], "method.by": ["logprob", "confidence"]}}
    with scratch() as jobs:
        studies = {"n = 1, 2, 4, 8 and two choosers": swept, "n = 8 alone": alone}
        contenders = {name: partial(lambda own: jobs.time(own) * 1e6, own) for name, own in studies.items()}
        return rows(case, race(contenders, rounds), "n = 8 alone")


def _against_transformers(threads: int, tokens: int, rounds: int, progress: Progress) -> list[Row]:
    if not (find_spec("transformers") and find_spec("torch")):
        progress("Transformers is not installed, so it is not raced: install the bench extra")
        return []
    from experiments.benchmarks.transformers_peer import TransformersPeer

    progress("Loading Transformers", 4 / 5)
    file = resolve_model(ModelSettings(quant="f32"), lambda message, _: progress(message))
    peer, result = TransformersPeer(DEFAULT_MODEL, file.revision, threads), []
    with (
        Model(file.path) as model,
        Context(model, cells=512, sequences=_SAMPLES + 1, threads=threads) as context,
    ):
        prompt: Sequence[int] = model.tokenize(_PROMPT)
        for name, given, theirs in (
            ("guidance", _GUIDANCE, partial(peer.guidance_us, prompt, model.tokenize(_NEGATIVE), tokens)),
            (f"best_of {_SAMPLES}", _BEST_OF, partial(peer.best_of_us, prompt, _SAMPLES, tokens)),
        ):
            samples = race({OURS: partial(_trial_us, context, tokens, given), "transformers": theirs}, rounds)
            result += rows(f"f32 {name}, {tokens} tokens", samples, "transformers", threads=threads)
    return result
