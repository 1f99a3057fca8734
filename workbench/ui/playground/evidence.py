"""What each knob did in a trial, from what the worker read back."""

from collections.abc import Mapping
from typing import Any

from experiments.analysis.wording import count, number
from experiments.pinning.cpu_lists import format_cpus
from storage.records import Outcome
from workbench.ui.inspect.method import facts
from workbench.ui.settings.labels import label_of

_THREADS_NAMED = 16


def evidence(settings: Mapping[str, Any], outcome: Outcome) -> dict[str, list[str]]:
    """For each knob its value, and then a line for each fact."""
    measures: dict[str, Any] = outcome.measures or {}
    method = settings.get("method")
    knobs = {
        "Samplers": [
            " → ".join(label_of(stage["type"]) for stage in settings["samplers"]),
            f"Took {number(100 * measures['sampling_ms'] / measures['total_ms'])}% of the run time",
        ],
        "Method": [label_of(method["type"]), *facts(method, outcome)] if method else [],
        "Beams": _beams(settings, outcome),
        "Pinning": _pinning(settings, outcome, measures),
        "RoPE": _rope(settings, outcome, measures) + _rope_layers(outcome),
        "Speculation": _speculation(settings, outcome, measures),
        "LoRA": _adapter(settings, outcome),
        "Resolved": _resolved(outcome),
    }
    return {knob: lines for knob, lines in knobs.items() if lines}


def _speculation(settings: Mapping[str, Any], outcome: Outcome, measures: Mapping[str, Any]) -> list[str]:
    if (steps := (outcome.evidence or {}).get("speculation")) is None:
        return []
    drafted = count(sum(map(len, steps["drafted"])), "drafted tokens")
    lines = [settings["speculate"], f"{sum(steps['accepted']):,} of {drafted} accepted"]
    if measures.get("tokens_per_step") is not None:
        lines.append(f"{number(measures['tokens_per_step'])} tokens a step")
    return lines


def _resolved(outcome: Outcome) -> list[str]:
    """What the worker made of the settings that were left to it."""
    evidence = outcome.evidence or {}
    found = evidence["resolved"]
    lines = [
        found["quant"],
        f"{found['template']} template",
        f"flash attention {'on' if found['flash_attention'] else 'off'}",
        f"{found['k_type']} keys, {found['v_type']} values"
        if "k_type" in found
        else f"{found['kv_type']} KV cache",
        f"context of {count(found['context'], 'tokens')}",
    ]
    if "ubatch" in found:
        lines.append(f"micro-batches of {count(found['ubatch'], 'tokens')}")
    if layers := evidence.get("cpu_moe_layers"):
        lines.append(f"experts of layers {format_cpus(layers)} on the CPU")
    return lines


def _adapter(settings: Mapping[str, Any], outcome: Outcome) -> list[str]:
    if not (weights := (outcome.evidence or {}).get("lora_weights")):
        return []
    return [f"scale {settings['lora_scale']:g}", f"applied to {count(weights, 'weight tensors')}"]


def _rope_layers(outcome: Outcome) -> list[str]:
    return [
        f"{label_of(name)} reached " + (f"layers {format_cpus(layers)}" if layers else "no layer")
        for name, layers in (outcome.evidence or {}).get("rope_layers", {}).items()
    ]


def _beams(settings: Mapping[str, Any], outcome: Outcome) -> list[str]:
    if settings["beam_width"] == 1 or not outcome.beams:
        return [f"width {settings['beam_width']}"]
    return [
        f"width {settings['beam_width']}",
        f"{count(len(outcome.tree or ()), 'candidates')} in the tree",
        f"best score {outcome.beams[0]['score']:.4f}",
    ]


def _pinning(settings: Mapping[str, Any], outcome: Outcome, measures: Mapping[str, Any]) -> list[str]:
    found = outcome.evidence or {}
    policy = found["resolved"]["pinning"]
    lines = [policy if policy == settings["pinning"] else f"{settings['pinning']} chose {policy}"]
    if not (threads := found.get("thread_cpus")):
        return [*lines, "this system does not report threads' CPUs"]
    places = [format_cpus(cpus) for cpus in threads]
    every = format_cpus(cpu for cpus in threads for cpu in cpus)
    if any(len(cpus) > 1 for cpus in threads):
        lines.append(f"{count(len(threads), 'threads')} free to run on CPUs {every}")
    elif len(threads) == 1:
        lines.append(f"1 thread on CPU {every}")
    else:
        listed = ", ".join(places) if len(threads) <= _THREADS_NAMED else every
        lines.append(f"{len(threads)} threads on CPUs {listed}")
    if team := found.get("prefill_cpus"):
        where = format_cpus(cpu for cpus in team for cpu in cpus)
        lines.append(f"{count(len(team), 'threads')} for the prompt, on CPUs {where}")
    if measures.get("migrations") is not None and measures.get("context_switches") is not None:
        lines.append(
            f"{count(measures['migrations'], 'migrations')}, "
            f"{measures['context_switches']:,} context switches"
        )
    return lines


def _rope(settings: Mapping[str, Any], outcome: Outcome, measures: Mapping[str, Any]) -> list[str]:
    if settings["rope"] == "native":
        return ["native", "ggml's own op"]
    device = (outcome.evidence or {}).get("rope_device")
    lines = [settings["rope"], count(measures["rope_calls"], "calls") + (f" on {device}" if device else "")]
    if measures.get("rope_ms_per_token") is not None:
        parts = {"kernel": "kernel", "transfer": "launch and transfer", "hook": "hook"}
        split = ", ".join(
            f"{label} {number(measures[f'rope_{part}_ms_per_token'])}" for part, label in parts.items()
        )
        lines.append(f"{number(measures['rope_ms_per_token'])} ms a token: {split}")
    if measures.get("drift_max_logit") is not None:
        lines.append(
            f"drift from native: logits by up to {number(measures['drift_max_logit'])}, "
            f"KL {number(measures['drift_kl'])}, top-1 agreement {number(100 * measures['drift_top1'])}%"
        )
    return lines
