"""A search over settings: each method's best score so far, against the candidates that it has spent."""

from plotly.graph_objects import Figure

from experiments.analysis.candidates import Candidate, Search
from experiments.analysis.study import Study
from experiments.analysis.wording import amount, count
from workbench.charts.axes import axis
from workbench.charts.canvas import Canvas, Panel, Point, error_bars
from workbench.charts.text import labels, wrap
from workbench.charts.theme import DASHES, plain_look, translucent
from workbench.charts.view import View, measure_axis

SPREAD = 0.3
"""Of a step along the axis, over which the methods' marks are set apart."""


def is_a_search(study: Study) -> bool:
    """And not its confirmation, whose own chart is that of its result."""
    return study.search is not None and study.search().id in study.experiment_ids


def tuning(view: View) -> Figure:
    assert view.study.search is not None
    search = view.study.search()
    spent = max(len(search.of(method)) for method in search.methods)
    ticks = {"dtick": 1} if spent <= 12 else {}
    canvas = Canvas(view.frame, "Best so far, against the budget")
    panel = canvas.panel(
        axis("Candidates tried", range=[0.5, spent + 0.5], **ticks), measure_axis(search.measure)
    )
    for index, (method, label) in enumerate(zip(search.methods, labels(search.methods), strict=True)):
        _draw(panel, search, method, label, index)
    notes = [
        f"Search {search.id}, on its {count(search.prompts, 'prompts')}. These scores chose the winners and "
        "flatter them: the result is the comparison on held-out prompts.",
        "Small marks are candidates, and the large one is the winner with its 95% interval.",
    ]
    if search.bound:
        notes.append(f"Hollow ones broke the bound, {search.bound}.")
    if any(candidate.degenerates for candidate in search.candidates):
        notes.append("Hollow ones that gain their score from loops or noise cannot win.")
    if unscored := sum(candidate.score is None for candidate in search.candidates):
        notes.append(f"Unfinished or without a score: {count(unscored, 'candidates')}.")
    return canvas.figure(notes)


def _draw(panel: Panel, search: Search, method: str, label: str, index: int) -> None:
    look, own, methods = plain_look(index), search.of(method), len(search.methods)
    shift = SPREAD * (index - (methods - 1) / 2) / methods
    for eligible in (True, False):
        marks = {
            place + shift: candidate
            for place, candidate in enumerate(own, 1)
            if candidate.score is not None and candidate.eligible == eligible
        }
        fill = translucent(look.colour, 0.55 if eligible else 0)
        panel.add(
            x=list(marks),
            y=[candidate.score for candidate in marks.values()],
            mode="markers",
            marker={
                "color": fill,
                "symbol": look.symbol,
                "size": 7,
                "line": {"color": look.colour, "width": 1},
            },
            hovertext=[_hover(search, candidate) for candidate in marks.values()],
        )
    panel.add(
        x=[place + shift for place in range(1, len(own) + 1)],
        y=[best and best.score for best in search.best_so_far(method)],
        mode="lines",
        line={"color": look.colour, "width": 2.5, "shape": "hv", "dash": DASHES[index % len(DASHES)]},
        name=label,
        showlegend=True,
    )
    if (best := search.best(method)) and best.score is not None:
        panel.add(
            x=[own.index(best) + 1 + shift],
            y=[best.score],
            mode="markers",
            marker=panel.canvas.marker(look, size=13),
            error_y=error_bars([Point(best.score, best.low, best.high)], look.colour),
            hovertext=[_hover(search, best)],
        )


def _hover(search: Search, candidate: Candidate) -> str:
    measure = search.measure
    score = f"{measure.label}: {amount(candidate.score or 0, measure)}"
    if candidate.low is not None and candidate.high is not None:
        score += f" ({amount(candidate.low, measure)} to {amount(candidate.high, measure)})"
    lines = [f"<b>{wrap(candidate.name, 60, 4)}</b>", wrap(score, 100)]
    if candidate.bounded is not None:
        lines.append(wrap(f"{search.bound}: it has {candidate.bounded:.4g}", 100))
    return "<br>".join(lines)
