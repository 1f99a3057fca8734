"""Cutting a shared unit into groups that suit its model. A group is decoded, and stored, as one."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from experiments.decoding.cache import common_length
from experiments.spec import planning
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from experiments.worker.messages import MOST_SEQUENCES, Preflight
from storage.records import TrialRecord

Trials = list[TrialRecord]


class Grouper:
    """It reads the plan and the model alone, so a resumed run and a replay get the same groups."""

    def __init__(
        self, experiment: Experiment, configs: Sequence[Configuration], preflight: Mapping[int, Preflight]
    ) -> None:
        self._experiment, self._preflight = experiment, preflight
        self._settings = [config.settings for config in configs]
        self._seedless = [settings.ignores_seed for settings in self._settings]
        self._passes = list(map(planning.forward_pass, self._settings))
        self._own_share = functools.lru_cache(maxsize=1024)(self._unshared)

    def groups(self, unit: Trials) -> Iterator[Trials]:
        # A replay's overrides can give the configurations of one unit different passes.
        families = defaultdict(list)
        for trial in unit:
            config = trial.key.config
            families[self._passes[config], *self._preflight[config].hashes.values()].append(trial)
        for family in families.values():
            yield from self._cut(family)

    def _cut(self, trials: Trials) -> Iterator[Trials]:
        """Between prompts where it can."""
        group: list[Trials] = []
        for _, of_prompt in groupby(trials, lambda trial: trial.key.prompt_index):
            distinct = self._distinct(list(of_prompt))
            if self._is_worth_running(group) and not self._fits(group + distinct):
                yield [trial for same in group for trial in same]
                group = []
            if self._fits(group + distinct):
                group += distinct
                continue
            for same in distinct:
                if group and not self._fits([*group, same]):
                    yield [trial for same in group for trial in same]
                    group = []
                group.append(same)
        yield [trial for same in group for trial in same]

    def _distinct(self, trials: Trials) -> list[Trials]:
        """One prompt's trials, with those together that are a single sequence's work."""
        found = defaultdict(list)
        for trial in trials:
            config = trial.key.config
            found[config, None if self._seedless[config] else trial.key.seed].append(trial)
        return list(found.values())

    def _is_worth_running(self, group: list[Trials]) -> bool:
        limits = self._preflight[group[0][0].key.config].group if group else None
        return limits is not None and 2 * len(group) > limits.fewest(self._experiment.batch)

    def _fits(self, group: list[Trials]) -> bool:
        keys = [same[0].key for same in group]
        limits = self._preflight[keys[0].config].group
        assert limits is not None
        drawn = planning.distinct_branches((self._settings[k.config], (k.prompt_index, k.seed)) for k in keys)
        branches = sum(count for _, count in drawn)
        if branches > min(limits.sequences, MOST_SEQUENCES - 1):
            return False
        cells: float = sum(count * min(own.max_tokens, own.context or own.max_tokens) for own, count in drawn)
        before, seen = None, set()
        for key in keys:
            prompt, settings = self._experiment.prompts[key.prompt_index], self._settings[key.config]
            length = self._preflight[key.config].lengths[key.prompt_index]
            if prompt.turns:
                cells += length
            elif (wording := (key.prompt_index, length, settings.system)) not in seen:
                cells += length * self._own_share(before, key.prompt_index)
                before = key.prompt_index
                seen.add(wording)
        return cells <= limits.cells or branches <= limits.fewest(self._experiment.batch)

    def _unshared(self, before: int | None, index: int) -> float:
        """The share of a prompt that the one before it lacks, judged by their texts."""
        if before is None or before == index:
            return 1
        texts = [planning.prefix_text(self._experiment.prompts[each]) for each in (before, index)]
        return 1 - common_length(texts) / len(texts[1])
