"""What took effect in a trial, read back from the worker."""

from typing import Any

from experiments.decoding.guide import Guide
from experiments.decoding.method import MAIN
from experiments.decoding.prompting import uses_chat
from experiments.engine import library
from experiments.engine.context_params import cache_types, uses_flash_attention
from experiments.engine.rope_overrides import layers_reached
from experiments.engine.settings import BATCH
from experiments.engine.weights_read import cpu_moe_layers
from experiments.spec.settings import ADAPTER, Settings
from experiments.worker.loaded_model import LoadedAdapter
from experiments.worker.placement import Observed
from experiments.worker.resources import Resources
from experiments.worker.sizing import Fitted
from storage.records import Evidence


def evidence_of(resources: Resources, settings: Settings, fitted: Fitted, observed: Observed) -> Evidence:
    link, model = resources.rope(settings), resources.loaded[MAIN].model
    k_type, v_type = cache_types(model, settings)
    evidence: Evidence = {
        "resolved": {
            "revision": resources.loaded[MAIN].file.revision,
            "quant": resources.loaded[MAIN].file.quant,
            "template": "chat" if uses_chat(model, settings) else "raw",
            "context": fitted.capacity,
            "kv_type": settings.kv_type or (v_type if settings.k_type else k_type),
            "flash_attention": uses_flash_attention(model, settings),
        },
        "thread_cpus": observed.thread_cpus,
        "runtime_cpus": observed.runtime_cpus,
        "rope_device": link.device if link else None,
        "forgotten_turns": fitted.forgotten_turns,
    }
    if settings.k_type or settings.v_type:
        evidence["resolved"] |= {"k_type": k_type, "v_type": v_type}
    if settings.ubatch != BATCH:
        evidence["resolved"]["ubatch"] = resources.ubatch()
    if observed.prefill_cpus:
        evidence["prefill_cpus"] = observed.prefill_cpus
    if settings.cpu_moe:
        evidence["cpu_moe_layers"] = cpu_moe_layers(model)
    if isinstance(adapter := resources.in_use(settings).get(ADAPTER), LoadedAdapter):
        evidence["lora_weights"] = adapter.weights
    if reached := layers_reached(model, settings):
        evidence["rope_layers"] = reached
    if settings.heal:
        evidence["healed"] = fitted.tokens[len(Guide(model, settings, fitted.tokens).prompt) :]
    return evidence


def environment_of(resources: Resources, settings: Settings) -> dict[str, Any]:
    link, models = resources.rope(settings), resources.in_use(settings)
    others = {role: held.describe() for role, held in models.items() if role != MAIN}
    return {
        MAIN: models[MAIN].describe(),
        **({"other_models": others} if others else {}),
        "llama_build": library.build_info(),
        "rope": {"device": link.device, "kernel_sha256": link.kernel_sha256} if link else {},
        "samplers": settings.plugin_hashes,
    }
