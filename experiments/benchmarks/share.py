"""Whole jobs that share work, against `share: false`, `llama_cpp.Llama`, `llama-server`, and their floor."""

import shutil
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack
from time import perf_counter
from typing import Any, NamedTuple

from experiments.benchmarks import peer, server_peer
from experiments.benchmarks.scratch import Scratch, scratch
from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.benchmarks.word_problems import FIVE_SHOT
from experiments.engine.context import Context
from experiments.engine.files.resolve import resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import ModelSettings
from experiments.presets.catalog import prompt_set_file
from experiments.spec.prompts.readers import read_prompts

OURS, UNSHARED, PEER, FLOOR = "shared", "share: false", "llama-cpp-python", "floor"
_BATCH = 32
_Chains = tuple[list[dict[str, Any]], dict[str, float]]
"""A chain, and the nearest that `Llama` has."""


class _Study(NamedTuple):
    what: str
    prompts: list[str]
    tokens: int
    configs: list[_Chains]


def _studies() -> list[_Study]:
    stories, *others = (
        [prompt.label for prompt in read_prompts(prompt_set_file(name))]
        for name in ("stories", "instructions", "code")
    )
    temperatures = [(peer.chain(t), peer.SAMPLED | {"temp": t}) for t in (0.3, 0.6, 0.9, 1.2)]
    dry: list[_Chains] = [
        ([{"type": "dry", "multiplier": step / 5}, {"type": "greedy"}], peer.GREEDY) for step in range(1, 11)
    ]
    unrelated = [*stories, *others[0], *others[1]][:64]
    return [
        _Study("five-shot questions, 4 temperatures", FIVE_SHOT, 32, temperatures),
        _Study("stories, 10 greedy DRY settings", stories[:12], 96, dry),
        _Study("sampled trials with nothing to share", unrelated, 64, [(peer.chain(0.8), peer.SAMPLED)]),
    ]


def run(quick: bool, progress: Progress, rounds: int | None = None) -> list[Row]:
    path = str(resolve_model(ModelSettings(), lambda message, _: progress(message)).path)
    if not shutil.which(server_peer.PROGRAM):
        progress(f"{server_peer.PROGRAM} is not on the path, so it is not raced")
    result = []
    with scratch() as jobs, peer.peer_process() as process:
        for done, study in enumerate(studies := _studies()):
            if quick:
                study = study._replace(
                    prompts=study.prompts[: len(study.prompts) // 6], tokens=study.tokens // 4
                )
            progress(case := f"{len(study.prompts)} {study.what}, {study.tokens} tokens", done / len(studies))
            result += _race(case, study, jobs, process, path, rounds or (1 if quick else 3))
    return result


def _race(case: str, study: _Study, jobs: Scratch, process: Executor, path: str, rounds: int) -> list[Row]:
    experiment = {
        "prompts": study.prompts,
        "seeds": [1],
        "mode": "throughput",
        "base": {"template": "raw", "max_tokens": study.tokens, "ignore_eos": True},
        "configs": {str(place): {"samplers": chain} for place, (chain, _) in enumerate(study.configs)},
    }
    # It loads the model, and gives the others their tokens, threads and distinct work.
    trials, work = sorted(jobs.run(experiment), key=lambda trial: trial["prompt_index"]), jobs.shared_work()
    threads = trials[0]["settings"]["threads"]
    # Prompt by prompt, which is the order in which its own prefix reuse saves most.
    calls = [
        (trial["prompt_token_ids"], study.tokens, study.configs[int(trial["config"])][1]) for trial in trials
    ]
    process.submit(peer.time_tokens, path, threads, calls[-1:]).result()

    def job(share: bool) -> Callable[[], float]:
        return lambda: jobs.time(experiment | {"share": share}) * 1e6

    contenders = {
        OURS: job(True),
        UNSHARED: job(False),
        PEER: lambda: process.submit(peer.time_tokens, path, threads, calls).result()[0] * 1e6,
        FLOOR: lambda: _floor(path, threads, work["prompt_tokens_evaluated"], work["steps_evaluated"]) * 1e6,
    }
    with ExitStack() as stack:
        if shutil.which(server_peer.PROGRAM):
            seconds = stack.enter_context(server_peer.server(path, threads))
            bodies = [_body(trial, study) for trial in trials]
            contenders[server_peer.PROGRAM] = lambda: seconds(bodies) * 1e6
        return rows(case, race(contenders, rounds, warm_up=False), OURS, threads=threads, **work)


def _body(trial: dict[str, Any], study: _Study) -> dict[str, Any]:
    """The same trial for llama-server, whose defaults are those of `peer.SAMPLED`."""
    (first, *_), sampling = study.configs[int(trial["config"])]
    dry = {"dry_multiplier": first["multiplier"]} if first["type"] == "dry" else {}
    own = {"prompt": trial["prompt_token_ids"], "n_predict": study.tokens, "temperature": sampling["temp"]}
    return own | dry | {"ignore_eos": True}


def _floor(path: str, threads: int, prompt_tokens: int, steps: int) -> float:
    """Seconds for bare forward passes over as many tokens, in full batches and with no cache to attend to."""
    with Model(path) as model, Context(model, cells=512, sequences=_BATCH, threads=threads) as context:
        context.prefill(range(context.batch_size))
        started = perf_counter()
        for done in range(0, prompt_tokens, context.batch_size):
            context.drop(0)
            context.prefill(range(min(context.batch_size, prompt_tokens - done)))
        for done in range(0, steps, _BATCH):
            size = min(_BATCH, steps - done)
            for sequence in range(size):
                context.drop(sequence)
            context.decode(range(size), 0, range(size))
        return perf_counter() - started
