"""A configuration as the arguments of Transformers' `generate`, and what of it will not carry over."""

import itertools
from typing import Any

from experiments.engine.settings import UNQUANTISED
from experiments.plugins import is_built_in
from experiments.sampling.base import Sampler
from experiments.sampling.constraints import LogitBias
from experiments.sampling.repetition import WHOLE_CONTEXT, NoRepeatNgram, Penalties
from experiments.sampling.top_h import TopH
from experiments.spec.llama_cli import in_use
from experiments.spec.settings import Settings

_STAGES = {
    "logit_bias": ("sequence_bias", "bias"),
    "penalties": ("repetition_penalty", "repeat"),
    "no_repeat_ngram": ("no_repeat_ngram_size", "n"),
    "temperature": ("temperature", "t"),
    "top_h": ("top_h", "alpha"),
    "top_k": ("top_k", "k"),
    "top_p": ("top_p", "p"),
    "min_p": ("min_p", "p"),
    "typical": ("typical_p", "p"),
    "epsilon": ("epsilon_cutoff", "p"),
    "eta": ("eta_cutoff", "p"),
}
"""Each stage's argument and parameter, in the one order in which Transformers runs them."""

_ALWAYS_RUN = ("logit_bias", "penalties", "no_repeat_ngram")
_COMMUTING = [
    {"temperature", "top_k"},
    {"min_p", "top_k"},
    *({"no_repeat_ngram", other} for other in ("logit_bias", "penalties", "temperature")),
]
_OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1.0}
"""A checkpoint's own generation_config.json, or Transformers' top-k of 50, fills in what is left out."""

_TEMPLATE, _CONFIG = "give it to apply_chat_template", "set it in the model's config"
_LOST = {
    "lora": "load the PEFT adapter that the GGUF file was made from, and scale it by lora_scale",
    "method": "generate will decode plainly",
    "system": _TEMPLATE,
    "thinking": "give the template's own switch to apply_chat_template",
    "template_args": "give them to apply_chat_template",
    "stop": "generate needs the tokenizer for stop_strings, and keeps the string in its output",
    "raw_stop": "it is among stop_strings only for a raw prompt, and generate keeps the string",
    "heal": "generate needs the tokenizer for token_healing, and heals by its own rule",
    "thinking_budget": "Transformers has no budget for a thought",
    "forced_tokens": "add them to input_ids",
    "depth": "Transformers does not fill the cache first",
    "speculate": "Transformers drafts by its own rules, and takes a draft model as assistant_model",
    "rope": "Transformers computes RoPE itself",
} | {
    name: _CONFIG for name in Settings.model_fields if name.startswith(("yarn_", "rope_freq", "rope_scaling"))
}


def transformers_arguments(settings: Settings) -> dict[str, Any]:
    """With one more key, `not_carried_over`, which a `GenerationConfig` accepts and `generate` does not."""
    lost: list[str] = []
    stages = _stages(settings, lost)
    is_greedy = settings.selector.type == "greedy" or getattr(stages.get("temperature"), "t", 1) == 0
    acting = {name: stage for name, stage in stages.items() if name in _ALWAYS_RUN or not is_greedy}
    if is_greedy and ("typical" in stages or settings.beam_width > 1):
        lost += [
            f"{name} is left out: Transformers runs it only to sample"
            for name in stages
            if name not in acting
        ]
    arguments: dict[str, Any] = {"do_sample": not is_greedy, "repetition_penalty": 1.0} | (
        {} if is_greedy else _OFF
    )
    for name, stage in acting.items():
        key, value = _STAGES[name][0], getattr(stage, _STAGES[name][1])
        if isinstance(stage, LogitBias):
            value = [[[token], amount] for token, amount in value.items()]
        arguments |= {key: value} if value != [] else {}
        lost += _differences(stage)
    lost += _reordered(stages, is_greedy)

    arguments |= {"max_new_tokens": settings.max_tokens, "num_beams": settings.beam_width}
    if settings.beam_width > 1:
        arguments |= {"length_penalty": settings.length_penalty, "early_stopping": settings.early_stopping}
    optional = {
        "min_new_tokens": settings.max_tokens if settings.ignore_eos else settings.min_tokens,
        "stop_strings": list(settings.stops(chat=settings.template != "raw")),
        "token_healing": settings.heal,
        "prompt_lookup_num_tokens": settings.speculate == "lookup" and (settings.draft_tokens or 7),
    }
    arguments |= {key: value for key, value in optional.items() if value}
    for name in ("kv_type", "k_type", "v_type"):
        if (kind := getattr(settings, name)) not in (None, *UNQUANTISED):
            lost.append(f"{name}: Transformers has no {kind} cache")
    if settings.quant not in ("f32", "f16", "bf16"):
        lost.append(f"quant: Transformers runs the checkpoint's own weights, and these were {settings.quant}")
    return arguments | {"not_carried_over": lost + in_use(settings, _LOST)}


def _stages(settings: Settings, lost: list[str]) -> dict[str, Sampler]:
    stages: dict[str, Sampler] = {}
    for stage in settings.samplers:
        if not is_built_in(type(stage)):
            lost.append(f"{stage.type} is a plug-in, which Transformers cannot run")
        elif stage.type in stages:
            lost.append(f"a second {stage.type} is left out: Transformers runs each stage once")
        elif stage.type in _STAGES:
            stages[stage.type] = stage
        elif stage.type not in ("greedy", "sample"):
            lost.append(f"Transformers has no {stage.type} stage")
    return stages


def _differences(stage: Sampler) -> list[str]:
    found = []
    if isinstance(stage, TopH) and stage.rule != "transformers":
        found.append(f"top_h keeps other tokens: its rule is {stage.rule}, and will be transformers")
    if isinstance(stage, LogitBias) and stage.text:
        found.append("logit_bias by text is left out: Transformers takes token ids only")
    if isinstance(stage, Penalties | NoRepeatNgram) and not stage.include_prompt:
        found.append(f"{stage.type} will see the prompt")
    if isinstance(stage, Penalties):
        if stage.frequency or stage.presence:
            found.append("Transformers has no frequency or presence penalty")
        if stage.last_n != WHOLE_CONTEXT and stage.repeat != 1:
            found.append(
                f"the repetition penalty will see the whole context, and not its last {stage.last_n} tokens"
            )
    return found


def _reordered(stages: dict[str, Sampler], is_greedy: bool) -> list[str]:
    rank, found = list(_STAGES).index, []
    for first, second in itertools.combinations(stages, 2):
        if (
            rank(first) < rank(second)
            or {first, second} in _COMMUTING
            or (is_greedy and second not in _ALWAYS_RUN)
        ):
            continue
        found.append(f"the order: Transformers runs {second} before {first}")
        if (first, second) == ("min_p", "temperature"):
            p, t = stages[first].model_dump()["p"], stages[second].model_dump()["t"]
            found[-1] += f", where a min_p of {p ** (1 / t):.4g} keeps the same tokens"
    return found
