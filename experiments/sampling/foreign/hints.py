"""The line to write for a setting that other tools have at the top level."""

import json
from collections.abc import Mapping
from typing import Any

_STAGES = {
    "repetition_penalty": ("penalties", "repeat"), "repeat_penalty": ("penalties", "repeat"),
    "rep_pen": ("penalties", "repeat"), "frequency_penalty": ("penalties", "frequency"),
    "presence_penalty": ("penalties", "presence"), "no_repeat_ngram_size": ("no_repeat_ngram", "n"),
    "dry_multiplier": ("dry", "multiplier"), "temperature": ("temperature", "t"),
    "temp": ("temperature", "t"),
    "top_h": ("top_h", "alpha"), "top_n_sigma": ("top_n_sigma", "n"), "top_k": ("top_k", "k"),
    "top_p": ("top_p", "p"), "min_p": ("min_p", "p"), "typical_p": ("typical", "p"),
    "epsilon_cutoff": ("epsilon", "p"), "eta_cutoff": ("eta", "p"), "tfs": ("tail_free", "p"),
    "top_a": ("top_a", "a"), "xtc_probability": ("xtc", "p"),
}  # fmt: skip
"""Each one's stage and parameter, in Transformers' order."""

_RENAMED = {
    "num_beams": "beam_width", "max_new_tokens": "max_tokens", "n_predict": "max_tokens",
    "min_new_tokens": "min_tokens", "stop_strings": "stop", "n_ctx": "context", "n_gpu_layers": "gpu_layers",
    "n_threads": "threads", "system_prompt": "system", "token_healing": "heal",
    "n_ubatch": "ubatch", "n_threads_batch": "prefill_threads", "threads_batch": "prefill_threads",
    "cache_type_k": "k_type", "cache_type_v": "v_type", "n_cpu_moe": "cpu_moe", "lora_path": "lora",
}  # fmt: skip


def line_for(key: object, beside: Mapping[Any, Any]) -> str | None:
    """What says here what `key` says elsewhere. One chain takes in all the samplers that are `beside` it."""
    if key in _RENAMED:
        return f"{_RENAMED[str(key)]}: {_shown(beside[key])}"
    if key not in _STAGES and key != "do_sample":
        return None
    stages: dict[str, dict[str, Any]] = {}
    for name, (stage, parameter) in _STAGES.items():
        if name in beside:
            # Without it, a frequency penalty would bring the stage's default repetition penalty along.
            stages.setdefault(stage, {"repeat": 1} if stage == "penalties" else {})[parameter] = beside[name]
    if beside.get("do_sample") is False or not stages:
        stages["sample" if beside.get("do_sample") else "greedy"] = {}
    written = (
        ", ".join([f"type: {stage}", *(f"{name}: {_shown(value)}" for name, value in parameters.items())])
        for stage, parameters in stages.items()
    )
    return f"samplers: [{', '.join('{' + stage + '}' for stage in written)}]"


def axis_for(key: str) -> str | None:
    """The same for an axis of a sweep or a search."""
    if key in _STAGES:
        stage, parameter = _STAGES[key]
        return f"write samplers.{stage}.{parameter}, and put {{type: {stage}}} in samplers"
    return f"write {_RENAMED[key]}" if key in _RENAMED else None


def _shown(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)[:60]
