"""Which metrics a study is about. The choice reads its design, and never a result."""

from collections.abc import Container, Sequence

import numpy as np

from experiments.analysis.costs import COSTS, methods_differ
from experiments.analysis.samples import Samples, samples_of
from experiments.analysis.study import Config, Study, differing_settings
from experiments.errors import InputError
from experiments.metrics.columns import ON_REQUEST

MOST_CHOSEN = 4

_MACHINERY = {"speculate", "rope", "threads", "pinning", "cpus", "pin_offset", "workers", "waiting", "mmap"}
_MACHINERY |= {"rope_device", "rope_kernel", "rope_transfer", "rope_runtime", "gpu_layers"}
_MACHINERY |= {"flash_attention", "depth", "ubatch", "prefill_threads", "cpu_moe"}


def is_speculation(setting: str) -> bool:
    return setting == "speculate" or setting.startswith("draft_")


def is_machinery(setting: str) -> bool:
    """Whether a setting is about how tokens are computed, and not about which are chosen."""
    return setting in _MACHINERY or is_speculation(setting)


def primary_metrics(study: Study) -> tuple[list[str], list[str]]:
    """Their names, and a note for each named one that has no value."""
    samples, names, notes = samples_of(study), [], []
    for name in dict.fromkeys(study.primary):
        try:
            names.append(samples.measure(name).name)
        except InputError as error:
            notes.append(f"The primary metric {name} is left out: {error}.")
    if not samples.measures:
        return names, []
    # The whole experiment's, so that leaving a configuration out of view does not change the subject.
    configs = study.selected_from or study.configs
    if not names:
        usual = [name for name in samples.measures if name not in ON_REQUEST]
        names = _by_design(configs, samples.measures, study.mode) or usual[:1]
    if not study.primary:
        # Whoever asks a judge a question wants its answer.
        names = [*(name for name in samples.ratings if name in samples.measures), *names]
    for design in dict.fromkeys(config.design for config in study.configs):
        if design and not design.primary:
            names += _own_metrics(samples, [c for c in configs if c.design == design], design.mode, names)
    if methods_differ(configs):
        names += [name for name in COSTS if name in samples.measures]
    return list(dict.fromkeys(names)), notes


def _own_metrics(samples: Samples, configs: Sequence[Config], mode: str, chosen: Sequence[str]) -> list[str]:
    """What one of several joined experiments would show alone, if the join would otherwise lose that."""
    rows = [samples.rows[config.name] for config in configs if config.name in samples.rows]
    stored = [name for name in samples.measures if name in samples.ok]
    has = {name for name in stored if any(not np.isnan(samples.column(name)[own]).all() for own in rows)}
    has |= samples.measures.keys() - stored
    if len(configs) == 1 and has.intersection(chosen):
        return []
    return _by_design(configs, has, mode)


def _by_design(configs: Sequence[Config], measures: Container[str], mode: str) -> list[str]:
    varied = set(differing_settings(configs))

    def first(*names: str) -> list[str]:
        return [name for name in names if name in measures][:1]

    if mode == "likelihood":
        return first("perplexity") + first("kl") + first("top1_agreement") + first("ms_per_token")
    costs = first("ms_per_token", "total_ms")
    if "round_tokens_per_s" in measures:
        costs = ["round_tokens_per_s", *first("arrival_ttft_ms")]
    elif any(setting.startswith("thinking") for setting in varied):
        costs = first("n_tokens") + first("total_ms")
    elif methods_differ(configs):
        costs = first("total_ms")
    elif "depth" in varied:
        costs += first("ttft_ms")
    costs += first("accept_rate")
    checked = first("correct", "chrf") + first("win_rate")
    if costs and varied and all(map(is_machinery, varied)):
        return (costs + checked)[:MOST_CHOSEN]
    if not first("correct", "chrf"):
        checked += first("echo", "rep_4")
        heated = _sweeps_temperature(configs) and first("semantic_diversity", "self_bleu")
        checked += (heated or []) + first("judge_perplexity", "perplexity")
    chosen = (checked[: MOST_CHOSEN - min(len(costs), 2)] + costs)[:MOST_CHOSEN]
    if first("correct", "chrf"):
        return chosen
    # It comes before the measures that noise wins, and takes the place of none.
    place = next((at for at, name in enumerate(chosen) if name in ("echo", "rep_4", *costs)), len(chosen))
    return [*chosen[:place], *first("degenerate"), *chosen[place:]]


def _sweeps_temperature(configs: Sequence[Config]) -> bool:
    return any(".temperature." in axis for config in configs for axis in config.point)
