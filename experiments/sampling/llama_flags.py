"""A sampler chain as `llama-cli` flags, and what of it those cannot say."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from experiments.plugins import is_built_in
from experiments.sampling.base import Sampler
from experiments.sampling.chain import RANDOM_SEED
from experiments.sampling.constraints import Grammar, LogitBias
from experiments.sampling.dry import Dry
from experiments.sampling.json_schema import JsonSchema
from experiments.sampling.repetition import WHOLE_CONTEXT, Penalties
from experiments.sampling.reshaping import DynamicTemperature, Temperature
from experiments.sampling.selectors import Greedy, Mirostat, MirostatV2, Sample
from experiments.sampling.truncation import Xtc

_ORDERED: dict[str, tuple[str, dict[str, str]]] = {
    "top_k": ("top_k", {"k": "--top-k"}),
    "top_p": ("top_p", {"p": "--top-p"}),
    "min_p": ("min_p", {"p": "--min-p"}),
    "typical": ("typ_p", {"p": "--typical"}),
    "top_n_sigma": ("top_n_sigma", {"n": "--top-n-sigma"}),
    "xtc": ("xtc", {"p": "--xtc-probability", "threshold": "--xtc-threshold"}),
    "temperature": ("temperature", {"t": "--temp"}),
    "dynamic_temperature": (
        "temperature",
        {"t": "--temp", "range": "--dynatemp-range", "exponent": "--dynatemp-exp"},
    ),
    "penalties": (
        "penalties",
        {
            "repeat": "--repeat-penalty",
            "frequency": "--frequency-penalty",
            "presence": "--presence-penalty",
            "last_n": "--repeat-last-n",
        },
    ),
    "dry": (
        "dry",
        {
            "multiplier": "--dry-multiplier",
            "base": "--dry-base",
            "allowed_length": "--dry-allowed-length",
            "last_n": "--dry-penalty-last-n",
        },
    ),
    "adaptive_p": ("adaptive_p", {"p": "--adaptive-target", "decay": "--adaptive-decay"}),
}
"""The stages that `--samplers` can order: their name there, and the flag of each parameter."""


@dataclass
class LlamaFlags:
    flags: list[str] = field(default_factory=list)
    """Arguments, not yet quoted for a shell."""
    lost: list[str] = field(default_factory=list)
    """One sentence for each thing that will not carry over. Empty if the flags are the whole chain."""


def llama_flags(samplers: Sequence[Sampler], context_size: int, seed: int | None = None) -> LlamaFlags:
    """`seed` is a trial's sampler seed. A window of the whole context becomes `context_size`."""
    result = LlamaFlags()
    selector = samplers[-1]
    is_mirostat = type(selector) in (Mirostat, MirostatV2)
    order: dict[str, list[str]] = {}
    names: list[str] = []
    for index, stage in enumerate(samplers):
        if not is_built_in(type(stage)):
            result.lost.append(f"{stage.type} is a plug-in, which llama.cpp cannot run")
        elif isinstance(stage, LogitBias | Grammar | JsonSchema):
            _add_constraint(result, stage, samplers[:index])
        elif stage.type in _ORDERED:
            name, flags = _ORDERED[stage.type][0], _parameter_flags(stage, context_size)
            if is_mirostat and (type(stage) is not Temperature or names):
                result.lost.append(f"{stage.type} is left out: Mirostat follows only one plain temperature")
            elif order.setdefault(name, flags) != flags:
                result.lost.append(
                    f"a second {stage.type} is left out: llama-cli takes one value for each flag"
                )
            else:
                names.append(name)
                result.lost += _differences(stage, samplers[:index])
        elif type(stage) not in (Greedy, Sample, Mirostat, MirostatV2):
            result.lost.append(f"llama.cpp has no {stage.type} stage")

    if type(selector) is Greedy:
        _end_greedily(result, names, order)
    elif not names:
        # An empty list is not accepted, and a temperature of 1 does nothing.
        names, order = ["temperature"], {"temperature": ["--temp", "1.0"]}
    result.flags += ["--samplers", ";".join(names), *(flag for flags in order.values() for flag in flags)]
    if isinstance(selector, Mirostat | MirostatV2) and is_mirostat:
        version = "1" if isinstance(selector, Mirostat) else "2"
        result.flags += ["--mirostat", version]
        result.flags += ["--mirostat-ent", str(selector.tau), "--mirostat-lr", str(selector.eta)]
    else:
        # A model file can turn Mirostat on, which would replace the whole list.
        result.flags += ["--mirostat", "0"]
    if seed is not None:
        result.flags += ["--seed", str(seed % RANDOM_SEED)]
    return result


