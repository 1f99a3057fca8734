"""The form for settings, drawn from the schema. Its value holds overrides as an experiment file has them.

What a user typed comes back unchecked: `Settings.parse` or `Experiment.parse` explains what is wrong with it.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from experiments.errors import InputError
from experiments.spec.settings import Settings, with_overrides
from workbench.charts.theme import HUES
from workbench.ui.kit.panel import Blamed, controls

KNOBS = ("samplers", "beam_width", "pinning", "rope", "method")
SHARED = ("model", "quant", "template", "max_tokens")
_COMMAND_LINE_ONLY = ("rope_kernel",)
"""The server takes no kernel from a page. One that a cloned experiment has is kept, and can be removed."""


def columns_editor(value: dict[str, Any], elem_id: str, most: int, least: int = 1) -> str:
    """The field `columns`: an experiment's `base` above a card for each of its `configs`."""
    shown = {"shared": SHARED, "knobs": KNOBS, "without": _COMMAND_LINE_ONLY, "hues": HUES}
    return controls.editor("columns", value, shown | {"least": least, "most": most}, elem_id)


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
            raise Blamed(f"two configurations are named {name!r}: rename one", f"columns/{position - 1}/name")
        configs[name] = config["settings"]
    return {"base": value["base"], "configs": configs}


@contextmanager
def blame_columns(value: Mapping[str, Any]) -> Iterator[None]:
    """Lays a refusal of settings at the field that caused it, which is a shared one if they alone earn it."""
    try:
        yield
    except Blamed:
        raise
    except InputError as error:
        base = value["base"]
        for position, config in enumerate(value["configs"]):
            own = config["settings"]
            if (fault := _fault(base | own)) is None or fault not in str(error):
                continue
            named = [word for word in re.findall(r"\w+", fault) if word in Settings.model_fields]
            is_shared = fault == _fault(base)
            fault = re.sub(r"such as samplers: (\w+)", r"such as “\1” under Start from", fault)
            if is_shared:
                name = next((name for name in named if name in base), "")
                raise Blamed(fault, f"columns/base/{name}") from None
            name = next((name for name in named if name in own), "")
            raise Blamed(f"{config['name']}: {fault}", f"columns/{position}/{name}") from None
        for position, config in enumerate(value["configs"]):
            if str(error).startswith(f"{config['name']}: samplers: "):
                raise Blamed(str(error), f"columns/{position}/samplers") from None
        raise


def _fault(settings: Mapping[str, Any]) -> str | None:
    try:
        Settings.parse(with_overrides({}, settings))
    except InputError as error:
        return str(error)
    return None
