"""The first two releases both stored their version as 0.1.0. A migration or an import corrects that."""

from typing import Any


def with_true_version(environment: dict[str, Any]) -> dict[str, Any]:
    """Only the second release listed llguidance, and it counts as 0.2.0."""
    versions = environment.get("versions")
    if (
        isinstance(versions, dict)
        and versions.get("decoding-workbench") == "0.1.0"
        and "llguidance" in versions
    ):
        return environment | {"versions": versions | {"decoding-workbench": "0.2.0"}}
    return environment


def correct_benchmark(definition: dict[str, Any]) -> None:
    """In place. A benchmark has no trials, and keeps its environment in its definition."""
    if "environment" in definition:
        definition["environment"] = with_true_version(definition["environment"])
