"""What a reader must know before believing a judge's ratings."""

from collections.abc import Sequence

import numpy as np

from experiments.analysis.intervals import effective_size, pseudo_values, share_interval
from experiments.analysis.ratings import Rated
from experiments.analysis.rows import Row
from experiments.analysis.samples import Samples, samples_of
from experiments.analysis.study import Study
from experiments.analysis.wording import count, listed, points
from experiments.metrics.models.questions import ORDER_DECIDED, WIN_RATE
from experiments.metrics.models.spoiling import SPOILS


def judge_notes(study: Study, rows: Sequence[Row]) -> list[str]:
    samples, shown = samples_of(study), {row.metric for row in rows}
    notes = [
        " ".join(filter(None, [_test(rated), _order(samples, rated), _agreement(samples, rated)]))
        for column, rated in samples.ratings.items()
        if column in shown
    ]
    return notes + _conflicts(study, samples)


def _test(rated: Rated) -> str:
    def told(kinds: list[str]) -> str:
        return listed(["{} ({} of {})".format(SPOILS[kind], *rated.test[kind]) for kind in kinds])

    missed = [kind for kind in rated.test if kind not in rated.noticed]
    parts = [
        f"{verb} {told(kinds)}" for verb, kinds in (("notices", rated.noticed), ("misses", missed)) if kinds
    ]
    judges = listed(list(rated.judges.values()))
    asked = f"{rated.measure.name} is the answer of {judges} to “{rated.questions[0]}”"
    if not parts:
        return asked
    return f"{asked} In its test it {', and '.join(parts)}, counting the spoiled copies that it rated lower."


def _order(samples: Samples, rated: Rated) -> str | None:
    if rated.measure is not WIN_RATE or ORDER_DECIDED not in samples.ok:
        return None
    decided = samples.values(ORDER_DECIDED)[np.concatenate(list(samples.quality_rows.values()))]
    decided = decided[~np.isnan(decided)]
    said = f"The order decided its choice in {int(decided.sum()):,} of {count(len(decided), 'pairs')}."
    if len(set(rated.opponents.values())) > 1:
        said += " Each win rate is against that configuration's own baseline, so they share no scale."
    return said


def _agreement(samples: Samples, rated: Rated) -> str | None:
    """With the blind votes that chose a side, among those on which the judge has an opinion."""
    if not samples.votes:
        return None
    values = dict(zip(samples.ok["trial"].tolist(), samples.values(rated.measure.name).tolist(), strict=True))
    by_prompt: dict[str, list[float]] = {}
    for vote in samples.votes:
        left, right = (values.get(trial, np.nan) for trial in vote.trials)
        if rated.measure is WIN_RATE:
            if rated.opponents.get(vote.left) == vote.right:
                right = 0.5
            elif rated.opponents.get(vote.right) == vote.left:
                left = 0.5
            else:
                continue
        if vote.winner != "tie" and not np.isnan(left - right):
            agrees = 0.5 if left == right else float((left > right) == (vote.winner == "left"))
            by_prompt.setdefault(vote.prompt, []).append(agrees)
    if not (votes := sum(map(len, by_prompt.values()))):
        return None
    counts = np.array([len(own) for own in by_prompt.values()], float)
    shares = pseudo_values(np.array([np.mean(own) for own in by_prompt.values()]), counts)
    low, high = share_interval(shares, votes, effective_size(counts))
    return (
        f"It agrees with {points(shares.mean())}% [{points(low)}, {points(high)}] of "
        f"{count(votes, 'blind votes')} that chose a side, where a coin gets 50%."
    )


def _conflicts(study: Study, samples: Samples) -> list[str]:
    """Where the judge is no independent witness."""
    scored = samples.ok[["judge_sha256", "judge"]].dropna()
    judges = dict(scored.drop_duplicates().itertuples(index=False))
    for rated in samples.ratings.values():
        judges |= rated.judges
    hashes = {each["model"].get("sha256") for each in study.environments if "model" in each}
    names = {config.settings.get("model") for config in study.configs}
    notes = [
        f"The judge, {name}, is also a model under test, and may favour its own likeliest text."
        for name in dict.fromkeys(
            name for sha256, name in judges.items() if sha256 in hashes or name in names
        )
    ]
    choosers = [
        c.name
        for c in study.configs
        if (c.settings.get("method_judge") or {}).get("model") in judges.values()
    ]
    if choosers:
        notes.append(
            f"The method of {listed(choosers, 6)} could ask this same judge while it decoded, so the judge's "
            "scores may flatter it. Score with another judge for a fair comparison."
        )
    return notes
