"""Where each column's threads would run."""

from collections.abc import Mapping
from typing import Any

from experiments.errors import EXPECTED, one_line
from experiments.pinning.plan import Plan, make_plan
from experiments.pinning.topology import read_topology
from experiments.spec.settings import Settings, with_overrides
from workbench.charts.theme import HUES
from workbench.ui.kit.machine_map import machine_map_html
from workbench.ui.kit.panel import controls, macros


def planned_html(columns: Mapping[str, Any]) -> str:
    """Each column stands alone, so that a fault in one leaves the others' maps in view."""
    topology = read_topology()
    cards: list[tuple[str, str, Plan | None, str]] = []
    for config, hue in zip(columns["configs"], HUES, strict=False):
        try:
            plan = make_plan(topology, Settings.parse(with_overrides(columns["base"], config["settings"])))
        except EXPECTED as error:
            cards.append((config["name"], hue, None, controls.empty(f"No plan: {one_line(error)}")))
        else:
            threads = [placement.thread_cpus for placement in plan.placements]
            cards.append((config["name"], hue, plan, machine_map_html(topology, threads)))
    return str(macros("playground/tab").placement(cards))
