"""One HTML file that holds a study's scoreboard, charts, settings and machine, and needs no network."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from plotly.graph_objects import Figure

from experiments.analysis.comparison import Comparison, Names, compare
from experiments.analysis.differences import differences, opponent
from experiments.analysis.samples import samples_of
from experiments.analysis.scoreboard import Line
from experiments.analysis.slices import CORRECTED, compare_by
from experiments.analysis.study import Study
from experiments.analysis.verdicts import FINDINGS
from experiments.analysis.wording import count, setting_text
from experiments.errors import InputError
from experiments.metrics.columns import Measure
from workbench.charts import outputs, scoreboard
from workbench.charts.catalog import CHARTS, chart, default_chart
from workbench.charts.export import page_head, plot_html
from workbench.charts.tables import Table, comparison_table, settings_table, worker_table
from workbench.charts.text import escape
from workbench.charts.theme import FONT, LIGHT, looks

MOST_CAUSES = 20
MOST_EXPLAINED = 60
"""Cells of the scoreboard whose prompts are in the file. Findings come first."""
PROMPTS_A_CELL = 3

STYLE = f"""
body {{ font: 15px/1.5 {FONT}; color: {LIGHT.ink}; background: {LIGHT.paper}; max-width: 1120px; }}
body {{ margin: 24px auto; padding: 0 20px; overflow-wrap: break-word; --paper: {LIGHT.paper}; }}
h1 {{ margin: 0; font-size: 1.6rem; }}
h2 {{ font-size: 1.1rem; }}
p {{ margin: 6px 0; }}
details {{ border-top: 1px solid {LIGHT.grid}; }}
details details {{ margin-left: 18px; }}
summary {{ padding: 8px 0; cursor: pointer; }}
summary h2 {{ display: inline; }}
.muted {{ color: {LIGHT.muted}; font-size: 13px; }}
.warning {{ padding: 8px 12px; border-left: 4px solid #d97706; background: #d9770618; }}
.headline {{ margin: 10px 0 !important; }}
.answer {{ border-left: 4px solid; padding-left: 12px; }}
.chart {{ margin: 16px 0; break-inside: avoid; }}
.table {{ overflow-x: auto; margin: 12px 0; }}
table {{ border-collapse: collapse; width: 100%; font-size: 13px; font-variant-numeric: tabular-nums; }}
th, td {{ text-align: left; vertical-align: top; padding: 4px 10px 4px 0; }}
tr {{ border-bottom: 1px solid {LIGHT.grid}; }}
pre {{ background: #f3f5f7; padding: 12px; border-radius: 6px; white-space: pre-wrap; }}
body .scoreboard {{ max-height: none; }}
"""

# A heading sorts by its column, best first, and a cell unfolds the prompts that it links to.
SCRIPT = """
for (const board of document.querySelectorAll(".scoreboard:not(.plain-table)")) {
  const body = board.querySelector("tbody");
  const rows = [...body.rows].sort((a, b) => a.dataset.place - b.dataset.place);
  const heads = [...board.querySelectorAll("thead th")];
  heads.forEach((head, column) => head.querySelector("button")?.addEventListener("click", () => {
    const falls = head.ariaSort ? head.ariaSort === "ascending" : head.dataset.better === "higher";
    const value = (row) => Number(row.cells[column].dataset.value ?? 0);
    for (const each of heads) each.ariaSort = null;
    if (column) head.ariaSort = falls ? "descending" : "ascending";
    const leftOut = (row) => Number(row.cells[column].dataset.leftOut ?? Infinity);
    const order = (a, b) => leftOut(a) - leftOut(b) || (value(a) - value(b) || 0) * (falls ? -1 : 1);
    body.append(...(column ? rows.toSorted(order) : rows));
  }));
}
for (const link of document.querySelectorAll(".scoreboard a")) link.addEventListener("click", () => {
  const fold = document.querySelector(link.hash);
  fold.open = fold.parentElement.open = true;
});
"""

METHOD = (
    "Estimates are means over independent units, named in each row, with 95% intervals. Times and "
    "perplexity are geometric means and are compared as ratios. Each change is paired with its baseline. "
    "Verdicts on primary metrics are corrected among themselves (Holm). The rest are exploratory, and are "
    "corrected for every row. Intervals are not corrected."
)


def report(
    study: Study,
    margin: float | None = None,
    metrics: Names = None,
    by: str | None = None,
    asides: Sequence[str] = (),
    sort: str = "",
    figure: Figure | None = None,
) -> str:
    """`asides` are further notes. `figure` stands under the scoreboard, in place of the study's own chart."""
    comparison = compare(study, metrics, margin)
    samples = samples_of(study)
    size = f"{count(len(study.configs), 'configurations')}, {count(len(samples.trials), 'trials')}"
    method = METHOD + (f" The margin is {100 * margin:g}%." if margin else "")
    method = " ".join([method, *(n for n in comparison.notes if n not in comparison.scoreboard_notes)])
    explained = _explained(comparison)
    charts = [*_charts(study, margin)]
    if figure is not None:
        charts.insert(0, ("", plot_html(Figure(figure).update_layout(width=None), "chosen")))
    (_, lead), *charts = charts or [("", "")]
    sections = {
        "Failed trials": _failures(study),
        "Where they differ most": _why(study, explained),
        "More charts": "".join(_fold(escape(title), plot) for title, plot in charts),
        "Each configuration in words": _answers(study, comparison),
        "Every metric": f'<p class="muted">{escape(method)}</p>{html_table(comparison_table(comparison))}',
        "Workers": html_table(worker_table(comparison)),
        "Outputs for the first prompt": _outputs(study),
        "Settings": html_table(settings_table(study.configs)) + _shared_settings(study, comparison),
        "Machine": "".join(html_table(Table(["Item", "Value"], [*_flat(e)])) for e in study.environments),
        "Definitions": _definitions(comparison),
    }
    top = "".join(f'<p class="warning">{escape(text)}</p>' for text in study.warnings)
    top += _board(comparison, explained, sort) + "".join(
        f'<p class="muted">{escape(n)}</p>' for n in [*comparison.scoreboard_notes, *asides]
    )
    if by:
        slices = compare_by(study, by, metrics, margin, explore=())
        top += "".join(
            f"<h2>{escape(slices.heading(v))}</h2>{_board(each, {}, sort)}" for v, each in slices.items()
        )
        top += f'<p class="muted">{CORRECTED}</p>'
    folds = "\n".join(
        _fold(f"<h2>{heading}</h2>", content) for heading, content in sections.items() if content
    )
    replay = "".join(f"<pre>workbench replay {escape(id)}</pre>" for id in study.experiment_ids)
    title = escape(study.title)
    return (
        f'<!doctype html>\n<html lang="en"><head>{page_head(title)}<style>{STYLE}</style>'
        f"{scoreboard.STYLE}{outputs.STYLE}</head>\n"
        f'<body><main><h1>{title}</h1><p class="muted">Decoding Workbench report: {size}</p>\n'
        f"{top}\n{lead}\n{folds}{replay}</main><script>{SCRIPT}</script></body></html>\n"
    )


def html_table(table: Table) -> str:
    """Empty for a table without rows."""
    head = "".join(f"<th>{escape(cell)}</th>" for cell in table.header)
    rows = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in table.rows)
    return (
        rows
        and f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>'
    )


def _fold(summary: str, content: str, id: str = "") -> str:
    return f"<details{f' id={id}' * bool(id)}><summary>{summary}</summary>{content}</details>"


def _board(comparison: Comparison, explained: Mapping[tuple[str, str], str], sort: str) -> str:
    def opener(line: Line, measure: Measure) -> scoreboard.Control | None:
        config = line.config if line.baseline else opponent(comparison.study, line.config)
        id = explained.get((config or "", measure.name))
        return (lambda html: f'<a class="plain" href="#{id}">{html}</a>') if id else None

    board = comparison.scoreboard
    table = scoreboard.scoreboard_html(
        board, looks(comparison.study), lambda _: '<button class="plain">{}</button>'.format, opener, sort
    )
    hint = " Click a heading to sort" + ", or a cell for the prompts behind it" * bool(explained) + "."
    key = f'<p class="muted">{escape(board.key)}{hint}</p>' * bool(table)
    return scoreboard.headline_html(board) + table + key + scoreboard.equal_cost_html(board)


def _explained(comparison: Comparison) -> dict[tuple[str, str], str]:
    """The id of the fold for each configuration and metric that gets one."""
    rows = [cell.row for line in comparison.scoreboard.lines for cell in line.cells if cell and cell.change]
    chosen = set(sorted(rows, key=lambda row: row.verdict not in FINDINGS)[:MOST_EXPLAINED])
    return {(row.config, row.metric): f"why-{index}" for index, row in enumerate(rows) if row in chosen}


def _why(study: Study, explained: Mapping[tuple[str, str], str]) -> str:
    folds = []
    for (config, metric), id in explained.items():
        found = differences(study, config, metric, PROMPTS_A_CELL)
        heading = f"{found.measure.label}: {config} against {found.baseline}"
        folds.append(_fold(escape(heading), outputs.largest_differences(study, found), id))
    rest = '<p class="muted">The Compare tab has them for every cell, as has workbench compare --why.</p>'
    return "".join(folds) + rest * (len(folds) == MOST_EXPLAINED)


def _answers(study: Study, comparison: Comparison) -> str:
    colours = looks(study)
    return "".join(
        f'<p class="answer" style="border-color: {colours[summary.config].colour}">{escape(summary.text)}</p>'
        for summary in comparison.summaries
    )


def failure_causes(study: Study) -> list[tuple[tuple[str, str], int]]:
    """How many trials failed, by configuration and cause, the commonest first."""
    trials = samples_of(study).trials
    failed = trials.loc[trials["status"] == "failed", ["config", "error"]].fillna("")
    return Counter(failed.itertuples(index=False, name=None)).most_common()


def _failures(study: Study) -> str:
    causes = failure_causes(study)
    rows = [[config, f"{n:,}", error] for (config, error), n in causes[:MOST_CAUSES]]
    if len(causes) > MOST_CAUSES:
        rows.append(["", f"{sum(n for _, n in causes[MOST_CAUSES:]):,}", "Other causes"])
    return html_table(Table(["Configuration", "Trials", "Cause"], rows))


def _charts(study: Study, margin: float | None) -> Iterator[tuple[str, str]]:
    """The study's own chart first."""
    for name in dict.fromkeys([default_chart(study), *CHARTS]):
        if (entry := CHARTS[name]).applies(study):
            try:
                figure = chart(name, study, margin=margin if "margin" in entry.options else None)
            except InputError as error:
                yield entry.title, f'<p class="muted">{entry.title} is not drawn: {escape(error)}.</p>'
            else:
                yield entry.title, plot_html(figure, name)


def _outputs(study: Study) -> str:
    ok = samples_of(study).ok
    if ok.empty:
        return ""
    first = (
        ok[["prompt_index", "turn", "seed", "prompt"]].sort_values(["prompt_index", "turn", "seed"]).iloc[0]
    )
    cards = outputs.side_by_side(study, first["prompt"], first["seed"])
    return f'<pre>{escape(first["prompt"])}</pre><p class="muted">Seed {escape(first["seed"])}</p>{cards}'


def _shared_settings(study: Study, comparison: Comparison) -> str:
    settings = study.configs[0].settings if study.configs else {}
    rows = [[key, setting_text(settings[key], key)] for key in settings if key not in comparison.settings]
    return html_table(Table(["Same in every configuration", "Value"], rows))


def _definitions(comparison: Comparison) -> str:
    rows = [[each.title, each.name, each.better, each.definition] for each in comparison.measures.values()]
    return html_table(Table(["Metric", "Column", "Better", "Definition"], rows))


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield [f"{prefix}{key}", setting_text(value)]
