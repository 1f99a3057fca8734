"""The answer of a whole study in a few plain sentences, from its primary metrics."""

from collections.abc import Sequence
from dataclasses import replace

from experiments.analysis import caveats
from experiments.analysis.costs import COSTS
from experiments.analysis.equal_cost import EqualCost
from experiments.analysis.rows import Row, most_demanding
from experiments.analysis.samples import Samples
from experiments.analysis.verdicts import FINDINGS, Verdict
from experiments.analysis.wording import (
    amount,
    count,
    in_sentence,
    in_words,
    is_speed,
    listed,
    shifts,
)
from experiments.metrics.columns import Measure

MOST_SENTENCES = 3
COST_WORDS = {Verdict.BETTER: "cheaper", Verdict.WORSE: "costlier"}
"""To spend more is a method's choice, and no fault."""

Column = tuple[Measure, list[Row]]


def headline(
    samples: Samples, rows: Sequence[Row], measures: Sequence[Measure], equal: EqualCost | None
) -> list[str]:
    """The verdicts in at most three sentences, and then whatever qualifies them.

    `rows` has at most one for each configuration and measure.
    """
    withheld = list(dict.fromkeys(samples.withheld[m.name] for m in measures if m.name in samples.withheld))
    if any(row.change is not None for row in rows):
        verdicts = _verdicts(samples, rows, measures)
    else:
        verdicts = [] if withheld else [_uncompared(samples, rows, measures)]
    if equal:
        verdicts.append(_at_equal_cost(equal))
    return (
        verdicts
        + withheld
        + caveats.empty_outputs(samples)
        + caveats.degeneration(samples, rows, measures)
        + caveats.unequal_cuts(samples, rows)
        + caveats.failures(samples, rows, measures)
    )


def _at_equal_cost(equal: EqualCost) -> str:
    found = [pair for pair in equal.pairs if pair.row.verdict in FINDINGS]
    if not found:
        return f"At equal cost, no method is shown to differ from another in {in_sentence(equal.quality)}."
    cost, row = max(found, key=lambda pair: abs((pair.row.change or 0) - equal.quality.ratio))
    others = f", the widest of {len(found)} clear differences" if len(found) > 1 else ""
    return (
        f"At equal cost, {row.config} is {row.verdict} than {row.baseline} in {in_sentence(equal.quality)} "
        f"({_change(row, equal.quality)}, both spending {amount(cost, equal.cost)}){others}."
    )


def _verdicts(samples: Samples, rows: Sequence[Row], measures: Sequence[Measure]) -> list[str]:
    words = {config.name: in_words(config) for config in samples.configs}
    rows = [replace(row, config=words[row.config], baseline=words.get(row.baseline or "")) for row in rows]
    columns = [
        (m, [row for row in rows if row.metric == m.name and row.change is not None]) for m in measures
    ]
    columns = [(measure, own) for measure, own in columns if own]
    costs = [column for column in columns if column[0].name in COSTS]
    if len(costs) < len(columns):
        columns = [column for column in columns if column not in costs]
    # Quality comes first. A finding in it says what was spent, and otherwise one more sentence does.
    spent = [_finding(*column) for column in costs if column not in columns and _has_finding(column)][:1]
    if any(row.spent and row.verdict in FINDINGS for row in rows):
        spent = []
    found = list(filter(_has_finding, columns))
    rest = [column for column in columns if column not in found]
    told = found if len(found) + bool(rest) <= MOST_SENTENCES else found[: MOST_SENTENCES - 1]
    sentences = [_finding(*column) for column in told]
    clauses = [_unsettled(verdict, own, rows) for verdict, own in _by_verdict(rest).items()]
    if others := found[len(told) :]:
        clauses.insert(0, f"there are also differences in {_names(others)}")
    if len(told) + len(clauses) > MOST_SENTENCES:
        clauses = ["; ".join(clauses)]
    # A configuration's name keeps its case, even at the start of a sentence.
    named = tuple(f"{row.config} ran " for row in rows)
    return sentences + [f"{c if c.startswith(named) else c[0].upper() + c[1:]}." for c in clauses] + spent


def _has_finding(column: Column) -> bool:
    return any(row.verdict in FINDINGS for row in column[1])


