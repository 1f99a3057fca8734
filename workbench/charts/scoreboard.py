"""The scoreboard as HTML, the same in the report and in the Compare tab."""

from collections.abc import Callable, Mapping, Sequence

from experiments.analysis import equal_cost
from experiments.analysis.scoreboard import Cell, Line, Scoreboard
from experiments.analysis.verdicts import FINDINGS
from experiments.metrics.columns import Measure
from workbench.charts.text import escape
from workbench.charts.theme import Look

# Translucent colours over inherited text suit light and dark pages alike. --paper is behind what sticks.
STYLE = """<style>
.headline { margin: 0; padding: 0; list-style: none; font-size: 1.02rem; line-height: 1.45; }
.headline li { margin: 0; overflow-wrap: anywhere; }
.scoreboard { max-height: 26rem; overflow: auto; position: relative; }
.scoreboard table { width: 100%; margin: 0; border: 0; border-collapse: separate; border-spacing: 0; }
.scoreboard tr { border: 0; }
.scoreboard th, .scoreboard td { padding: 3px 10px; border: 0; border-bottom: 1px solid #8884; }
.scoreboard th, .scoreboard td { font-size: 14px; line-height: 17px; }
.scoreboard th, .scoreboard td { text-align: left; vertical-align: middle; }
.scoreboard thead th { position: sticky; top: 0; z-index: 1; background: var(--paper); font-weight: 600; }
.scoreboard tbody th { min-width: 8rem; font-weight: 500; overflow-wrap: anywhere; }
.scoreboard small { display: block; font-size: 11.5px; line-height: 14px; font-weight: 400; opacity: .8; }
.scoreboard .dot { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 50%; }
.scoreboard .cell { display: grid; grid-template-columns: minmax(5.4rem, max-content) max-content; }
.scoreboard .cell { column-gap: 10px; white-space: nowrap; font-variant-numeric: tabular-nums; }
.equal-cost { margin: 14px 0 4px; font-size: 1rem; }
.scoreboard .count { white-space: nowrap; font-variant-numeric: tabular-nums; }
.scoreboard .cell b { font-weight: 620; }
.scoreboard .plain { display: block; width: 100%; padding: 0; border: 0; background: none; cursor: pointer; }
.scoreboard .plain { color: inherit; font: inherit; text-align: left; text-decoration: none; }
.scoreboard td:has(.plain):hover, .scoreboard td:has([aria-current]) { background: #8882; }
.scoreboard [aria-sort=ascending] .name::after { content: " ▲" / ""; font-size: 10px; }
.scoreboard [aria-sort=descending] .name::after { content: " ▼" / ""; font-size: 10px; }
.scoreboard .mark { margin-left: 5px; padding: 0 7px; border-radius: 9px; font-size: 12px; }
.scoreboard .mark { background: #8882; }
.scoreboard .mark.better { background: #16a34a40; }
.scoreboard .mark.worse { background: #dc262638; }
.scoreboard .mark.higher, .scoreboard .mark.lower { background: #2563eb33; }
</style>"""

Control = Callable[[str], str]
"""Wraps HTML in a link or a button of the class `plain`."""


def headline_html(board: Scoreboard) -> str:
    return f'<ul class="headline">{"".join(f"<li>{escape(text)}</li>" for text in board.headline)}</ul>'


def scoreboard_html(
    board: Scoreboard,
    looks: Mapping[str, Look],
    sorter: Callable[[Measure | None], Control],
    opener: Callable[[Line, Measure], Control | None],
    sort: str = "",
) -> str:
    """`sorter` gives each heading its control, and `opener` each cell the way to its prompts."""
    if not board.measures:
        return ""
    heads = [f'<th scope="col">{sorter(None)("Configuration")}</th>']
    for measure in board.measures:
        hint = "no better direction" if measure.better == "neither" else f"{measure.better} is better"
        falls = (measure.better == "higher") != sort.startswith("-")
        order = f' aria-sort="{"descending" if falls else "ascending"}"' * (
            measure.name == sort.removeprefix("-")
        )
        label = f'<span class="name">{escape(measure.label)}</span><small>{hint}</small>'
        about = f'data-better="{measure.better}" title="{escape(measure.definition)}"'
        heads.append(f'<th scope="col" {about}{order}>{sorter(measure)(label)}</th>')
    heads += [f'<th scope="col">{heading}</th>' for heading in board.counted]
    several, lines = board.several_baselines, board.sorted_by(sort)
    places = {line.config: place for place, line in enumerate(board.lines)}
    words, rows = {line.config: line.words for line in board.lines}, []
    for line in lines:
        role = "baseline" if line.baseline is None else f"against {words[line.baseline]}" if several else ""
        cells = _row(line, board.measures, looks[line.config], role, opener)
        rows.append(f'<tr data-place="{places[line.config]}">{cells}</tr>')
    return (
        '<div class="scoreboard" role="region" aria-label="Scoreboard" tabindex="0"><table>'
        f"<thead><tr>{''.join(heads)}</tr></thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def equal_cost_html(board: Scoreboard) -> str:
    if not board.equal_cost:
        return ""
    header, rows = board.equal_cost.table()
    head = "".join(f'<th scope="col">{escape(text)}</th>' for text in header)
    lines = []
    for (*cells, reading), (_, row) in zip(rows, board.equal_cost.pairs, strict=True):
        verdict = (
            f'<span class="mark {reading}">{reading}</span>' if row.verdict in FINDINGS else escape(reading)
        )
        lines.append(f"<tr>{''.join(f'<td>{escape(text)}</td>' for text in cells)}<td>{verdict}</td></tr>")
    return (
        f'<h3 class="equal-cost">{escape(board.equal_cost.title)}</h3>'
        '<div class="scoreboard plain-table" role="region" aria-label="At equal cost" tabindex="0"><table>'
        f"<thead><tr>{head}</tr></thead><tbody>{''.join(lines)}</tbody></table></div>"
        f"<small>{equal_cost.METHOD}</small>"
    )


def _row(
    line: Line,
    measures: Sequence[Measure],
    look: Look,
    role: str,
    opener: Callable[[Line, Measure], Control | None],
) -> str:
    name = f'<span class="dot" style="background: {look.colour}"></span>{escape(line.words)}'
    remarks = "".join(f"<small>{escape(text)}</small>" for text in (line.tuned, role) if text)
    cells = [f'<th scope="row" title="{escape(line.config)}">{name}{remarks}</th>']
    for measure, cell in zip(measures, line.cells, strict=True):
        if cell is None:
            cells.append("<td><small>no value</small></td>")
        else:
            control = opener(line, measure) or str
            rank = f'data-value="{cell.row.estimate!r}" data-left-out="{cell.row.unranked}"'
            cells.append(f"<td {rank}>{control(_cell(cell))}</td>")
    cells += [f'<td class="count">{text}</td>' for text in line.counts]
    return "".join(cells)


def _cell(cell: Cell) -> str:
    reading = escape(cell.row.reading)
    kind = f" {cell.mark}" * (cell.row.verdict in FINDINGS)
    mark = f'<span class="mark{kind}" role="img" aria-label="{reading}" title="{reading}">{cell.mark}</span>'
    return (
        f'<span class="cell"><b>{escape(cell.estimate)}</b>'
        f"<span>{escape(cell.change)}{mark * bool(cell.mark)}</span>"
        f"<small>{cell.interval}</small><small>{cell.change_interval}</small></span>"
    )
