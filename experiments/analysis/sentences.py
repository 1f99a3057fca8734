"""The answer for one configuration, in a sentence or two: how much faster, what else changed, how sure."""

from collections.abc import Mapping, Sequence

from experiments.analysis.agreement import Agreement
from experiments.analysis.costs import COSTS
from experiments.analysis.rows import Row
from experiments.analysis.verdicts import FINDINGS, Verdict
from experiments.analysis.wording import amount, count, coverage, in_sentence, is_speed, shifts
from experiments.metrics.columns import Measure

MOST_FINDINGS = 3
_OTHER_SPEEDS = ("round_tokens_per_s", "arrival_ttft_ms", "total_ms")


def describe_baseline(name: str, rows: Sequence[Row], measures: Mapping[str, Measure]) -> str:
    speeds = [row for row in rows if row.metric == "ms_per_token"]
    quality = [row for row in rows if measures[row.metric].kind == "quality"]
    facts = [
        f"{in_sentence(measures[row.metric])} {amount(row.estimate, measures[row.metric])}"
        for row in (speeds if len(speeds) == 1 else []) + quality[:2]
    ]
    return f"{name} is the baseline" + (f": {', '.join(facts)}." if facts else ".")


def describe(
    name: str, baseline: str, rows: Sequence[Row], measures: Mapping[str, Measure], same: Agreement
) -> str:
    """`rows` has the primary metrics first."""
    by_metric = {row.metric: row for row in rows}
    latency = {metric: row for metric, row in by_metric.items() if measures[metric].kind == "latency"}
    others = [row for metric, row in by_metric.items() if metric not in latency]
    others = [row for row in others if row.metric not in COSTS] or others
    quality = [row for row in others if row.primary or measures[row.metric].kind == "quality"] or others
    if rows and all(row.change is None for row in rows) and not latency:
        return f"{name} cannot be compared with {baseline}: they have no finished prompt in common."
    parts = [_speed(name, baseline, latency, measures)] if latency else []
    if said := _quality(quality, measures, same):
        parts.append(said[0].upper() + said[1:] if latency else f"{name} against {baseline}: {said}")
    return " ".join(parts) or f"{name} has no value of these metrics."


def _speed(name: str, baseline: str, rows: Mapping[str, Row], measures: Mapping[str, Measure]) -> str:
    paired = [row for row in rows.values() if row.change is not None]
    if not paired:
        return f"{name} cannot be timed against {baseline}: no prompt was timed for both on one machine."
    row = next((row for row in paired if row.primary or row.metric == "ms_per_token"), paired[0])
    measure = measures[row.metric]
    timed = is_speed(measure)
    assert row.change is not None
    seen = "faster" if (row.change < measure.ratio) == (measure.better == "lower") else "slower"
    unsure = f"ran {seen} than" if timed and row.change != measure.ratio else "may differ from"
    lead = {
        Verdict.BETTER: f"is {'faster' if timed else 'better'} than {baseline}",
        Verdict.WORSE: f"is {'slower' if timed else 'worse'} than {baseline}",
        Verdict.WITHIN_MARGIN: f"is within the margin of {baseline}",
        Verdict.NO_DIFFERENCE: f"is not detectably different from {baseline}" + (" in speed" * timed),
        Verdict.FAILURES: f"{unsure} {baseline}, which failed trials could explain",
        Verdict.TOO_FEW: f"{unsure} {baseline}, with too few samples to be sure",
    }[row.verdict]
    also = [rows[metric] for metric in _OTHER_SPEEDS if metric in rows and rows[metric] is not row]
    found = [row, *[other for other in also if other.verdict in FINDINGS][:1]]
    clauses = [_clause(each, measures[each.metric], each is row, each is not row) for each in found]
    return f"{name} {lead}: {', '.join(clauses)}."


def _quality(rows: Sequence[Row], measures: Mapping[str, Measure], same: Agreement) -> str:
    paired = [row for row in rows if row.change is not None]
    found = [row for row in paired if row.verdict in FINDINGS]
    moved = [row for row in paired if not _is_still(row, measures[row.metric])]
    if paired and same.identical and not found:
        but = f", but {_clause(moved[0], measures[moved[0].metric], True, True)}" if moved else ""
        return f"the outputs are identical ({count(same.pairs, 'pairs')}){but}."
    if found:
        # rep-2, rep-3 and diversity tell the same story as rep-4.
        if any(row.metric == "rep_4" for row in found):
            found = [row for row in found if row.primary or row.metric not in ("rep_2", "rep_3", "diversity")]
        clauses = [_clause(row, measures[row.metric], row is found[0], True) for row in found[:MOST_FINDINGS]]
        # What the study asks first is told even if it is no finding.
        asked = [row for row in paired[:1] if row.primary and row not in found]
        clauses += [_clause(row, measures[row.metric], False, True) for row in asked]
        return f"quality changed: {', '.join(clauses)}."
    if not paired:
        return ""
    moved.sort(key=lambda row: row.verdict is not Verdict.DEGENERATION)
    row = moved[0] if moved and _is_still(paired[0], measures[paired[0].metric]) else paired[0]
    lead = {
        Verdict.TOO_FEW: "quality has too few samples for a verdict",
        Verdict.FAILURES: "failed trials could explain the change in quality",
        Verdict.DEGENERATION: "loops or noise explain the change in quality",
    }.get(row.verdict, "no change in quality is detectable")
    clause = _clause(row, measures[row.metric], True, row.verdict is Verdict.WITHIN_MARGIN)
    shared = "outputs with a prompt and seed in common" if same.unpaired else "outputs"
    return (
        f"{lead}: {clause}"
        + f", and {same.same:,} of {same.pairs:,} {shared} are identical" * bool(same.same)
        + "."
    )


def _is_still(row: Row, measure: Measure) -> bool:
    return row.change == float(measure.ratio)


def _clause(row: Row, measure: Measure, with_coverage: bool, with_verdict: bool) -> str:
    assert row.change is not None and row.pairs is not None and row.paired_over is not None
    notes = [row.verdict.value] * with_verdict + ["exploratory"] * (not row.primary)
    (value, *interval), unit = shifts(row, measure)
    over = coverage(row.pairs, row.paired_over)
    if row.change_low == row.change_high == float(measure.ratio):
        return f"{in_sentence(measure)} did not move over {over}"
    if not interval:
        notes.append(f"no interval from {over if row.paired_over in ('prompts', 'rounds') else 'one sample'}")
    else:
        ends = " to ".join(interval)
        notes.append(f"95% interval {ends} over {over}" if with_coverage else ends)
    if row.needed is not None:
        notes.append(f"about {row.needed:,} {row.paired_over} would do")
    if with_coverage:
        notes += filter(None, [row.spent, row.cut_unequally])
    elif row.cut_unequally:
        notes.append("cut off unequally")
    return f"{in_sentence(measure)} {value}{unit} ({'; '.join(notes)})"