def _uncompared(samples: Samples, rows: Sequence[Row], measures: Sequence[Measure]) -> str:
    if idle := [name for name in samples.names if name not in samples.rows]:
        return f"{listed(idle, 3)} {'has' if len(idle) == 1 else 'have'} no finished trial."
    if apart := next((row for row in rows if row.baseline), None):
        ours, theirs = (
            samples.tags["prompt"][samples.rows[name]] for name in (apart.config, apart.baseline or "")
        )
        cause = "no finished prompt in common" if set(ours).isdisjoint(theirs) else "no values to pair"
        return f"{apart.config} cannot be compared with {apart.baseline}: they have {cause}."
    by_name = {measure.name: measure for measure in measures}
    if len(samples.names) > 1 or not rows:
        return "No configuration has a value to compare with its baseline's."
    facts = [
        f"{in_sentence(by_name[row.metric])} {amount(row.estimate, by_name[row.metric])}" for row in rows
    ]
    return f"{rows[0].config} is the only configuration: {listed(facts)}."


def _finding(measure: Measure, rows: list[Row]) -> str:
    groups = {verdict: own for verdict in FINDINGS if (own := [r for r in rows if r.verdict is verdict])}
    words = {verdict: _word(verdict, measure) for verdict in groups}
    baselines = {row.baseline for row in rows}
    against = baselines.pop() if len(baselines) == 1 else None
    if sum(map(len, groups.values())) == 1:
        ((verdict, (row,)),) = groups.items()
        change, others = _change(row, measure), ", the only clear change" * (len(rows) > 1)
        return f"{measure.label}: {row.config} is {words[verdict]} than {row.baseline} ({change}){others}."
    parts: list[str] = []
    for verdict, own in groups.items():
        lead = (max if (own[0].change or 0) > measure.ratio else min)(own, key=lambda row: row.change or 0)
        than = f" than {against or ('their baselines' if len(own) > 1 else lead.baseline)}"
        than *= not parts or (not against and len(own) == 1)
        if len(own) == 1:
            parts.append(f"{lead.config} is {words[verdict]}{than} ({_change(lead, measure)})")
        else:
            many = f"all {len(own):,}" if len(own) == len(rows) else f"{len(own):,} of {len(rows):,}"
            many = "both" if many == "all 2" else many
            parts.append(
                f"{many} are {words[verdict]}{than}, most of all {lead.config} ({_change(lead, measure)})"
            )
    return f"{measure.label}: {'; '.join(parts)}."


def _by_verdict(columns: Sequence[Column]) -> dict[Verdict, list[Column]]:
    """A metric is as unsettled as its least settled configuration."""
    groups: dict[Verdict, list[Column]] = {}
    for column in columns:
        verdicts = {row.verdict for row in column[1]}
        order = (
            Verdict.DEGENERATION,
            Verdict.FAILURES,
            Verdict.TOO_FEW,
            Verdict.NO_DIFFERENCE,
            Verdict.WITHIN_MARGIN,
        )
        groups.setdefault(next(verdict for verdict in order if verdict in verdicts), []).append(column)
    return groups


def _unsettled(verdict: Verdict, columns: list[Column], rows: Sequence[Row]) -> str:
    if verdict is Verdict.DEGENERATION:
        return f"loops or noise explain the difference in {_names(columns)}"
    if verdict is Verdict.FAILURES:
        return f"failed trials could explain the difference in {_names(columns)}"
    if verdict is Verdict.WITHIN_MARGIN:
        return f"any change in {_names(columns)} is within the margin"
    if verdict is Verdict.NO_DIFFERENCE:
        return f"no difference is detectable in {_names(columns, 'or')}"
    hardest = most_demanding(rows)
    assert hardest and hardest.needed and hardest.paired_over
    settled = "do" if sum(bool(row.needed) for row in rows) == 1 else "settle every comparison"
    enough = f"about {count(hardest.needed, hardest.paired_over)} would {settled}"
    for measure, (row, *others) in columns:
        if is_speed(measure) and not others and row.change != measure.ratio:
            seen = (
                "faster" if ((row.change or 0) < measure.ratio) == (measure.better == "lower") else "slower"
            )
            rest = [column for column in columns if column[0] != measure]
            also = f". There are also too few to compare {_names(rest, 'or')}" if rest else ""
            ran = f"{row.config} ran {seen} than {row.baseline}"
            return f"{ran}, with too few samples to be sure{also} ({enough})"
    return f"there are too few samples to be sure of {_names(columns, 'or')} ({enough})"


def _names(columns: Sequence[Column], last: str = "and") -> str:
    return listed([in_sentence(measure) for measure, _ in columns], last=last)


def _word(verdict: Verdict, measure: Measure) -> str:
    if measure.name in COSTS:
        return COST_WORDS.get(verdict, verdict)
    speeds = {Verdict.BETTER: "faster", Verdict.WORSE: "slower"}
    return speeds.get(verdict, verdict) if is_speed(measure) else verdict


def _change(row: Row, measure: Measure) -> str:
    (value, *_), unit = shifts(row, measure)
    return ", ".join(filter(None, [value + unit, row.spent]))
