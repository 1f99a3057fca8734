"""What a second description of an experiment adds to the stored one, and what it may not change."""

import json
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_jsonable_python

from experiments import limits
from experiments.errors import InputError
from experiments.spec import planning
from experiments.spec.expansion import Configuration, baseline_among, ending_as, expand, refuse_for_mode
from experiments.spec.experiment import Experiment
from experiments.spec.files import non_default
from experiments.spec.overruled import refuse_overruled
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.tuning_plan import body_of
from storage.records import PlannedTrial, TrialKey

_OWN = ("prompts", "base", "configs", "sweep", "tune")
"""Any other key that the addition leaves out is the stored experiment's."""
_GROWING = ("seeds", "repeats", "latency_sample")
_KEPT = ("name", "order_seed", "mapping")
_JUDGING = ("primary", "margin")
_REPLACED = (*_JUDGING, "run_code", "stall_timeout_s")
FIXED = tuple(key for key in Experiment.model_fields if key not in (*_OWN, *_GROWING, *_KEPT, *_REPLACED))
"""These say how trials run, and a replay could not tell the old ones from the new."""


@dataclass(frozen=True)
class Extension:
    """The whole experiment with the addition. All that was stored keeps its position."""

    experiment: Experiment
    configs: list[Configuration]
    asked: Experiment
    positions: frozenset[int]
    """Of the configurations that the addition names."""
    prompts: frozenset[int]
    restated: list[str]

    def lacking(self, stored: Collection[TrialKey], first_unit: int) -> Iterator[PlannedTrial]:
        """The addition's trials whose conversations are not among `stored`."""
        seeds, asked = set(self.asked.seeds), self.asked
        timed = self._timed_pairs(stored) if asked.latency_sample else set()

        def wanted(key: TrialKey) -> bool:
            if key.config not in self.positions or key in stored:
                return False
            if asked.mode != "latency" and key.repeat:
                return (key.prompt_index, key.seed) in timed
            return key.prompt_index in self.prompts and key.seed in seeds

        every_pair = len(self.experiment.prompts) * len(self.experiment.seeds) if timed else 0
        whole = self.experiment.model_copy(update={"repeats": asked.repeats, "latency_sample": every_pair})
        return planning.plan(whole, self.configs, wanted, first_unit)

    def _timed_pairs(self, stored: Collection[TrialKey]) -> set[tuple[int, int]]:
        """Those that were timed before come first, so that a new configuration is timed on the same."""
        before = {(key.prompt_index, key.seed) for key in stored if key.repeat}
        prompts = random.Random(self.experiment.order_seed).sample(sorted(self.prompts), len(self.prompts))
        pairs = [(prompt, seed) for seed in self.asked.seeds for prompt in prompts]
        return set(sorted(pairs, key=lambda pair: pair not in before)[: self.asked.latency_sample])


def extension(stored: Experiment, stored_configs: Sequence[Configuration], addition: Experiment) -> Extension:
    left_out = Experiment.model_fields.keys() - addition.model_fields_set - set(_OWN)
    asked = addition.model_copy(update={key: getattr(stored, key) for key in left_out})
    for key in FIXED:
        if getattr(asked, key) != getattr(stored, key):
            before, after = (to_jsonable_python(getattr(each, key)) for each in (stored, asked))
            raise InputError(f"{difference(key, before, after)}: an extension can only add trials")

    refuse_overruled(asked, stored)
    asked = ending_as(stored_configs[0].settings, asked)
    prompts, places = _prompts(stored.prompts, _on_the_stored_task(stored.prompts, asked.prompts))
    configs, positions = _configurations(stored_configs, expand(asked))
    limits.CONFIGURATIONS.check(len(configs), "the extended experiment")
    refuse_for_mode(stored, configs)
    planning.refuse_untimed(stored, configs)
    if planning.in_rounds(stored, configs) != planning.in_rounds(stored, stored_configs):
        raise InputError("workers above 1 run in rounds, and the stored trials did not: run it anew")
    whole = stored.model_copy(
        update={key: getattr(asked, key) for key in _REPLACED}
        | {key: max(getattr(stored, key), getattr(asked, key)) for key in ("repeats", "latency_sample")}
        | {"prompts": prompts, "seeds": tuple(dict.fromkeys(stored.seeds + asked.seeds))}
    )
    # The addition's keys went together, but perhaps not with those that it left out.
    Experiment.parse(whole.model_copy(update={"prompts": prompts[:1]}).model_dump(mode="json"))
    restated = [key for key in _JUDGING if getattr(stored, key) != getattr(asked, key)]
    return Extension(_describing(whole, asked, configs), configs, asked, positions, places, restated)


def difference(name: str, before: Any, after: Any) -> str:
    """Down to the values that differ, in a chain or a mapping."""
    if name == "samplers" and [stage["type"] for stage in before] == [stage["type"] for stage in after]:
        pairs = zip(before, after, strict=True)
        return "; ".join(difference(f"samplers.{a['type']}", a, b) for a, b in pairs if a != b)
    if name == "samplers":
        before, after = ([stage["type"] for stage in chain] for chain in (before, after))
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        return "; ".join(
            difference(f"{name}.{key}".lstrip("."), before.get(key), after.get(key))
            for key in {**before, **after}
            if before.get(key) != after.get(key)
        )
    old, new = (json.dumps(value, ensure_ascii=False) for value in (before, after))
    return f"{name} was {_short(old)} and is now {_short(new)}"


