"""What the settings forms are drawn from: the schema, the samplers, the methods and the OpenCL devices."""

import re
from typing import Any

from experiments import registry
from experiments.decoding.method import METHODS
from experiments.rope.devices import INSTALL_HINT, usable_devices
from experiments.rope.settings import OPENCL_BACKENDS
from experiments.sampling.base import SAMPLERS, TOP_KS
from experiments.sampling.chains import NAMED_CHAINS
from experiments.sampling.constraints import Constraint
from experiments.sampling.top_k import TopKFilter
from experiments.schema import Schema
from experiments.spec.overruled import KEEP_THE_BEST
from experiments.spec.settings import Settings
from workbench.ui.kit.privacy import unless_it_has_a_path
from workbench.ui.settings.labels import label_of

_REVEALED_BY = {"cpus": ("pinning", ("manual",)), "rope_device": ("rope", OPENCL_BACKENDS)}
"""Settings that mean something at some values of a knob only, and appear beside it then."""

_LONG_TEXT = 100_000


def catalog(_: object = None) -> dict[str, Any]:
    """Read for each page, so that a new plug-in shows after a reload."""
    stages: dict[str, dict[str, Any]] = {
        name: _described(name, cls)
        | {
            "goesFirst": issubclass(cls, Constraint),
            "keepsBest": cls in KEEP_THE_BEST,
            "selector": cls.is_selector,
        }
        for name, cls in SAMPLERS.all().items()
    }
    stages[TopKFilter.type]["fields"]["impl"] |= {"kind": "choice", "choices": list(TOP_KS.all())}
    stages["json_schema"]["fields"]["schema"]["kind"] = "document"
    return {
        "fields": fields_of(Settings),
        "groups": {
            part.__name__.removesuffix("Settings").replace("Rope", "RoPE"): list(part.model_fields)
            for part in reversed(Settings.__bases__)
            if issubclass(part, Schema)
        },
        "revealedBy": _REVEALED_BY,
        "stages": stages,
        "methods": {name: _described(name, cls) for name, cls in METHODS.all().items()},
        "chains": NAMED_CHAINS,
        "failures": [unless_it_has_a_path(text[0].upper() + text[1:]) for text in registry.warnings()],
    }


def _described(name: str, cls: type[Schema]) -> dict[str, Any]:
    help = (cls.__doc__ or "").strip().partition("\n")[0]
    return {"label": label_of(name), "help": help, "fields": fields_of(cls)}


def opencl(_: object = None) -> dict[str, Any]:
    """Apart from the catalogue, because the first probe takes a second."""
    return {
        "backends": OPENCL_BACKENDS,
        "devices": [device.label for device in usable_devices()],
        "hint": f"OpenCL is unavailable: {INSTALL_HINT}.",
    }


def fields_of(model: type[Schema]) -> dict[str, dict[str, Any]]:
    schema = model.model_json_schema()
    return {
        name: {"label": label_of(name)} | _field(spec, schema.get("$defs", {}))
        for name, spec in schema["properties"].items()
    }


def _field(spec: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    members = spec.get("anyOf", [spec])
    shapes = [member for member in members if member.get("type") != "null"]
    # A union of several types is typed as JSON.
    shape = shapes[0] if len(shapes) == 1 else {}
    shape = definitions.get(shape.get("$ref", "").rpartition("/")[2], shape)
    if shape.get("type") == "boolean" and len(shapes) < len(members):
        shape = {"enum": [True, False]}
    kind = "choice" if "enum" in shape else shape.get("type", "json")
    words = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to", "exclusiveMaximum": "below"}
    bounds = {key: shape[key] for key in words if key in shape}
    return {
        "kind": "text" if shape.get("maxLength", 0) > _LONG_TEXT else kind,
        "menu": shape.get("format") if shape.get("format") in ("model", "embedder") else None,
        "holdsTexts": shape.get("items", {}).get("type") == "string",
        "default": spec.get("default"),
        "help": spec.get("description", ""),
        "empty": _when_empty(spec.get("description", "")),
        "choices": [None] * (len(shapes) < len(members)) + shape.get("enum", []),
        "bounds": bounds,
        "range": " ".join(f"{words[key]} {bound:,.10g}" for key, bound in bounds.items()),
    }


def _when_empty(help: str) -> str:
    """A setting that may be empty says in its help what that means: "Empty: no limit." """
    if (found := re.search(r"Empty: ([^.]+)", help)) is None:
        return "none"
    return "automatic" if "," in found[1] else found[1]
