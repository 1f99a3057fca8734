"""What the settings that are left to the workbench will come to, as far as is known without the model."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from experiments.engine.files.resolve import names_a_gguf
from experiments.errors import EXPECTED
from experiments.pinning.plan import make_plan
from experiments.pinning.topology import Topology, read_topology
from experiments.spec.settings import Settings, with_overrides

MOST_COLUMNS = 64


def resolved(columns: Mapping[str, Any]) -> list[dict[str, str]]:
    """For the shared settings, and then for each column. One that is at fault resolves nothing."""
    topology, base = read_topology(), columns["base"]
    own = [base | config["settings"] for config in columns["configs"][:MOST_COLUMNS]]
    return [_resolved(topology, given) for given in (base, *own)]


def _resolved(topology: Topology, given: Mapping[str, Any]) -> dict[str, str]:
    found: dict[str, str] = {}
    with suppress(*EXPECTED):
        settings = Settings.parse(with_overrides({}, given))
        found |= _cache(settings, settings.quant == "f32")
        # A GGUF file keeps its own type, and a page may not have the server open whatever it names.
        if names_a_gguf(settings.model, settings.revision):
            usual, at_f32 = _cache(settings, False), _cache(settings, True)
            found |= {
                name: text if text == at_f32[name] else f"{text}, or {at_f32[name]} at F32"
                for name, text in usual.items()
            }
        plan = make_plan(topology, settings)
        found |= {"threads": str(plan.threads), "prefill_threads": str(plan.threads), "pinning": plan.policy}
    return found


def _cache(settings: Settings, is_f32: bool) -> dict[str, str]:
    keys, values = settings.cache_types(is_f32)
    return {
        "kv_type": keys if keys == values else f"{keys}/{values}",
        "k_type": keys,
        "v_type": values,
        "flash_attention": "on" if settings.attends_by_flash(is_f32) else "off",
    }
