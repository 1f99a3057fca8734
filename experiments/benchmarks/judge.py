"""Judging a stored study, against a bare prefill of the distinct tokens that the judge was given."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from experiments.benchmarks.scratch import scratch
from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.decoding.asking import question_tokens
from experiments.decoding.cache import distinct_tokens
from experiments.engine.context import Context
from experiments.engine.files.resolve import resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import DEFAULT_MODEL
from experiments.metrics.models.questions import BUNDLED
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology
from experiments.spec.judge import JudgeSettings
from experiments.spec.settings import Settings
from experiments.worker.judge import prompt_and_output
from experiments.worker.messages import Judge, Rate

OURS, BARE = "workbench", "bare prefill"
PREFILL = 256
"""Tokens in each of the bare passes, which is about the length of a question."""

CASES: dict[str, dict[str, Any]] = {
    "one criterion": {"criteria": ["coherent"]},
    "three criteria": {"criteria": list(BUNDLED)},
    "prefer": {"prefer": "Which is the better story?"},
}


def run(quick: bool, progress: Progress, model: str | None = None) -> list[Row]:
    """Ours is all of judging: perplexity, the test on spoiled copies, the ratings, and storing them."""
    study = {
        "prompts": {"set": "stories", "limit": 2 if quick else 6},
        "seeds": [1],
        "mode": "throughput",
        "base": {"max_tokens": 16 if quick else 96},
        "configs": {"greedy": {}, "sampled": {"samplers": [{"type": "sample"}]}},
    }
    threads, result = make_plan(read_topology(), PinningSettings()).threads, []
    judges = {
        case: JudgeSettings.parse({"model": model or DEFAULT_MODEL} | own) for case, own in CASES.items()
    }
    path = resolve_model(judges["prefer"], lambda message, _: progress(message)).path
    with scratch() as jobs, Model(path) as loaded, Context(loaded, cells=PREFILL, threads=threads) as context:
        jobs.time(study)
        for done, (case, judge) in enumerate(judges.items()):
            progress(case, done / len(judges))
            sequences = [each for request in jobs.judge(judge)[1] for each in _tokens(loaded, request)]
            tokens = [token for each in sequences for token in each][: distinct_tokens(sequences)]
            contenders = {
                OURS: lambda judge=judge: jobs.judge(judge)[0] * 1e6,
                BARE: lambda tokens=tokens: _prefill_us(context, tokens),
            }
            samples = race(contenders, 1 if quick else 5, warm_up=False)
            result += rows(case, samples, BARE, threads=threads, tokens=len(tokens))
    return result


def _tokens(model: Model, request: Judge | Rate) -> list[list[int]]:
    if isinstance(request, Rate):
        return [question_tokens(model, question) for question in request.questions]
    prompt, output = prompt_and_output(model, Settings.parse(request.settings), request)
    return [prompt + output]


def _prefill_us(context: Context, tokens: Sequence[int]) -> float:
    started = perf_counter()
    for start in range(0, len(tokens), PREFILL):
        context.drop(0)
        context.prefill(tokens[start : start + PREFILL])
    return (perf_counter() - started) * 1e6
