"""Greedy speculation against plain decoding, and lookup against llama-cpp-python's own."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from experiments.benchmarks import peer
from experiments.benchmarks.scratch import Scratch, scratch
from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.engine.files.resolve import resolve_model
from experiments.engine.settings import DEFAULT_MODEL, ModelSettings
from experiments.presets.catalog import prompt_set_file
from experiments.spec.prompts.readers import read_prompts

LARGE_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PLAIN = "plain"
_FIXED = (1, 2, 4, 8, 16, 32)
_DISTURBED = "after a disturbed warm-up"
_SPIN = "import time\nend = time.time() + 300\nwhile time.time() < end: pass"
_PEER_DRAFTS = (10, 2)
"""The default of `LlamaPromptLookupDecoding`, and what its makers advise for a CPU."""


def run(quick: bool, progress: Progress, large: bool = False, rounds: int | None = None) -> list[Row]:
    prompts = read_prompts(prompt_set_file("speculation"))
    model = LARGE_MODEL if large else DEFAULT_MODEL
    path = str(resolve_model(ModelSettings(model=model), lambda message, _: progress(message)).path)
    base = {"model": model, "max_tokens": 32 if quick else 64}
    drafting = {"speculate": "lookup"}
    if large:
        drafting = {"speculate": "draft", "draft_model": DEFAULT_MODEL, "draft_quant": "q4_0"}
    result = []
    with scratch() as jobs, scratch() as disturbed, peer.peer_process() as process:
        if not large:
            with _busy_machine():
                disturbed.run({"prompts": ["Hello"], "base": base | drafting | {"max_tokens": 2}})
        for kind in ("edit", "code", "story") if large else ("edit", "story"):
            progress(case := f"{model.partition('/')[2]}, {kind}")
            own = [prompt.text for prompt in prompts if prompt.columns["kind"] == kind]
            experiment = {"prompts": own[: 1 if quick else 3 if large else None], "seeds": [1], "base": base}
            times = rounds or (2 if quick else 3 if large else 5)
            result += _race(
                case, jobs, experiment, drafting, None if large else (process, path, disturbed), times
            )
    return result


@contextmanager
def _busy_machine() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            spinning = stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN]))
            stack.callback(spinning.kill)
        yield


def _race(
    case: str,
    jobs: Scratch,
    experiment: Mapping[str, Any],
    drafting: dict[str, Any],
    peers: tuple[Executor, str, Scratch] | None,
    rounds: int,
) -> list[Row]:
    """Microseconds for each token after a prompt's first. A job warms itself up."""
    ours, trials = drafting["speculate"], {}

    def job(name: str, settings: Mapping[str, Any], on: Scratch = jobs) -> float:
        found = trials[name] = on.run({**experiment, "configs": {name: settings}})
        return (
            1e3 * sum(each["decode_ms"] or 0 for each in found) / sum(each["n_tokens"] - 1 for each in found)
        )

    contenders: dict[str, Callable[[], float]] = {
        PLAIN: partial(job, PLAIN, {}),
        ours: partial(job, ours, drafting),
    }
    if peers:
        process, path, disturbed = peers
        contenders |= {
            f"{ours} {n}": partial(job, f"{ours} {n}", drafting | {"draft_tokens": n}) for n in _FIXED
        }
        contenders[_DISTURBED] = partial(job, _DISTURBED, drafting, disturbed)
        contenders[PLAIN]()
        calls = [(each["prompt_token_ids"], each["n_tokens"], peer.GREEDY) for each in trials[PLAIN]]

        def theirs(most: int) -> float:
            threads = trials[PLAIN][0]["settings"]["threads"]
            _, decoding = process.submit(peer.time_tokens, path, threads, calls, most).result()
            return decoding / sum(count - 1 for _, count, _ in calls) * 1e6

        contenders |= {f"llama-cpp-python lookup {most}": partial(theirs, most) for most in _PEER_DRAFTS}
    samples = race(contenders, rounds, warm_up=False)
    pairs = list(zip(trials[PLAIN], trials[ours], strict=True))
    evidence = {
        "tokens_per_step": sum(each["tokens_per_step"] or 1 for each in trials[ours]) / len(pairs),
        "outputs_that_differ": sum(plain["token_ids"] != drafted["token_ids"] for plain, drafted in pairs),
    }
    fixed = [name for name in samples if name.startswith(f"{ours} ")]
    adaptive = []
    if best := min(fixed, key=lambda name: statistics.median(samples[name]), default=None):
        own = {name: samples[name] for name in (ours, _DISTURBED, best)}
        adaptive = rows(f"{case}, against the best fixed length", own, best)
    return adaptive + [
        row | {"tokens_per_s": 1e6 / row["median_us"]} | (evidence if row["impl"] == ours else {})
        for row in rows(case, samples, ours)
    ]
