"""A study as one chart sees it: its values, names and colours, and the notes that a reader needs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property

import numpy as np
from plotly.graph_objects import Figure

from experiments.analysis import tallies
from experiments.analysis.costs import COSTS
from experiments.analysis.degeneration import flattered
from experiments.analysis.estimates import Estimate, estimate
from experiments.analysis.primary import primary_metrics
from experiments.analysis.samples import is_pass_rate, samples_of
from experiments.analysis.study import Study
from experiments.analysis.tags import Sample
from experiments.analysis.wording import amount, count, coverage, in_words, listed, row_name, spans
from experiments.errors import InputError, suggestion
from experiments.metrics.columns import Measure
from experiments.metrics.measures import HEADLINE_QUALITY
from workbench.charts.axes import Choice, Spec, axis
from workbench.charts.canvas import Canvas, Frame, Point
from workbench.charts.text import LABEL_WIDTH, labels, wrap
from workbench.charts.theme import looks

MOST_PANELS = 4
MOST_NAMED = 4
WIDE_RATIO = 6
"""A cost or a ratio whose estimates span more gets a logarithmic axis, unless told otherwise."""


class View:
    def __init__(self, study: Study, frame: Frame, machine: str | None = None) -> None:
        self.study, self.frame = study, frame
        self.width, self.theme = frame.width, frame.theme
        self.samples = samples_of(study)
        self.names = self.samples.names
        self.looks = looks(study)
        self._machine = self._machine_code(machine)
        self._timed = False
        self._coverages: set[tuple[str, int]] = set()
        self._geometric: list[str] = []
        self._failed = Counter({name: len(own) for name, own in self.samples.failures.items()})
        self._shows_passes = self._shows_partial = self._shows_noise = False
        self._flattered = cache(lambda measure: flattered(samples_of(study), measure))

    def _machine_code(self, machine: str | None) -> int:
        machines = self.samples.machines
        if machine is not None:
            if machine not in machines:
                raise InputError(f"unknown machine {machine!r}: {suggestion(machine, machines)}")
            return machines.index(machine)
        codes = self.samples.tags["machine"]
        timed = next((m.name for m in self.samples.measures.values() if m.kind == "latency"), None)
        if timed:
            codes = codes[~np.isnan(self.samples.values(timed))]
        return int(np.bincount(codes, minlength=1).argmax())

    def measures(self, names: Sequence[str]) -> list[Measure]:
        wanted = list(dict.fromkeys([names] if isinstance(names, str) else names))
        if not 1 <= len(wanted) <= MOST_PANELS:
            raise InputError(f"a chart shows 1 to {MOST_PANELS} metrics, got {len(wanted)}")
        return [self.samples.measure(name) for name in wanted]

    @cached_property
    def primary(self) -> list[str]:
        return primary_metrics(self.study)[0]

    def quality(self) -> list[str]:
        """The study's measures of quality, first those that most configurations have and that vary."""
        found = self.samples.measures | {name: self.samples.measure(name) for name in self.primary}
        names = [n for n in self.primary if n in self.study.primary and found[n].kind != "latency"]
        names += [name for name in HEADLINE_QUALITY if name in found and name not in names]
        names = names or [name for name, measure in found.items() if measure.kind != "latency"]

        def shortcomings(name: str) -> tuple[int, bool]:
            values = [self.samples.sample(config, found[name])["value"] for config in self.names]
            return sum(not len(own) for own in values), len(np.unique(np.concatenate(values))) < 2

        # What the experiment itself names leads, whatever its values are.
        return sorted(
            names, key=lambda name: (-1, False) if name in self.study.primary else shortcomings(name)
        )

    def headline(self) -> list[str]:
        """What a chart of several metrics shows unless it is told otherwise."""
        return self.primary[:MOST_PANELS]

    def leading(self) -> str:
        """The same for a chart of one."""
        named = [name for name in self.primary if name in self.study.primary]
        return next(iter(named or self.quality() or self.primary), "rep_4")

    def on_machine(self, sample: Sample) -> Sample:
        """Latency is never pooled, so a chart shows that of one machine."""
        self._timed = True
        return sample[sample["machine"] == self._machine]

    def sample(self, config: str, measure: Measure) -> Sample:
        sample = self.samples.sample(config, measure)
        return self.on_machine(sample) if measure.kind == "latency" else sample

    def estimate(self, sample: Sample, measure: Measure) -> Estimate:
        found = estimate(sample, measure)
        self.covered(found.n, found.over)
        self._shows_passes |= is_pass_rate(measure)
        if measure.ratio and measure.label not in self._geometric:
            self._geometric.append(measure.label)
        return found

    def estimates(self, measure: Measure) -> dict[str, Estimate]:
        samples = {name: self.sample(name, measure) for name in self.names}
        return {name: self.estimate(sample, measure) for name, sample in samples.items() if len(sample)}

    def is_partial(self, config: str, *measures: Measure) -> bool:
        """Whether one of these estimates may be flattered, by failed trials or by noise. Draw it hollow."""
        partial = any(len(self.samples.left_out(config, measure)) for measure in measures)
        noisy = any(config in self._flattered(measure) for measure in measures)
        self._shows_partial |= partial
        self._shows_noise |= noisy
        return partial or noisy

    def covered(self, n: int, over: str) -> None:
        """Record what an interval in the chart was taken over."""
        self._coverages.add((over, n))

    def labels(self, width: int = LABEL_WIDTH) -> dict[str, str]:
        """Each configuration's name for an axis or a legend, with its count of failed trials."""
        width = min(width, self.width // 16)
        texts = list(map(row_name, self.study.configs))
        if max(map(len, texts)) > 1.7 * width:
            texts = self.names  # These can be shortened without losing a swept value.
        marked = dict(zip(self.names, labels(texts, width), strict=True))
        for name, failed in self._failed.items():
            first, line_break, rest = marked[name].partition("<br>")
            marked[name] = f"{first} <i>({failed:,} failed)</i>{line_break}{rest}"
        return marked

    def finish(self, canvas: Canvas, *notes: str) -> Figure:
        return canvas.figure([*filter(None, notes), *self._interval_notes(), *self._trial_notes()])

    def _interval_notes(self) -> list[str]:
        covered = spans(self._coverages)
        notes = [f"95% intervals over {covered}."] * bool(covered)
        if any(n == 1 for _, n in self._coverages):
            notes.append("A value from a single sample has no interval.")
        if self._geometric and covered:
            notes.append(f"Geometric means: {', '.join(self._geometric)}.")
        return notes

    def _trial_notes(self) -> list[str]:
        total, ok, failed = len(self.samples.trials), len(self.samples.ok), self._failed.total()
        disturbed = int(self.samples.ok["disturbed"].isin([True]).sum()) if self._timed else 0
        troubles = {"failed": failed, "unfinished": total - ok - failed, "ran beside other load": disturbed}
        notes = [
            ", ".join([count(total, "trials"), *(f"{n:,} {how}" for how, n in troubles.items() if n)]) + "."
        ]
        if failed:
            words = {config.name: in_words(config) for config in self.study.configs}
            whose = [f"{n:,} for {words[name]}" for name, n in self._failed.most_common()]
            notes.append(f"Failed: {listed(whose, MOST_NAMED)}.")
            if self._shows_passes:
                notes.append("A failed trial counts as a miss.")
        if self._shows_noise:
            notes.append("A hollow or starred value is flattered by outputs that are loops or noise.")
        if self._shows_partial:
            notes.append("A hollow or starred value lacks its failed trials, which may flatter it.")
        cut = list(tallies.cut_off(self.samples).values()) if self._shows_passes else []
        if any(tally.n for tally in cut):
            notes.append(
                f"{sum(t.n for t in cut):,} of {count(sum(t.of for t in cut), 'outputs')} were cut off."
            )
        if self._timed and len(machines := self.samples.machines) > 1:
            notes.append(
                f"Latency is that of {machines[self._machine]} alone, one of {len(machines)} machines."
            )
        return notes


def point(found: Estimate) -> Point:
    return Point(found.value, found.low, found.high)


def axis_title(text: str, measure: Measure, width: int) -> str:
    """With the measure's direction, on a line of its own where both do not fit."""
    if measure.better == "neither":
        return wrap(text, width)
    hint = f"{measure.better} is better"
    return wrap(text, width) + (", " if len(text) + len(hint) < width else "<br>") + hint


def measure_axis(measure: Measure, width: int = 60) -> Spec:
    low, high = measure.bounds
    limits = {}
    if low is not None and high is not None:
        # Around a single value Plotly would run from -100% to 100%. The room is for the marks.
        room = 0.05 * (high - low)
        limits["autorangeoptions"] = {"clipmin": low - room, "clipmax": high + room}
    if measure.unit == "share":
        return axis(axis_title(f"{measure.label} (%)", measure, width), tickformat="~%", **limits)
    return axis(axis_title(measure.title, measure, width), **limits)


def is_log(measure: Measure, values: Iterable[float], choice: Choice) -> bool:
    """As the user chose, or else wherever a far point would crowd the others into a corner."""
    if choice.log is not None:
        return choice.log
    shown = [*filter(choice.holds, values), *(end for end in (choice.low, choice.high) if end is not None)]
    if not shown or min(shown) <= 0:
        return False
    return (measure.ratio or measure.name in COSTS) and max(shown) > WIDE_RATIO * min(shown)


def scaled_axis(measure: Measure, found: Mapping[str, Estimate], choice: Choice, width: int = 60) -> Spec:
    log = is_log(measure, [each.value for each in found.values()], choice)
    return measure_axis(measure, width) | ({"type": "log"} if log else {})


def hover(name: str, *values: tuple[Measure, Estimate]) -> str:
    lines = [f"<b>{wrap(name, 60, 4)}</b>"]
    for measure, found in values:
        text = f"{measure.label}: {amount(found.value, measure)}"
        if found.low is not None and found.high is not None:
            ends = f"{amount(found.low, measure)} to {amount(found.high, measure)}"
            text += f" ({ends}, over {coverage(found.n, found.over)})"
        lines.append(wrap(text, 100))
    return "<br>".join(lines)
