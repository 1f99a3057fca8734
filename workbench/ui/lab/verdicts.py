"""What a benchmark found, as a sentence for each contender."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from experiments.analysis.wording import count, number

Row = Mapping[str, Any]

FEWEST_ROUNDS = 6
"""Below it, not even the whole range is a 95% interval for a median."""

_FLOORS = ("copy", "argmax")


class Verdict(NamedTuple):
    finding: str
    """faster, slower, mixed or unclear."""
    text: str


def verdicts(rows: Sequence[Row]) -> list[Verdict]:
    pairs: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        if (
            row.get("baseline") not in (None, row["impl"])
            and row["impl"] not in _FLOORS
            and "ratio_low" in row
        ):
            pairs[row["impl"], row["baseline"]].append(row)
    return [_verdict(impl, baseline, own) for (impl, baseline), own in pairs.items()]


def _finding(row: Row) -> str:
    if row["n"] < FEWEST_ROUNDS:
        return "had too few rounds to tell"
    if row["ratio_low"] <= 1 <= row["ratio_high"]:
        return "showed no clear difference"
    return "was faster" if row["ratio"] < 1 else "was slower"


def _verdict(impl: str, baseline: str, rows: Sequence[Row]) -> Verdict:
    findings: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        findings[_finding(row)].append(row["ratio"])
    if len(rows) == 1:
        row = rows[0]
        interval = f" [{number(row['ratio_low'])}, {number(row['ratio_high'])}]" * (row["n"] >= FEWEST_ROUNDS)
        parts = [f"{_finding(row)} in {row['case']}, at {number(row['ratio'])}× the time{interval}"]
    else:
        parts = [
            f"{finding} in {len(ratios)} of {count(len(rows), 'cases')}, at {_range(ratios)} the time"
            for finding, ratios in sorted(findings.items(), key=lambda each: -len(each[1]))
        ]
    clear = [finding.removeprefix("was ") for finding in findings if finding.startswith("was ")]
    finding = "mixed" if len(clear) > 1 else clear[0] if clear else "unclear"
    return Verdict(finding, f"Against {baseline}, {impl} {'; it '.join(parts)}.")


def _range(ratios: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{number(end)}×" for end in (min(ratios), max(ratios))))
