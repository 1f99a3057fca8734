"""What a trial's method was asked to do, and what that cost."""

from collections.abc import Mapping
from typing import Any

from experiments.analysis.wording import count, number, setting_text
from storage.records import Outcome
from workbench.charts.text import shorten


def facts(method: Mapping[str, Any], outcome: Outcome) -> list[str]:
    """Its parameters, and then what the worker counted."""
    run, measures = (outcome.evidence or {})["method"], outcome.measures or {}
    given = {name: value for name, value in method.items() if name != "type" and value not in (None, [], "")}
    lines = [f"{name} = {shorten(setting_text(value), 80)}" for name, value in given.items()]
    lines.append("1 branch" if run["branches"] == 1 else f"{run['branches']:,} branches")
    if run["rewinds"]:
        lines.append(count(run["rewinds"], "rewinds"))
    spent, kept = int(measures["tokens_spent"] or 0), len(outcome.token_ids or ())
    lines.append(f"{count(spent, 'tokens')} spent for {kept:,} kept")
    return [*lines, f"{number(measures['gflops'] or 0)} GFLOPs"]
