"""Greedy speculation against plain decoding, and lookup against llama-cpp-python's own."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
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
    with scratch() as jobs, peer.peer_process() as process:
        for kind in ("edit", "code", "story") if large else ("edit", "story"):
            progress(case := f"{model.partition('/')[2]}, {kind}")
            own = [prompt.text for prompt in prompts if prompt.columns["kind"] == kind]
            experiment = {"prompts": own[: 1 if quick else 3 if large else None], "seeds": [1], "base": base}
            times = rounds or (2 if quick else 3 if large else 5)
            result += _race(case, jobs, experiment, drafting, None if large else (process, path), times)
    return result


def _race(
    case: str,
    jobs: Scratch,
    experiment: Mapping[str, Any],
    drafting: dict[str, str],
    peers: tuple[Executor, str] | None,
    rounds: int,
) -> list[Row]:
    """Microseconds for each token after a prompt's first. A job warms itself up."""
    ours, trials = drafting["speculate"], {}

    def job(name: str, settings: dict[str, str]) -> float:
        found = trials[name] = jobs.run({**experiment, "configs": {name: settings}})
        return (
            1e3 * sum(each["decode_ms"] or 0 for each in found) / sum(each["n_tokens"] - 1 for each in found)
        )

    contenders: dict[str, Callable[[], float]] = {
        PLAIN: partial(job, PLAIN, {}),
        ours: partial(job, ours, drafting),
    }
    if peers:
        process, path = peers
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
    return [
        row | {"tokens_per_s": 1e6 / row["median_us"]} | (evidence if row["impl"] == ours else {})
        for row in rows(case, samples, ours)
    ]
