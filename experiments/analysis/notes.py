"""What a reader must know about a whole comparison. A further note is a function in `NOTES`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from experiments.analysis.agreement import agreement
from experiments.analysis.judge_notes import judge_notes
from experiments.analysis.likelihood_notes import scored_texts
from experiments.analysis.primary import is_machinery, is_speculation
from experiments.analysis.raters import raters
from experiments.analysis.rows import Row
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study, differing_settings
from experiments.analysis.wording import count, listed

MOST_NAMED = 6


def troubles(study: Study, rows: Sequence[Row]) -> list[str]:
    samples = samples_of(study)
    total, ok = len(samples.trials), len(samples.ok)
    failed = int((samples.trials["status"] == "failed").sum()) if ok < total else 0
    counts = {"failed": failed, "did not finish": total - ok - failed}
    counts["ran beside other load"] = int(samples.ok["disturbed"].isin([True]).sum())
    said = [f"{n:,} {what}" for what, n in counts.items() if n]
    return [f"Of {count(total, 'trials')}, {listed(said)}."] if said else []


def sameness(study: Study, rows: Sequence[Row]) -> list[str]:
    """Where only the machinery differs the outputs should not, so the count is told whatever it is."""
    samples, by_name = samples_of(study), {config.name: config for config in study.configs}
    told, speculative = [], False
    for config in study.configs:
        if (
            config.baseline not in by_name
            or config.baseline == config.name
            or config.name in samples.scoring_texts
        ):
            continue
        found = agreement(samples, config.name, config.baseline)
        varied = differing_settings([config, by_name[config.baseline]])
        if found.identical or (found.pairs and varied and all(map(is_machinery, varied))):
            told.append((config, found))
            speculative |= found.same < found.pairs and all(map(is_speculation, varied))
    if told and all(found.identical for _, found in told):
        names = listed([config.name for config, _ in told], MOST_NAMED)
        against = (
            told[0][0].baseline if len({config.baseline for config, _ in told}) == 1 else "their baselines"
        )
        pairs = count(sum(found.pairs for _, found in told), "pairs")
        searched = any(samples.beam_counts[samples.rows[config.name]].max() > 1 for config, _ in told)
        best = " A search's output is its best beam." * searched
        return [f"{names} against {against}: the outputs are identical ({pairs}).{best}"]
    told.sort(key=lambda each: each[1].same - each[1].pairs)
    counts = [f"{found.pairs - found.same:,} of {found.pairs:,} for {config.name}" for config, found in told]
    why = " Speculation chooses no token, but its batches round differently, and a near tie can flip."
    text = f"Outputs that differ from the baseline's: {listed(counts, MOST_NAMED)}."
    return [text + why * speculative] if told else []


def latency(study: Study, rows: Sequence[Row]) -> list[str]:
    samples, notes = samples_of(study), []
    timed = any(measure.kind == "latency" for measure in samples.measures.values())
    if len(samples.ok) and not timed and not samples.scoring_texts:
        notes.append("These trials have no latency: throughput mode decodes many together and times none.")
    if len(machines := {row.machine for row in rows if row.machine}) > 1:
        notes.append(
            f"Latency comes from {len(machines)} machines. Each has its own rows, and ratios are taken "
            "within a machine."
        )
    owners = samples.ok["experiment"].to_numpy()
    experiment = {name: owners[own[0]] for name, own in samples.rows.items()}
    timed_pairs = [row for row in rows if row.machine and row.baseline and row.change is not None]
    if any(experiment[row.config] != experiment[row.baseline or ""] for row in timed_pairs):
        notes.append(
            "Some configurations were timed in another experiment than their baseline. The machine may "
            "have changed in between, which no interval covers."
        )
    return notes


def one_prompt(study: Study, rows: Sequence[Row]) -> list[str]:
    prompts = samples_of(study).tags["prompt"]
    if not len(prompts) or prompts.min() < prompts.max():
        return []
    return ["There is one prompt, so nothing here says how other prompts would fare."]


def votes(study: Study, rows: Sequence[Row]) -> list[str]:
    """A win rate and its change come from different votes, so neither follows from the other."""
    own = [row for row in rows if row.metric == "win_rate"]
    cast = samples_of(study).votes
    if not own:
        return []
    results: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for vote in cast:
        for side, ours, theirs in (("left", vote.left, vote.right), ("right", vote.right, vote.left)):
            results[ours, theirs][
                "tied" if vote.winner == "tie" else "won" if vote.winner == side else "lost"
            ] += 1
    records = []
    for row in own:
        overall = sum((tally for (name, _), tally in results.items() if name == row.config), Counter[str]())
        paired = results.get((row.config, row.baseline or ""))
        if paired:
            others = f" (in all it {_record(overall)})" if overall != paired else ""
            records.append(f"{row.config} {_record(paired)} against {row.baseline}{others}")
        else:
            records.append(f"{row.config} {_record(overall)} in all")
    ties = sum(vote.winner == "tie" for vote in cast)
    text = (
        f"Win rates come from {count(len(cast), 'votes')}, with {count(ties, 'ties')} counted as half a win. "
        "Each is over all of a configuration's opponents. Its change is not the gap between two win rates: "
        "it is the share of votes won less the share lost, against the baseline alone."
    )
    more = "; and so on" * (len(records) > MOST_NAMED)
    return [text + f" {'; '.join(records[:MOST_NAMED])}{more}." * bool(records)]


def _record(tally: Counter[str]) -> str:
    return f"won {tally['won']:,}, lost {tally['lost']:,} and tied {tally['tied']:,}"


def scoring_models(study: Study, rows: Sequence[Row]) -> list[str]:
    return [model.note for model in samples_of(study).scoring_models.values()]


def tuning_ties(study: Study, rows: Sequence[Row]) -> list[str]:
    return study.search().ties() if study.search and any(config.tuned for config in study.configs) else []


def too_short(study: Study, rows: Sequence[Row]) -> list[str]:
    """A loop of digits with no space in it is one word, and would pass for a text without repetition."""
    samples = samples_of(study)
    if not any(row.metric in ("rep_4", "diversity") for row in rows):
        return []
    lacking = np.isnan(samples.values("rep_4"))
    short = {name: n for name, own in samples.quality_rows.items() if (n := int(lacking[own].sum()))}
    most, total = max(short, key=short.__getitem__, default=None), sum(short.values())
    if most is None:
        return []
    return [
        f"Repeated 4-grams and diversity leave out {count(total, 'outputs')} of under four words, "
        f"{short[most]:,} from {most}. Ends in a loop looks at tokens, and counts every output."
    ]


def failed_metrics(study: Study, rows: Sequence[Row]) -> list[str]:
    """A metric may fail on just the outputs that would have moved its mean."""
    samples, causes = samples_of(study), defaultdict(list)
    for errors in samples.ok["score_errors"].dropna():
        for name, cause in errors.items():
            causes[name].append(cause)
    return [
        f"The metric {name} failed on {len(found):,} of {count(len(samples.ok), 'outputs')}, which its "
        f"figures leave out. The first cause: {found[0]}"
        for name, found in causes.items()
    ]


NOTES: list[Callable[[Study, Sequence[Row]], list[str]]] = [
    troubles,
    tuning_ties,
    sameness,
    latency,
    one_prompt,
    scored_texts,
    votes,
    raters,
    judge_notes,
    scoring_models,
    too_short,
    failed_metrics,
]
