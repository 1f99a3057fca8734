"""Whole jobs, with all logging on, against a loop over `llama_cpp.Llama` on the same file and threads."""

from concurrent.futures import Executor
from time import perf_counter
from typing import Any

from experiments.benchmarks import peer
from experiments.benchmarks.scratch import Scratch, scratch
from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.engine.files.resolve import resolve_model
from experiments.engine.settings import ModelSettings
from experiments.presets.catalog import prompt_set_file
from experiments.spec.prompts.readers import read_prompts

OURS, PEER = "workbench", "llama-cpp-python"
TOKENS = 64
_QUICK_TOKENS = 16

_CHAIN = peer.chain(peer.SAMPLED["temp"])
_BASE = {"template": "raw", "max_tokens": TOKENS, "ignore_eos": True}


def run(quick: bool, progress: Progress) -> list[Row]:
    path = str(resolve_model(ModelSettings(), lambda message, _: progress(message)).path)
    prompts = [prompt.label for prompt in read_prompts(prompt_set_file("stories"))]
    result = []
    with scratch() as jobs, peer.peer_process() as process:
        for name, chain, sampling in (
            ("greedy", [{"type": "greedy"}], peer.GREEDY),
            ("sampled", _CHAIN, peer.SAMPLED),
        ):
            progress(case := f"q8_0 {name} token", (name == "sampled") / 3)
            base = _BASE | {"samplers": chain, "max_tokens": _QUICK_TOKENS if quick else TOKENS}
            experiment = {"prompts": prompts[:1], "seeds": [1], "base": base}
            result += _per_token(case, jobs, process, path, experiment, sampling, 2 if quick else 21)
        progress("throughput mode", 2 / 3)
        # A quick run times the loop, which is the same for each trial, on fewer of them.
        result += _throughput(jobs, process, path, prompts[:16], 2 if quick else 64, 1 if quick else 3)
    return result


def _per_token(
    case: str, jobs: Scratch, process: Executor, path: str, experiment: Any, sampling: Any, rounds: int
) -> list[Row]:
    (first,) = jobs.run(experiment)
    threads, prompt = first["settings"]["threads"], first["prompt_token_ids"]
    tokens = first["settings"]["max_tokens"]

    def theirs() -> float:
        _, decoding = process.submit(peer.time_tokens, path, threads, [(prompt, tokens, sampling)]).result()
        return decoding / (tokens - 1) * 1e6

    samples = race({OURS: lambda: jobs.run(experiment)[0]["ms_per_token"] * 1e3, PEER: theirs}, rounds)
    return rows(case, samples, PEER, threads=threads)


def _throughput(
    jobs: Scratch, process: Executor, path: str, prompts: list[str], peer_trials: int, rounds: int
) -> list[Row]:
    """Ours is the wall time of the whole job: planning, checking, decoding, scoring and storing."""
    experiment = {
        "prompts": prompts,
        "seeds": [1, 2, 3, 4],
        "mode": "throughput",
        "base": _BASE | {"samplers": _CHAIN},
    }
    trials: list[dict[str, Any]] = []

    def ours() -> float:
        started = perf_counter()
        trials[:] = jobs.run(experiment)
        return (perf_counter() - started) / (len(trials) * TOKENS) * 1e6

    def theirs() -> float:
        chosen = [(trial["prompt_token_ids"], TOKENS, peer.SAMPLED) for trial in trials[:peer_trials]]
        threads = trials[0]["settings"]["threads"]
        total, _ = process.submit(peer.time_tokens, path, threads, chosen).result()
        return total / (len(chosen) * TOKENS) * 1e6

    # Both are warm from the cases before, and ours must go first to give the peer its prompts.
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    samples = dict(zip((OURS, PEER), zip(*pairs, strict=True), strict=True))
    case = f"q8_0 throughput, {len(trials)} sampled trials of {TOKENS} tokens"
    found = rows(case, samples, PEER, threads=trials[0]["settings"]["threads"])
    return [row | {"tokens_per_s": 1e6 / row["median_us"]} for row in found]
