"""Rows as CSV or JSONL, streamed, and the comparison as tables of text and Markdown."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TextIO

import numpy as np

from experiments.analysis import equal_cost
from experiments.analysis.comparison import Comparison
from experiments.analysis.estimates import Estimate
from experiments.analysis.study import Config, differing_settings
from experiments.analysis.wording import change_text, coverage, estimate_text, number, row_name, setting_text
from experiments.analysis.workers import WORKER_MEASURES
from workbench.charts.compact import FINDING, Compact, Entry, compact

Record = Mapping[str, Any]
Naming = Callable[[Config], str]
"""What a table calls a configuration: the name that commands take, or for a paper, `row_name`."""
_own_name: Naming = attrgetter("name")

BENCH_EXTRAS = {
    "saved_percent": "Saved (%)",
    "gb_per_s": "GB/s",
    "times_copy": "× copy",
    "times_onnxruntime": "× onnxruntime",
    "tokens_per_s": "Tokens/s",
    "single_steps": "Single steps",
    "kv_bytes": "KV (bytes)",
    "kernel_us": "Kernel (µs)",
    "transfer_us": "Transfer (µs)",
    "hook_us": "Hook (µs)",
}
_TIME_UNITS = (("s", 1e6), ("ms", 1e3), ("µs", 1))

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[-=+@＝＋－＠]")
_NOT_UTF8_LINES = re.compile("[\ud800-\udfff\x85\u2028\u2029]")
_MARKDOWN = re.compile(r"[\\`*|~$#]|\](?=[(:])|(?<![^\W_])_|_(?![^\W_])")


def write_jsonl(rows: Iterable[Record], columns: Sequence[str], stream: TextIO) -> None:
    """One object a line, with every column. Text is exact, and what is missing or not finite is null."""
    for row in rows:
        line = _json({column: row.get(column) for column in columns})
        # Some readers split lines at these, and no encoder writes a lone surrogate.
        stream.write(_NOT_UTF8_LINES.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n")


def write_csv(rows: Iterable[Record], columns: Sequence[str], stream: TextIO) -> None:
    """Open a file for it with `newline=""`. Lists and mappings become JSON."""
    writer = csv.writer(stream)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet shows a cell that starts with an apostrophe as text, and runs none of it.
        return f"'{value}" if _FORMULA.match(value) else value
    return _json(value) if isinstance(value, Mapping | list | tuple | np.ndarray) else _finite(value)


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (ValueError, TypeError):
        # Walking every token's values is slow, and seldom needed.
        return json.dumps(_finite(value), ensure_ascii=False, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Table(NamedTuple):
    """Cells of plain text, not yet escaped for anything."""

    header: list[str]
    rows: list[list[str]]


def comparison_table(comparison: Comparison, name: Naming = _own_name) -> Table:
    several = len({row.machine for row in comparison.rows if row.machine}) > 1
    names = {config.name: name(config) for config in comparison.study.configs}
    board, rows = comparison.scoreboard, []
    counts = {line.config: line.counts for line in board.lines}
    for measure, own in comparison.by_metric().items():
        for row in own:
            label = measure.label if row.primary else f"{measure.label} (exploratory)"
            label += f" on {row.machine}" if several and row.machine else ""
            values = estimate_text(row, measure), coverage(row.n, row.over), change_text(row, measure)
            against = [names.get(row.baseline or "", "")] if comparison.several_baselines else []
            rows.append([label, names[row.config], *values, *against, row.reading, *counts[row.config]])
    header = ["Metric", "Configuration", "Estimate [95%]", "Over", "Change [95%]"]
    if comparison.several_baselines:
        header.append("Against")
    return Table([*header, "Verdict", *board.counted], rows)


def settings_table(configs: Sequence[Config], name: Naming = _own_name) -> Table:
    """Only the settings that differ."""
    differing = differing_settings(configs)
    rows = [[name(c), *(setting_text(own[c.name], key) for key, own in differing.items())] for c in configs]
    return Table(["Configuration", *differing], rows if differing else [])


def detail_tables(comparison: Comparison, name: Naming = _own_name) -> list[Table]:
    tables = [
        comparison_table(comparison, name),
        worker_table(comparison, name),
        settings_table(comparison.study.configs, name),
    ]
    return [table for table in tables if table.rows]


def worker_table(comparison: Comparison, name: Naming = _own_name) -> Table:
    names = {config.name: name(config) for config in comparison.study.configs}
    several = len({row.machine for row in comparison.workers}) > 1
    rows = [
        [
            names[row.config],
            f"{row.worker} on {row.machine}" if several else str(row.worker),
            str(row.trials),
            *(_interval(row.times.get(each)) for each in WORKER_MEASURES),
            _interval(row.total_tokens_per_s),
        ]
        for row in comparison.workers
    ]
    times = [measure.title for measure in WORKER_MEASURES.values()]
    return Table(["Configuration", "Worker", "Trials", *times, "All workers (tokens/s)"], rows)


def _interval(found: Estimate | None) -> str:
    return _bracketed(found.value, found.low, found.high) if found else ""


def bench_table(runs: Mapping[str, Sequence[Record]]) -> Table:
    """The rows of each benchmark run, by the name to show for it. A column with no value is left out."""
    header = ["Run", "Case", "Impl", "Median [95%]", "Ratio [95%]", "Against", *BENCH_EXTRAS.values()]
    rows = []
    for run, own in runs.items():
        for row in own:
            unit, size = next(
                (unit, size) for unit, size in _TIME_UNITS if row["median_us"] >= size or size == 1
            )
            times = (
                None if row.get(key) is None else row[key] / size
                for key in ("median_us", "low_us", "high_us")
            )
            cells = [
                run * (len(runs) > 1),
                str(row["case"]),
                str(row["impl"]),
                f"{_bracketed(*times)} {unit}",
            ]
            compared = row.get("baseline") not in (None, row["impl"])
            ratio = _bracketed(*(row.get(key) for key in ("ratio", "ratio_low", "ratio_high")))
            cells += [ratio, str(row["baseline"])] if compared else ["", ""]
            rows.append(cells + [_bracketed(row.get(key)) for key in BENCH_EXTRAS])
    kept = [column for column in range(len(header)) if any(row[column] for row in rows)]
    return Table([header[column] for column in kept], [[row[column] for column in kept] for row in rows])


def _bracketed(value: float | None, low: float | None = None, high: float | None = None) -> str:
    if value is None:
        return ""
    return number(value) + ("" if low is None or high is None else f" [{number(low)}, {number(high)}]")


def sentences_and_tables(source: Comparison | Table) -> tuple[list[str], list[Table]]:
    if isinstance(source, Table):
        return [], [source]
    sentences = [*source.study.warnings, *source.scoreboard.headline, *source.notes]
    tables = detail_tables(source, row_name)
    if source.equal_cost:
        sentences.append(equal_cost.METHOD)
        tables.insert(1, Table(*source.equal_cost.table()))
    return sentences, tables


def markdown(source: Comparison | Table | Compact, sort: str | None = None) -> str:
    if isinstance(source, Compact):
        rows = [[_markdown(name), *map(_entry, entries)] for name, entries in source.rows]
        return f"{_grid(source.header, rows)}\n\n{_markdown(source.caption)}\n"
    sentences, tables = sentences_and_tables(source)
    blocks = list(map(_markdown, sentences))
    if isinstance(source, Comparison) and source.primary:
        blocks.append(markdown(compact(source, sort=sort)).rstrip())
    blocks += [_grid(header, [[*map(_markdown, row)] for row in rows]) for header, rows in tables]
    return "\n\n".join(blocks) + "\n"


def _markdown(plain: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", " ".join(plain.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _entry(entry: Entry) -> str:
    value = f"**{entry.value}**" if entry.best else _markdown(entry.value)
    return " ".join(filter(None, [value, entry.interval, FINDING * entry.finding]))


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[*map(_markdown, header)], ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
