"""What holding the output to a JSON Schema costs against a token, beside a grammar for the same text."""

import itertools
from collections.abc import Callable

from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.decoding.prompting import prompt_tokens
from experiments.decoding.records import Timing, Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.context import Context
from experiments.engine.files.resolve import resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import ModelSettings
from experiments.methods.selection import generate_alone
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology

PEOPLE = ("a lighthouse keeper", "a baker in Lyon", "a retired astronaut", "a violin maker", "a night nurse")
PROMPT = "Invent {}. Answer in JSON with name, age, skills and a one-sentence biography."
CELLS, OUTPUT_TOKENS = 512, 64
FIELDS = {
    "name": {"type": "string"},
    "age": {"type": "integer"},
    "skills": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
    "biography": {"type": "string"},
}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}
GRAMMAR = r"""
root ::= "{\"name\":" " "? text comma "\"age\":" " "? whole comma "\"skills\":" " "? list comma last
last ::= "\"biography\":" " "? text "}"
list ::= "[" (text (comma text){0,2})? "]"
text ::= "\"" ([^"\\\x00-\x1F\x7F] | "\\" ["\\bfnrt])* "\""
whole ::= "-"? ("0" | [1-9] [0-9]*)
comma ::= "," " "?
"""
STAGES: dict[str, dict] = {"json_schema": {"schema": SCHEMA}, "grammar": {"grammar": GRAMMAR}}


def run(quick: bool, progress: Progress) -> list[Row]:
    path = resolve_model(ModelSettings(), lambda message, _: progress(message)).path
    threads = make_plan(read_topology(), PinningSettings()).threads
    with Model(path) as model, Context(model, cells=CELLS, threads=threads) as context:
        progress("constraints against a token")
        contenders = {
            name: _timer(context, [{"type": name} | own], _in_chain) for name, own in STAGES.items()
        }
        samples = race(contenders | {"token": _timer(context, [], _in_model)}, 5 if quick else 20)
        return rows("constraint against a token", samples, "token", vocab=model.n_vocab, threads=threads)


def _in_chain(timing: Timing) -> float:
    """The whole choice of a token counts, the selector and the text included."""
    return timing.sampling_ms / len(timing.step_ms)


def _in_model(timing: Timing) -> float:
    return (sum(timing.step_ms) - timing.prefill_ms - timing.sampling_ms) / (len(timing.step_ms) - 1)


def _timer(context: Context, filters: list[dict], part_ms: Callable[[Timing], float]) -> Callable[[], float]:
    settings = DecodingSettings.parse(
        {"samplers": [*filters, {"type": "greedy"}], "max_tokens": OUTPUT_TOKENS}
    )
    people = itertools.cycle(PEOPLE)

    def time_one_output() -> float:
        messages = [{"role": "user", "content": PROMPT.format(next(people))}]
        prompt = prompt_tokens(context.model, settings, messages)
        timing = generate_alone(context, settings, prompt, 0, Watcher(), CELLS).timing
        assert timing is not None
        return part_ms(timing) * 1e3

    return time_one_output