def _short(text: str) -> str:
    return text if len(text) <= 120 else f"{text[:58]}…{text[-58:]}"


def _on_the_stored_task(stored: Sequence[Prompt], asked: Sequence[Prompt]) -> Iterator[Prompt]:
    """A prompt that names no check or examples takes those that the stored prompts have in common."""
    checks = defaultdict(set)
    for prompt in stored:
        checks[prompt.expected is None].add(prompt.check)
    examples = {prompt.shots for prompt in stored}
    for prompt in asked:
        taken: dict[str, Any] = {}
        if prompt.check is None and len(usual := checks[prompt.expected is None]) == 1:
            taken["check"] = next(iter(usual))
        if not prompt.shots and not prompt.tokens and len(examples) == 1:
            taken["shots"] = stored[0].shots
        where = f"the prompt {prompt.label[:40]!r}, checked as the stored ones are"
        yield Prompt.parse(dict(prompt) | taken, where) if any(taken.values()) else prompt


def _prompts(stored: Sequence[Prompt], asked: Iterable[Prompt]) -> tuple[tuple[Prompt, ...], frozenset[int]]:
    """All of them, and the places of those asked for. A prompt that is listed twice is there twice."""
    free = defaultdict(list)
    for place, prompt in enumerate(stored):
        free[body_of(prompt)].append(place)
    places, new = set(), []
    for prompt in asked:
        alike = free[body_of(prompt)]
        if (same := next((place for place in alike if stored[place] == prompt), None)) is None:
            new.append(prompt)
        else:
            alike.remove(same)
            places.add(same)
    for prompt in new:
        if alike := free[body_of(prompt)]:
            changes = difference("", *(each.model_dump(mode="json") for each in (stored[alike[0]], prompt)))
            raise InputError(f"the prompt {prompt.label[:40]!r} is stored already, and differs: {changes}")
    return (*stored, *new), frozenset(places | set(range(len(stored), len(stored) + len(new))))


def _configurations(
    stored: Sequence[Configuration], asked: Sequence[Configuration]
) -> tuple[list[Configuration], frozenset[int]]:
    """All of them, and the positions of those asked for."""
    result, positions = list(stored), set()
    by_name = {config.name: position for position, config in enumerate(stored)}
    unnamed = [by_name[name] for name in by_name.keys() - {config.name for config in asked}]
    restated = {config.settings.model_dump_json() for config in asked}
    is_whole = all(stored[at].settings.model_dump_json() in restated for at in unnamed)
    new = []
    for config in asked:
        position = by_name.get(config.name)
        if position is None:
            position = next((at for at in sorted(unnamed) if _is_renamed(stored[at], config, is_whole)), None)
            if position is None:
                new.append(config)
                continue
            unnamed.remove(position)
            result[position] = replace(stored[position], point=stored[position].point | config.point)
        elif changes := difference("", stored[position].settings.stored(), config.settings.stored()):
            raise InputError(
                f"the configuration {config.name!r} is stored with other settings ({changes}): "
                "restore them, or give it a new name"
            )
        positions.add(position)
    # A baseline comes before all that are compared with it.
    for config in sorted(new, key=lambda config: config.family != stored[0].family):
        positions.add(len(result))
        baseline = baseline_among(result, config.family, config.point) or stored[0].name
        result.append(replace(config, baseline=baseline))
    return result, frozenset(positions)


def _is_renamed(stored: Configuration, asked: Configuration, is_whole: bool) -> bool:
    """A new axis of the sweep, or the first named configuration, changes a name and nothing else.

    So does any new name in an addition that `is_whole`: one that restates every stored configuration.
    """
    related = is_whole or stored.family in (asked.family, "default")
    return related and stored.settings.stored() == asked.settings.stored()


def _describing(whole: Experiment, asked: Experiment, configs: Sequence[Configuration]) -> Experiment:
    """The shortest of some ways to write these configurations, for an exported file or a clone."""
    sweep = {
        axis: [*old, *(value for value in asked.sweep.get(axis, ()) if value not in old)]
        for axis in whole.sweep | asked.sweep
        for old in [whole.sweep.get(axis, [])]
    }
    wanted = _fingerprint(configs)
    for keys in (
        {"base": asked.base, "configs": asked.configs, "sweep": asked.sweep},
        {"configs": whole.configs | asked.configs, "sweep": sweep},
    ):
        with suppress(InputError):
            if _fingerprint(expand(candidate := whole.model_copy(update=keys))) == wanted:
                return candidate
    each = {
        config.name if len(config.name) <= 200 else f"{config.name[:190]} {place}": non_default(
            config.settings.stored()
        )
        for place, config in enumerate(configs, 1)
    }
    return whole.model_copy(update={"base": {}, "configs": each, "sweep": {}})


def _fingerprint(configs: Sequence[Configuration]) -> tuple[str, list[str]]:
    """The baseline's settings, and all settings in any order."""
    settings = [config.settings.model_dump_json() for config in configs]
    return settings[0], sorted(settings)
