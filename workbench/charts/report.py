"""One HTML file that holds a study's verdicts, charts, settings and machine, and needs no network."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from experiments.analysis.comparison import Comparison, compare
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study
from experiments.analysis.wording import count, setting_text
from experiments.errors import InputError
from workbench.charts.catalog import CHARTS, chart
from workbench.charts.export import page_head, plot_html
from workbench.charts.outputs import side_by_side
from workbench.charts.tables import Table, comparison_table, settings_table, worker_table
from workbench.charts.text import escape
from workbench.charts.theme import FONT, LIGHT, looks

MOST_CAUSES = 20

STYLE = f"""
body {{ font: 15px/1.5 {FONT}; color: {LIGHT.ink}; background: {LIGHT.paper}; max-width: 1040px; }}
body {{ margin: 32px auto; padding: 0 20px; overflow-wrap: break-word; }}
h1 {{ margin-bottom: 0; }}
h2 {{ margin-top: 40px; padding-bottom: 4px; border-bottom: 1px solid {LIGHT.grid}; }}
.muted {{ color: {LIGHT.muted}; }}
.answer {{ border-left: 4px solid; padding-left: 12px; }}
.chart {{ margin: 16px 0; break-inside: avoid; }}
.table {{ overflow-x: auto; margin: 12px 0; }}
table {{ border-collapse: collapse; width: 100%; font-size: 13px; font-variant-numeric: tabular-nums; }}
th, td {{ text-align: left; vertical-align: top; padding: 4px 10px 4px 0; }}
tr {{ border-bottom: 1px solid {LIGHT.grid}; }}
pre {{ background: #f3f5f7; padding: 12px; border-radius: 6px; white-space: pre-wrap; }}
"""

METHOD = (
    "Estimates are means over independent units, named in each row, with 95% intervals. Times and "
    "perplexity are geometric means and are compared as ratios. Each change is paired with its baseline. "
    "Verdicts are corrected for all the comparisons here (Holm); the intervals are not."
)


def report(study: Study, margin: float | None = None) -> str:
    comparison = compare(study, margin=margin)
    samples = samples_of(study)
    size = f"{count(len(study.configs), 'configurations')}, {count(len(samples.trials), 'trials')}"
    method = METHOD + (f" The margin is {100 * margin:g}%." if margin else "")
    sections = {
        "Verdicts": _answers(study, comparison),
        "Failed trials": _failures(study),
        "Charts": _charts(study, margin),
        "Estimates": f'<p class="muted">{method}</p>{html_table(comparison_table(comparison))}',
        "Workers": html_table(worker_table(comparison)),
        "Outputs for the first prompt": _outputs(study),
        "Settings": html_table(settings_table(comparison)) + _shared_settings(study, comparison),
        "Machine": "".join(html_table(Table(["Item", "Value"], [*_flat(e)])) for e in study.environments),
        "Definitions": _definitions(comparison),
        "Replay": "".join(f"<pre>workbench replay {escape(id)}</pre>" for id in study.experiment_ids),
    }
    body = "\n".join(f"<h2>{heading}</h2>{content}" for heading, content in sections.items() if content)
    title = escape(study.title)
    return (
        f'<!doctype html>\n<html lang="en"><head>{page_head(title)}<style>{STYLE}</style></head>\n'
        f'<body><h1>{title}</h1><p class="muted">Decoding Workbench report: {size}</p>\n'
        f"{body}</body></html>\n"
    )


def html_table(table: Table) -> str:
    """Empty for a table without rows."""
    head = "".join(f"<th>{escape(cell)}</th>" for cell in table.header)
    rows = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in table.rows)
    return (
        rows
        and f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>'
    )


def _answers(study: Study, comparison: Comparison) -> str:
    colours = looks(study)
    answers = [
        f'<p class="answer" style="border-color: {colours[summary.config].colour}">{escape(summary.text)}</p>'
        for summary in comparison.summaries
    ]
    return "".join(answers + [f'<p class="muted">{escape(note)}</p>' for note in comparison.notes])


def _failures(study: Study) -> str:
    trials = samples_of(study).trials
    failed = trials[trials["status"] == "failed"].reindex(columns=["config", "error"]).fillna("")
    causes = Counter(failed.itertuples(index=False, name=None))
    rows = [[config, f"{n:,}", error] for (config, error), n in causes.most_common(MOST_CAUSES)]
    if len(causes) > MOST_CAUSES:
        rows.append(["", f"{sum(n for _, n in causes.most_common()[MOST_CAUSES:]):,}", "Other causes"])
    return html_table(Table(["Configuration", "Trials", "Cause"], rows))


def _charts(study: Study, margin: float | None) -> str:
    parts = []
    for name, entry in CHARTS.items():
        if entry.applies(study):
            try:
                figure = chart(name, study, margin=margin if "margin" in entry.options else None)
            except InputError as error:
                parts.append(f'<p class="muted">{entry.title} is not drawn: {escape(error)}.</p>')
            else:
                parts.append(plot_html(figure, name))
    return "".join(parts)


def _outputs(study: Study) -> str:
    ok = samples_of(study).ok
    if ok.empty:
        return ""
    first = ok.sort_values(["prompt_index", "turn", "seed"]).iloc[0]
    cards = side_by_side(study, first["prompt"], first["seed"])
    return f'<pre>{escape(first["prompt"])}</pre><p class="muted">Seed {escape(first["seed"])}</p>{cards}'


def _shared_settings(study: Study, comparison: Comparison) -> str:
    settings = study.configs[0].settings if study.configs else {}
    rows = [[key, setting_text(value)] for key, value in settings.items() if key not in comparison.settings]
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
