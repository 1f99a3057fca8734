"""The form for settings, drawn from the schema. Its value holds overrides as an experiment file has them.

What a user typed comes back unchecked: `Settings.parse` or `Experiment.parse` explains what is wrong with it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gradio as gr

from experiments.errors import InputError
from workbench.charts.theme import HUES
from workbench.ui.widgets.scripted import scripted
from workbench.ui.widgets.settings_catalog import catalog, opencl

_SCRIPTS = [
    Path(__file__).with_name(f"settings_{part}.js") for part in ("fields", "chain", "editor", "columns")
]

KNOBS = ("samplers", "beam_width", "pinning", "rope")
SHARED = ("model", "quant", "template", "max_tokens")
_COMMAND_LINE_ONLY = ("rope_kernel",)
"""The server takes no kernel from a page. One that a cloned experiment has is kept, and can be removed."""


def columns_form(value: dict[str, Any], least: int = 1, most: int = 64, **options: Any) -> gr.HTML:
    """An experiment's `base` above a card for each of its `configs`. See `to_columns` and `from_columns`."""
    layout = {
        "shared": SHARED,
        "knobs": KNOBS,
        "without": _COMMAND_LINE_ONLY,
        "hues": HUES,
        "least": least,
        "most": most,
    }
    return scripted(
        value, _SCRIPTS, (catalog, opencl), layout=layout, elem_classes="settings-form", **options
    )


def to_columns(base: Mapping[str, Any], configs: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    # A list, because JavaScript would put names that are numbers first.
    listed = [{"name": name, "settings": dict(settings)} for name, settings in configs.items()]
    return {"base": dict(base), "configs": listed or [{"name": "default", "settings": {}}]}


def from_columns(value: Mapping[str, Any]) -> dict[str, Any]:
    """The `base` and `configs` keys of an experiment."""
    configs: dict[str, Any] = {}
    for position, config in enumerate(value["configs"], 1):
        name = config["name"].strip() or f"column {position}"
        if name in configs:
            raise InputError(f"two configurations are named {name!r}: rename one")
        configs[name] = config["settings"]
    return {"base": value["base"], "configs": configs}
