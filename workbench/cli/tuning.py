"""What `run` and `resume` say of a search."""

import shlex
from typing import TYPE_CHECKING, Any

from workbench.cli.output import print_table, say

if TYPE_CHECKING:
    from workbench.result import Result


def search_outline(result: "Result") -> dict[str, Any]:
    """For JSON: the search's id, and each method's winning values. Empty unless the result has a search."""
    if result.search is None:
        return {}
    if result.search.id == result.id:
        return {"search": result.id, "tuned": None}
    assert result.study.search is not None
    search = result.study.search()
    winners = {method: search.best(method) for method in search.methods}
    return {"search": search.id, "tuned": {method: best and best.point for method, best in winners.items()}}


def print_winners(result: "Result") -> None:
    """Without their scores in the search, which flatter them."""
    from experiments.analysis.wording import count, setting_text
    from experiments.history.searches import tuned_name

    if not result.record.confirms or result.study.search is None:
        return
    search = result.study.search()
    winners = {method: best for method in search.methods if (best := search.best(method))}
    prompts = count(search.prompts, "prompts")
    say(f"Search {search.id} chose these settings on {prompts}. The results below are from other prompts.")
    rows = (
        [method, len(search.of(method)), ", ".join(f"{k}={setting_text(v)}" for k, v in best.point.items())]
        for method, best in winners.items()
    )
    print_table(["Configuration", "Candidates", "Best settings"], rows)
    if len(winners) > 1:
        baseline = shlex.quote(tuned_name(next(iter(winners))))
        say(f"Tuned against tuned: workbench compare {result.id} --baseline {baseline}")
