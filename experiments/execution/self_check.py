"""`workbench doctor --verify`: a trial in a real worker, on its thread pool, against a plain decode."""

from contextlib import closing
from typing import NamedTuple

from experiments.children.call import call_in_child
from experiments.children.control import Control
from experiments.engine.settings import ModelSettings
from experiments.errors import TrialError
from experiments.execution.host import Host
from experiments.execution.work import case_of
from experiments.pinning.plan import make_plan
from experiments.pinning.topology import read_topology
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.settings import Settings
from experiments.worker.messages import Check, Generate, Generated, Setup

TOKENS = 16
_PROMPT = Prompt(text="The lighthouse keeper counted the ships each evening, and wrote their names in")
# In nats. The thread count does not change rounding on the builds that are tested. On one where it does, a
# quantised model magnifies the last bit to tenths, and a faulty pool is off by several.
_TOLERANCE, _F32_TOLERANCE = 0.5, 1e-3


class DecodingCheck(NamedTuple):
    passed: bool
    note: str


def verify_decoding(model_settings: ModelSettings, control: Control) -> DecodingCheck:
    """Raises InputError if the model cannot be loaded."""
    topology = read_topology()
    greedy = {"template": "raw", "samplers": "greedy", "max_tokens": TOKENS, "ignore_eos": True}
    settings = Settings.parse(model_settings.model_dump() | greedy)
    # A pool of one thread hands no work over.
    if make_plan(topology, settings).threads == 1:
        settings = settings.model_copy(update={"threads": 2, "pinning": "none"})
    placement, case = make_plan(topology, settings).placements[0], case_of(_PROMPT, 0)
    try:
        with closing(Host()) as host:
            preflight = host.check(Check(settings.stored(), [(1, case)], None), control)
            request = Generate(Setup(settings.stored(), placement, preflight), case)
            trial: Generated = host.ask(settings, request, control)
        output = trial.generation
        gap = call_in_child(
            "experiments.worker.plain_decode:greedy_gap",
            model_settings,
            trial.prompt_tokens,
            output.token_ids,
            output.logprobs,
        )
    except TrialError as error:
        return DecodingCheck(False, str(error))
    exact = trial.evidence["resolved"]["kv_type"] == trial.evidence["resolved"]["quant"] == "f32"
    passed = gap <= (_F32_TOLERANCE if exact else _TOLERANCE)
    note = (
        f"{len(output.token_ids)} greedy tokens on {placement.threads} threads differ from a plain decode on "
        f"one by up to {gap:.1g} nats"
    )
    return DecodingCheck(passed, note if passed else f"{note}: do not trust results from this build")
