"""The values of each measure in a study, as one sample for each configuration."""

import dataclasses
import weakref
from functools import cached_property

import numpy as np
import pandas as pd

from experiments.analysis import likelihood, seeds
from experiments.analysis.attempts import Attempts
from experiments.analysis.intervals import Values
from experiments.analysis.meaning import semantic_diversity
from experiments.analysis.ratings import ratings_of
from experiments.analysis.scoring_models import scoring_models
from experiments.analysis.study import Study
from experiments.analysis.tagged_trials import Rows, TaggedTrials
from experiments.analysis.tags import SAMPLE, Sample, case_keys
from experiments.errors import InputError, suggestion
from experiments.metrics.columns import ACROSS_SEEDS, MEANING, RESERVED, SEMANTIC_DIVERSITY, WIN_RATE, Measure
from experiments.metrics.measures import at_k, known_measures, stored_measure
from experiments.metrics.models.questions import ORDER_DECIDED

_OVER_SEEDS = (*seeds.NAMES, SEMANTIC_DIVERSITY.name)
_NUMERIC = ("floating", "integer", "mixed-integer-float")


class Samples(TaggedTrials):
    """Get it from `samples_of`, which keeps one for each study."""

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.withheld = study.withheld
        self._valued: dict[str, np.ndarray] = {}
        named = set(self.names)
        self.votes = [v for v in study.votes if v.left != v.right and {v.left, v.right} <= named]
        self.scoring_models = scoring_models(self.ok)
        self.ratings = ratings_of(self.ok)
        self.measures = self._find_measures()
        """What this study has values of, in the catalogue's order. `measure` knows any other K too."""

    def measure(self, name: str) -> Measure:
        if name not in self.ok and (found := at_k(name)):
            if np.isnan(self.values(name)).all():
                raise InputError(self.attempts.why_none(found))
            return found.measure
        if name in self.measures:
            return self.measures[name]
        if name not in known_measures():
            raise InputError(f"unknown metric {name!r}: {suggestion(name, self.measures)}")
        for model in self.scoring_models.values():
            if model.is_mixed and model.gives(name):
                raise InputError(model.note)
        if name in MEANING and "embedder" not in self.scoring_models:
            raise InputError(
                f"{name} needs an embedder: add one with “Score again” in History, "
                "or `workbench score --embedder true`"
            )
        if name == WIN_RATE.name:
            raise InputError("win_rate needs blind votes, and there are none for these configurations")
        if name in _OVER_SEEDS:
            raise InputError(f"{name} needs two or more seeds for a prompt")
        raise InputError(f"no finished trial here has a value of {name}")

    def is_over_seeds(self, name: str) -> bool:
        tries = at_k(name)
        return name not in self.ok and (name in _OVER_SEEDS or (tries is not None and tries.k > 1))

    def values(self, name: str) -> Values:
        """One for each finished trial, NaN where there is none. One over seeds is at its first seed."""
        if name not in self.ok and name not in self._values:
            if found := at_k(name):
                self._values[name] = self.attempts.values(found)
            elif name in seeds.NAMES:
                self._values |= dict(zip(seeds.NAMES, self._across_seeds().T, strict=True))
            elif name == SEMANTIC_DIVERSITY.name and "embedder" in self.scoring_models:
                self._values[name] = semantic_diversity(self)
        return self._values[name] if name in self._values else self.column(name)

    def sample(self, config: str, measure: Measure, against: str | None = None) -> Sample:
        """A configuration's values. `against` keeps only the votes between it and that configuration."""
        if measure.name == WIN_RATE.name:
            return self._vote_sample(config, against)
        sample = self.sample_of(config, self.values(measure.name), measure.kind == "latency")
        if against and measure.name in self.ratings:
            return self.ratings[measure.name].as_baseline(config, sample, against)
        if config in self.scoring_texts:
            return likelihood.as_compared(self, sample, measure.name, against)
        if not (len(sample) and config in self.failures and is_pass_rate(measure)):
            return sample
        failed = self._failed(config, measure)
        if self.is_over_seeds(measure.name):
            # Where another seed finished, the failure is one of the tries behind that seed's value.
            _, first = np.unique(prompts := case_keys(failed, by_seed=False), return_index=True)
            failed = failed[first[~np.isin(prompts[first], case_keys(sample, by_seed=False))]]
        return np.concatenate([sample, failed])

    def left_out(self, config: str, measure: Measure) -> Sample:
        """The trials that an estimate lacks because they failed, or because the metric failed on them.

        A prompt for which no configuration has a value puts none ahead, and is not among them.
        """
        lacking = [self.tags[:0]]
        if config in self.failures and not is_pass_rate(measure):
            lacking.append(self._failed(config, measure))
        name = "correct" if at_k(measure.name) else measure.name
        if unscored := self.score_failures.get(name):
            own = self.tags[np.intersect1d(unscored, self.quality_rows.get(config, []))]
            lacking.append(own[np.isin(case_keys(own, by_seed=False), self._valued_cases(measure))])
        return np.concatenate(lacking)

    def _failed(self, config: str, measure: Measure) -> Sample:
        """The failed trials that would have had a value of this measure, each with the value 0."""
        rows = self.rows.get(config, np.empty(0, np.intp))
        if measure.kind == "latency":
            rows = rows[~np.isnan(self.values(measure.name)[rows])]
        failed, cases = self.lost(config, self.tags[rows]), self._valued_cases(measure)
        if measure.name == "correct" or at_k(measure.name):
            cases = np.union1d(cases, self.checked_cases)
        failed = failed[np.isin(case_keys(failed, by_seed=False), cases)]
        failed["round"] = -1
        return failed

    def _valued_cases(self, measure: Measure) -> np.ndarray:
        if (name := measure.name) not in self._valued:
            valued = slice(None) if name == WIN_RATE.name else ~np.isnan(self.values(name))
            self._valued[name] = np.unique(case_keys(self.tags[valued], by_seed=False))
        return self._valued[name]

    @cached_property
    def attempts(self) -> Attempts:
        return Attempts(weakref.proxy(self))

    def _vote_sample(self, config: str, against: str | None) -> Sample:
        prompts, records = self._prompt_codes, []
        for index, vote in enumerate(self.votes):
            prompt = prompts.setdefault(vote.prompt, len(self.trials) + index)
            if config in (vote.left, vote.right) and against in (None, vote.left, vote.right):
                won = 0.5 if vote.winner == "tie" else float(getattr(vote, vote.winner) == config)
                row = self._voted_rows.get(vote.trials[config == vote.right], -1)
                records.append((won, 1, row, prompt, 0, index, index, -1, 0, index))
        return np.array(records, SAMPLE)

    @cached_property
    def _voted_rows(self) -> dict[int, int]:
        trials = self.ok.get("trial", pd.Series())
        voted = trials[trials.isin([trial for vote in self.votes for trial in vote.trials])]
        return dict(zip(voted.tolist(), voted.index.tolist(), strict=True))

    @cached_property
    def _prompt_codes(self) -> dict[str, int]:
        """Votes on the turns of one conversation are one cluster too."""
        return dict(zip(self.ok["prompt"].tolist(), self.tags["prompt"].tolist(), strict=True))

    def _across_seeds(self) -> Values:
        def compute(rows: Rows) -> Values:
            groups = [group for group in self.by_case(rows) if len(group) > 1]
            texts = self.read(np.concatenate([rows[:0], *groups]), "text")
            scores = np.full((len(self.ok), len(seeds.NAMES)), np.nan)
            scores[[group[0] for group in groups]] = seeds.score_groups(texts, list(map(len, groups)))
            return scores[rows]

        return self.kept("seeds", self.tags["row"], compute)

    def _find_measures(self) -> dict[str, Measure]:
        candidates = known_measures() | {name: rated.measure for name, rated in self.ratings.items()}
        if "embedder" not in self.scoring_models:
            # A stored column of such a name came from a plug-in.
            candidates = {name: each for name, each in candidates.items() if each is not MEANING.get(name)}
        if self.scoring_texts == set(self.names):
            candidates |= likelihood.reworded(candidates)
        for name in self.ok.columns:
            unknown = (
                name not in candidates and name not in (*RESERVED, ORDER_DECIDED) and not name.startswith("_")
            )
            if unknown and pd.api.types.infer_dtype(self.ok[name]) in _NUMERIC:
                candidates[name] = stored_measure(name)
        for model in self.scoring_models.values():
            if model.is_mixed:
                candidates = {name: each for name, each in candidates.items() if not model.gives(name)}
        seeded = len(self.ok) and np.bincount(self.cases[self.cases >= 0]).max(initial=0) > 1
        found = {}
        for name, measure in candidates.items():
            if measure is WIN_RATE or measure in ACROSS_SEEDS:
                if self.votes if measure is WIN_RATE else seeded:
                    found[name] = measure
            elif measure is SEMANTIC_DIVERSITY and name not in self.ok:
                if seeded and "embedder" in self.scoring_models:
                    found[name] = measure
            elif name in self.ok and not np.isnan(values := self.values(name)).all():
                found[name] = _fitted(measure, values[~np.isnan(values)])
        if "correct" in found:
            found |= {each.name: each for each in self.attempts.measures() if each.name not in found}
        return found


def is_pass_rate(measure: Measure) -> bool:
    """Whether each trial passes or not, as with `correct`. A failed trial then counts as not passed."""
    return measure.binary and measure.better == "higher" and measure.name != WIN_RATE.name


def _fitted(measure: Measure, values: Values) -> Measure:
    """The measure, less what its values contradict: a plug-in may have changed since it scored them."""
    low, high = measure.bounds
    least, most = values.min(), values.max()
    bounded = (low is None or least >= low) and (high is None or most <= high)
    unbounded_flags = measure.bounds == (None, None) and (least, most) == (0, 1) and not (values % 1).any()
    binary = bool((measure.binary and bounded) or unbounded_flags)
    return dataclasses.replace(
        measure,
        bounds=(0, 1) if binary else measure.bounds if bounded else (None, None),
        binary=binary,
        ratio=measure.ratio and bool(least > 0),
    )


_prepared: "weakref.WeakKeyDictionary[Study, Samples]" = weakref.WeakKeyDictionary()


def samples_of(study: Study) -> Samples:
    if study not in _prepared:
        _prepared[study] = Samples(study)
    return _prepared[study]
