"""Stored `top_h` stages keep the paper's rule, which was the only one before the stage had `rule`.

The migration and the import of bundles each write it in once.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_WITH_CHAINS = ("base", "configs", "sweep", "tune")


def keep_top_h_rule(
    configs: Iterable[tuple[dict[str, Any], dict[str, Any]]],
    definitions: Iterable[Mapping[str, Any]],
    environments: Iterable[Mapping[str, Any]],
) -> None:
    """In place, for one experiment. `configs` are the settings and the point of each configuration."""
    configs = list(configs)
    # A plug-in may have the name, as any top_h of the first release has. That release had no `thinking`.
    if any("top_h" in str(each.get("samplers")) for each in environments):
        return
    if not all("thinking" in settings for settings, _ in configs):
        return
    chains = [[settings.get("samplers"), point] for settings, point in configs]
    chains += [[each.get(key) for key in _WITH_CHAINS] for each in definitions]
    stages = list(_stages(chains))
    if all(stage.keys() <= {"type", "alpha"} for stage in stages):
        for stage in stages:
            stage["rule"] = "paper"


def _stages(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and value.get("type") == "top_h":
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _stages(item)
