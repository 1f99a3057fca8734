"""What must be said beside a verdict: what each side spent, and whose trials failed or were cut off."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from experiments.analysis import tallies
from experiments.analysis.costs import COSTS, fair_cost, methods_differ
from experiments.analysis.estimates import estimate
from experiments.analysis.rows import Row
from experiments.analysis.samples import Samples, is_pass_rate
from experiments.analysis.study import Config
from experiments.analysis.wording import amount, in_sentence, in_words, listed, number
from experiments.metrics.columns import Measure

MOST_NAMED = 3
OFTEN_EMPTY = 0.25


def with_caveats(samples: Samples, rows: Sequence[Row], measures: Mapping[str, Measure]) -> list[Row]:
    by_name, cut = {config.name: config for config in samples.configs}, tallies.cut_off(samples)
    spent = {
        config.name: _spent(samples, config, by_name[config.baseline])
        for config in samples.configs
        if config.baseline in by_name and methods_differ([config, by_name[config.baseline]])
    }
    found = []
    for row in rows:
        measure, baseline = measures[row.metric], row.baseline or ""
        if row.change is not None and measure.kind != "latency" and row.metric not in COSTS:
            row = replace(row, spent=spent[row.config]) if row.config in spent else row
            if is_pass_rate(measure) and _gap(cut, row.config, baseline):
                row = replace(row, cut_unequally=f"cut off in {cut[row.config]}, against {cut[baseline]}")
        found.append(row)
    return found


def _spent(samples: Samples, config: Config, baseline: Config) -> str:
    """As in "spending 312 tokens a trial, against 39". Trials from before costs were recorded have a time."""
    names = fair_cost([config, baseline], COSTS), "total_ms"
    for measure in (samples.measures[name] for name in names if name in samples.measures):
        own, other = (samples.sample(each.name, measure) for each in (config, baseline))
        if len(machines := np.intersect1d(own["machine"], other["machine"])):
            ours, theirs = (
                estimate(each[each["machine"] == machines[0]], measure).value for each in (own, other)
            )
            return f"spending {amount(ours, measure)} a trial, against {number(theirs)}"
    return "at a cost that was not recorded"


def _gap(cut: Mapping[str, tallies.Tally], config: str, baseline: str) -> float:
    if config not in cut or baseline not in cut:
        return 0.0
    return abs(cut[config].n / cut[config].of - cut[baseline].n / cut[baseline].of)


def unequal_cuts(samples: Samples, rows: Sequence[Row]) -> list[str]:
    """A sentence that names the pair with the widest gap, if any pair has one."""
    pairs = list(dict.fromkeys((row.config, row.baseline or "") for row in rows if row.cut_unequally))
    if not pairs:
        return []
    cut, words = tallies.cut_off(samples), {config.name: in_words(config) for config in samples.configs}
    config, baseline = max(pairs, key=lambda pair: _gap(cut, *pair))
    most = f" in {len(pairs):,} comparisons. The widest gap is" if len(pairs) > 1 else ":"
    return [
        f"Outputs were cut off unequally{most} {cut[config]} for {words[config]} against "
        f"{cut[baseline]} for {words[baseline]}. An output cut off before its answer counts as wrong."
    ]


def empty_outputs(samples: Samples) -> list[str]:
    """A sentence on the configurations whose model often ended at once, with no text at all."""
    ended = samples.ok.get("finish_reason")
    if ended is None:
        return []
    empty = (samples.column("n_tokens") <= 1) & (ended == "eos").to_numpy()
    counts = {
        in_words(config): tallies.Tally(int(empty[own].sum()), len(own))
        for config in samples.configs
        if len(own := samples.quality_rows.get(config.name, ())) and empty[own].mean() >= OFTEN_EMPTY
    }
    if not counts:
        return []
    said = listed([f"{tally} for {name}" for name, tally in counts.items()], MOST_NAMED)
    sentence = f"Outputs are empty, because the model ended at once: {said}."
    if any(
        config.settings.get("template") == "raw" for config in samples.configs if in_words(config) in counts
    ):
        sentence += " A chat model often does that when the template is raw. Try the template auto."
    return [sentence]


def degeneration(samples: Samples, rows: Sequence[Row], measures: Sequence[Measure]) -> list[str]:
    """A sentence on whose variety comes from loops or noise."""
    if not (noisy := [row for row in rows if row.degenerates]):
        return []
    flagged, configs = samples.column("degenerate") == 1, {row.config for row in noisy}
    counts = [
        f"{in_words(config)} ({tallies.Tally(int(flagged[own].sum()), len(own))} outputs)"
        for config in samples.configs
        if config.name in configs and len(own := samples.quality_rows[config.name])
    ]
    names = [in_sentence(m) for m in measures if any(row.metric == m.name for row in noisy)]
    return [
        f"Loops or noise flatter the {listed(names, MOST_NAMED)} of {listed(counts, MOST_NAMED)}, "
        f"so {'that figure is' if len(noisy) == 1 else 'those figures are'} not ranked."
    ]


def failures(samples: Samples, rows: Sequence[Row], measures: Sequence[Measure]) -> list[str]:
    """A sentence on whose trials failed, and on what that does to these measures."""
    words = {config.name: in_words(config) for config in samples.configs}
    failed = sorted(tallies.failed(samples).items(), key=lambda each: -each[1].n)
    said = []
    if counts := [f"{tally} for {words[name]}" for name, tally in failed if tally.n]:
        said.append(f"Trials failed: {listed(counts, MOST_NAMED)}.")
        if passes := [in_sentence(measure) for measure in measures if is_pass_rate(measure)]:
            said.append(f"A failed trial counts as a miss in {listed(passes)}.")
    if partial := [row for row in rows if row.left_out]:
        names = list(dict.fromkeys(words[row.config] for row in partial))
        lacking = [in_sentence(m) for m in measures if any(row.metric == m.name for row in partial)]
        said.append(
            f"Failures are missing from the {listed(lacking, MOST_NAMED)} of {listed(names, MOST_NAMED)}, "
            f"so {'that figure is' if len(partial) == 1 else 'those figures are'} not ranked."
        )
    return [" ".join(said)] if said else []
