"""Renaming users' stored metrics that have the name of one of the workbench's own columns.

The migration and the import of bundles each do it once. `kl` becomes `plugin_kl`.
"""

from collections.abc import Collection, Mapping
from typing import Any

# fmt: off
TAKEN = frozenset({
    "answer", "reasoning", "extracted", "columns", "rope_layers", "reasoning_tokens", "accept_rate",
    "tokens_per_step", "draft_ms", "verify_ms", "kl", "top1_agreement", "tokens_spent", "gflops",
    "cut_off", "embedder", "embedder_sha256",
    "lora_sha256", "lora_weights", "prefill_cpus", "cpu_moe_layers",
})
"""Columns whose names an earlier release let a metric have."""
# fmt: on


def new_name(name: str, others: Collection[str] = ()) -> str:
    name = f"plugin_{name}"
    return new_name(name, others) if name in others else name


def rename_in_trial(metrics: dict[str, Any], evidence: Mapping[str, Any] | None) -> dict[str, str]:
    """In place. Returns the new names by the old."""
    new = {name: new_name(name, metrics) for name in TAKEN.intersection(metrics)}
    for values in (metrics, (evidence or {}).get("score_errors") or {}):
        for name in new.keys() & values.keys():
            values[new[name]] = values.pop(name)
    return new


def rename_in_experiment(definition: dict[str, Any], new: Mapping[str, str]) -> None:
    """In place. Beside such a metric, the workbench's own column was called `workbench_NAME`."""
    new = {**new, **{f"workbench_{name}": name for name in new}}
    if primary := definition.get("primary"):
        definition["primary"] = [new.get(name, name) for name in primary]
    tune = definition.get("tune") or {}
    for part, key in ((tune, "maximize"), (tune, "minimize"), (tune.get("bound") or {}, "metric")):
        if part.get(key) in new:
            part[key] = new[part[key]]
