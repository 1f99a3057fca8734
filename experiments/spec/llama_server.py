"""A configuration as the body of a request to `llama-server`, and what of it will not carry over."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from experiments.decoding.prompting import TOKEN_IDS, Messages, for_chat, raw_text
from experiments.sampling.constraints import LogitBias
from experiments.sampling.dry import Dry
from experiments.sampling.llama_flags import llama_flags
from experiments.spec.llama_cli import LOST_IN_LLAMA_CPP, in_use, starting_flags
from experiments.spec.settings import Settings

_KEYS = {
    "--temp": "temperature",
    "--typical": "typical_p",
    "--dynatemp-exp": "dynatemp_exponent",
    "--mirostat-ent": "mirostat_tau",
    "--mirostat-lr": "mirostat_eta",
}
"""Any other flag's key is its own name."""

_LOST = LOST_IN_LLAMA_CPP | {
    "thinking": "give the template's own switch to chat_template_kwargs",
    "thinking_budget": "reasoning_budget_tokens counts in its own way",
    "workers": "start llama-server with --parallel",
}


def llama_server(
    settings: Settings, cpus: list[int], files: Mapping[str, Path], messages: Messages
) -> dict[str, Any]:
    """For /v1/chat/completions, or /v1/completions with a `prompt`. The last two keys are for people."""
    biases = [stage for stage in settings.samplers if isinstance(stage, LogitBias)]
    # Unlike llama-cli, the server takes a bias by text.
    stages = [
        stage.model_copy(update={"text": {}}) if stage in biases else stage for stage in settings.samplers
    ]
    chain = llama_flags(stages, settings.context or settings.max_tokens)
    body = _prompt(settings, messages) | {"max_tokens": settings.max_tokens}
    for flag, value in zip(chain.flags[::2], chain.flags[1::2], strict=True):
        if flag == "--samplers":
            body["samplers"] = value.split(";")
        elif flag not in ("--logit-bias", "--dry-sequence-breaker"):
            body[_KEYS.get(flag, flag[2:].replace("-", "_"))] = (
                value if flag == "--grammar" else json.loads(value)
            )
    if "temperature" in body:
        # Otherwise the server's own value applies.
        body.setdefault("dynatemp_range", 0.0)
    if "dry_multiplier" in body:
        breakers = next(stage.breakers for stage in stages if isinstance(stage, Dry))
        body |= {"dry_sequence_breakers": list(breakers)} if breakers else {}
        chain.lost += (
            [] if breakers else ["dry will have the default breakers: llama-server needs at least one"]
        )
    optional = {
        "logit_bias": [list(pair) for stage in biases for pair in (*stage.bias.items(), *stage.text.items())],
        "stop": list(settings.stops(chat=settings.template != "raw")),
        "ignore_eos": settings.ignore_eos,
        "chat_template_kwargs": settings.template_args,
    }
    body |= {key: value for key, value in optional.items() if value}
    if settings.thinking_budget is not None:
        body["reasoning_budget_tokens"] = settings.thinking_budget
    start = starting_flags(settings, cpus, files)
    lost = [line.replace("llama-cli", "llama-server") for line in chain.lost]
    return body | {
        "start_with": shlex.join(["llama-server", *start.flags]),
        "not_carried_over": [*lost, *start.lost, *in_use(settings, _LOST)],
    }


def _prompt(settings: Settings, messages: Messages) -> dict[str, Any]:
    if messages[0]["role"] == TOKEN_IDS:
        return {"prompt": [int(token) for token in messages[0]["content"].split()]}
    if settings.template == "raw":
        return {"prompt": raw_text(messages)}
    return {"messages": for_chat(settings, messages)}