def _parameter_flags(stage: Sampler, context_size: int) -> list[str]:
    flags = []
    for parameter, flag in _ORDERED[stage.type][1].items():
        value = getattr(stage, parameter)
        flags += [flag, str(context_size if (parameter, value) == ("last_n", WHOLE_CONTEXT) else value)]
    if isinstance(stage, Dry):
        for breaker in [_escape(breaker) for breaker in stage.breakers] or ["none"]:
            flags += ["--dry-sequence-breaker", breaker]
    return flags


def _escape(breaker: str) -> str:
    """llama-cli unescapes breakers, after it has taken the word none to mean that there are none."""
    escaped = breaker.translate({ord("\\"): r"\\", ord("\n"): r"\n", ord("\r"): r"\r", ord("\t"): r"\t"})
    return r"\x6eone" if escaped == "none" else escaped


def _differences(stage: Sampler, earlier: Sequence[Sampler]) -> list[str]:
    if isinstance(stage, Dry | Penalties) and not stage.include_prompt:
        return [f"{stage.type} will see the prompt: llama-cli has no include_prompt"]
    if isinstance(stage, Xtc) and stage.spare_ends:
        return ["xtc will drop line breaks and end tokens too: llama.cpp has no spare_ends"]
    if stage.type == "xtc" and any(other.type == "xtc" for other in earlier):
        return ["the second xtc will act at the same steps as the first: llama-cli gives both one seed"]
    masking = [other.type for other in earlier if other.type in ("top_n_sigma", "grammar")]
    if masking and (isinstance(stage, DynamicTemperature) or stage.type == "typical"):
        return [
            f"{stage.type} can keep other tokens: llama.cpp lets it see those that {masking[0]} ruled out"
        ]
    return []


def _add_constraint(
    result: LlamaFlags, stage: LogitBias | Grammar | JsonSchema, earlier: Sequence[Sampler]
) -> None:
    if not isinstance(stage, LogitBias):
        if {"--grammar", "--json-schema"} & set(result.flags):
            result.lost.append(f"a second {stage.type} is left out: llama-cli takes one grammar or schema")
        elif isinstance(stage, Grammar):
            result.flags += ["--grammar", stage.grammar]
            result.lost.append(
                "the grammar holds, but the text can differ: llama-cli draws first, and checks afterwards"
            )
        elif stage.column:
            result.lost.append(f"json_schema is left out: give each prompt's {stage.column} to --json-schema")
        else:
            result.flags += ["--json-schema", json.dumps(stage.schema)]
            result.lost.append(
                "the text under json_schema can differ: llama.cpp allows more white space, and fewer keywords"
            )
        return
    for token, amount in stage.bias.items():
        result.flags += ["--logit-bias", f"{token}{amount:+}"]
    if stage.text:
        result.lost.append("logit_bias by text is left out: llama-cli takes token ids only")
    if any(not isinstance(other, LogitBias | Grammar | JsonSchema) for other in earlier):
        result.lost.append("logit_bias moves to the front: llama-cli applies it before every other stage")


def _end_greedily(result: LlamaFlags, names: list[str], order: dict[str, list[str]]) -> None:
    """llama-cli has no greedy selector by name. It has a last top-k of 1, or a last temperature of 0."""
    endings = {"top_k": ["--top-k", "1"], "temperature": ["--temp", "0"]}
    # Neither stage changes which token is best, so one that comes last can be replaced outright.
    while names and names[-1] in endings:
        if (last := names.pop()) not in names:
            del order[last]
    unused = [name for name in endings if name not in order]
    if not unused:
        result.lost.append("temperature is left out: llama-cli needs that flag to be 0 to choose greedily")
        names[:] = [name for name in names if name != "temperature"]
    ending = unused[0] if unused else "temperature"
    names.append(ending)
    order[ending] = endings[ending]
