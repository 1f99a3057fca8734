"""Benchmark rows: latency, the percentage saved and bandwidth, of one run or of several side by side."""

from collections.abc import Callable, Mapping, Sequence

from plotly.graph_objects import Figure

from experiments.analysis.wording import number
from experiments.benchmarks.timing import Row
from experiments.errors import InputError
from workbench.charts.axes import Spec, axis
from workbench.charts.canvas import Canvas, Frame, Point, error_bars
from workbench.charts.text import labels, wrap
from workbench.charts.theme import HUES, SYMBOLS, Look

Runs = Mapping[str, Sequence[Row]]
"""The rows of each run, by the name to show for it."""


def _latency(row: Row) -> Point | None:
    timed = (row.get("median_us") or 0) > 0
    return Point(row["median_us"], row.get("low_us"), row.get("high_us")) if timed else None


def _saved(row: Row) -> Point | None:
    if row.get("ratio") is None or row["impl"] == row.get("baseline"):
        return None
    ends = (None if row.get(end) is None else 100 * (1 - row[end]) for end in ("ratio_high", "ratio_low"))
    return Point(100 * (1 - row["ratio"]), *ends)


def _bandwidth(row: Row) -> Point | None:
    if not row.get("gb_per_s") or not (time := _latency(row)):
        return None
    ends = (row["gb_per_s"] * time.value / end if end else None for end in (time.high, time.low))
    return Point(row["gb_per_s"], *ends)


def latency(runs: Runs, frame: Frame) -> Figure:
    return _draw(runs, frame, "Benchmark latency", _latency, "µs", axis("Median time (µs)", type="log"))


def saved(runs: Runs, frame: Frame) -> Figure:
    baselines = sorted({str(row["baseline"]) for rows in runs.values() for row in rows if "baseline" in row})
    against = baselines[0] if len(baselines) == 1 else "each case's baseline"
    x = axis(
        "Latency saved (%), higher is better",
        rangemode="tozero",
        zeroline=True,
        zerolinecolor=frame.theme.muted,
    )
    return _draw(runs, frame, f"Latency saved against {against}", _saved, "%", x)


def bandwidth(runs: Runs, frame: Frame) -> Figure:
    x = axis("Bandwidth (GB/s), higher is better", rangemode="tozero")
    return _draw(runs, frame, "Memory bandwidth", _bandwidth, "GB/s", x)


def _draw(
    runs: Runs, frame: Frame, title: str, read: Callable[[Row], Point | None], unit: str, x: Spec
) -> Figure:
    impls = list(dict.fromkeys(str(row["impl"]) for rows in runs.values() for row in rows))
    series: dict[tuple[int, int], dict[str, Point]] = {}
    cases: dict[str, list[tuple[int, int]]] = {}
    for run, rows in enumerate(runs.values()):
        for row in rows:
            if found := read(row):
                key = impls.index(str(row["impl"])), run
                series.setdefault(key, {})[str(row["case"])] = found
                cases.setdefault(str(row["case"]), []).append(key)
    if not series:
        raise InputError(f"these benchmark rows have no values in {unit}")
    canvas = Canvas(frame, title)
    most = max(map(len, cases.values()))
    (panel,) = canvas.rows(labels(list(cases)), [x], 10 * most + 12)
    places = {
        (case, key): row + 0.75 * (slot - (len(keys) - 1) / 2) / most
        for row, (case, keys) in enumerate(cases.items())
        for slot, key in enumerate(sorted(keys))
    }
    panel.y |= {"showgrid": False, "minor": {"tick0": 0.5, "dtick": 1, "showgrid": True}}
    panel.y["minor"]["gridcolor"] = frame.theme.grid
    for (impl, run), points in sorted(series.items()):
        name = impls[impl] + (f", {list(runs)[run]}" if len(runs) > 1 else "")
        hue = HUES[impl % len(HUES)]
        look = Look(
            hue, SYMBOLS[(run + impl // len(HUES) * len(runs) if len(runs) > 1 else impl) % len(SYMBOLS)], hue
        )
        panel.add(
            x=[found.value for found in points.values()],
            y=[places[case, (impl, run)] for case in points],
            name=wrap(name, 30),
            mode="markers",
            marker=canvas.marker(look, size=8),
            error_x=error_bars(list(points.values()), hue),
            hovertext=[
                f"<b>{wrap(name, 60)}</b><br>{wrap(case, 60)}<br>{number(found.value)} {unit}"
                for case, found in points.items()
            ],
            showlegend=True,
        )
    notes = ["Medians with 95% intervals over interleaved rounds."]
    if "argmax" in impls:
        notes.append("argmax finds one token whatever k is: it is the floor, and no contender.")
    if len(runs) > 1:
        notes.append(
            "The runs were timed apart, so only ratios within one run are free of the machine's drift."
        )
    return canvas.figure(notes)
