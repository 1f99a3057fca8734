"""A unit of trials, complete in itself, so that any host can run it without the database."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any, Literal

from experiments.decoding.prompting import TOKEN_IDS, Messages
from experiments.execution.groups import Grouper
from experiments.spec import likelihood, planning
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.shots import with_shots
from experiments.worker.messages import Baseline, Case, Preflight, Reply
from storage.records import Evidence, Outcome, TrialKey, TrialRecord

Kind = Literal["single", "round", "group", "texts"]


def messages_of(prompt: Prompt, replies: Sequence[str]) -> Messages:
    """What the model sees for the turn that follows `replies`."""
    if prompt.tokens:
        return [{"role": TOKEN_IDS, "content": prompt.label}]
    if prompt.messages:
        return [message.model_dump() for message in prompt.messages]
    turns = prompt.turns or (prompt.text or "",)
    messages = []
    for turn, reply in zip(turns, replies, strict=False):
        messages += [{"role": "user", "content": turn}, {"role": "assistant", "content": reply}]
    return [*messages, {"role": "user", "content": turns[len(replies)]}]


def case_of(prompt: Prompt, seed: int, replies: Sequence[Reply] = ()) -> Case:
    return _case(prompt, seed, len(replies)).after(replies)


def script_of(prompt: Prompt, seed: int) -> list[Case]:
    """A case for each turn, in which the earlier replies are still empty."""
    return [_case(prompt, seed, turn) for turn in range(len(prompt.turns or "1"))]


def _case(prompt: Prompt, seed: int, turn: int) -> Case:
    seed = planning.sampler_seed(seed, prompt, turn)
    messages = with_shots(prompt.shots, messages_of(prompt, [""] * turn))
    return Case(
        messages,
        seed,
        prompt.turns is not None,
        prompt.columns,
        prompt.check,
        tuple(sorted(prompt.withheld_columns)),
    )


@dataclass(frozen=True)
class Conversation:
    """One prompt and seed: a single trial, or a trial for each scripted turn."""

    prompt: Prompt
    seed: int
    trials: list[tuple[int, TrialKey]]
    """Those to run, with their ids."""
    replies: list[Reply]
    """Of the turns before them."""
    arrival_s: float | None = None
    precedents: dict[int, Evidence] = field(default_factory=dict)
    """In a replay, by turn: what the original decided from timings."""

    @property
    def config(self) -> int:
        return self.trials[0][1].config

    def case(self, replies: Sequence[Reply]) -> Case:
        """For the turn after these."""
        return case_of(self.prompt, self.seed, replies)._replace(precedent=self.precedents.get(len(replies)))


@dataclass(frozen=True)
class Work:
    kind: Kind
    settings: dict[str, Any]
    preflight: Preflight
    conversations: list[Conversation]
    drift: bool
    batch: int
    block: int
    """Neighbours of one kind with the same number are compared with each other, so they share a host."""
    run_code: bool
    members: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The settings of each configuration in a group. `settings` are the first one's."""
    baseline: Baseline | None = None
    """What scored texts are held against."""


@dataclass
class Commit:
    """Outcomes by trial id, to be stored together, and the environments that they name by digest."""

    outcomes: dict[int, Outcome] = field(default_factory=dict)
    environments: dict[str, dict[str, Any]] = field(default_factory=dict)


def work_of(
    experiment: Experiment,
    configs: Sequence[Configuration],
    preflight: Mapping[int, Preflight],
    units: Iterable[list[TrialRecord]],
) -> Iterator[Work]:
    settings = [config.settings.stored() for config in configs]
    rounds, blocks = planning.in_rounds(experiment, configs), planning.blocks(experiment)
    # Timing repeats give the same tokens, and so the same drift.
    first_timed_repeat = 0 if experiment.mode == "latency" else 1
    grouper = Grouper(experiment, configs, preflight)
    numbers = count()
    for unit in units:
        key = unit[0].key
        kind: Kind
        parts: Iterable[list[TrialRecord]] = [unit]
        if unit[0].timed:
            kind, block = ("round", key.repeat) if rounds else ("single", blocks[key.prompt_index, key.seed])
        elif experiment.mode == "likelihood":
            kind, parts = "texts", [[trial for trial in unit if trial.outcome.status != "ok"]]
        else:
            kind, parts = "group", grouper.groups(unit)
        for part in parts:
            if all(trial.outcome.status == "ok" for trial in part):
                continue
            members = {trial.key.config: settings[trial.key.config] for trial in part}
            first = part[0].key.config
            against = likelihood.baseline_of(configs, first) if kind == "texts" else None
            yield Work(
                kind,
                settings[first],
                preflight[first]._replace(lengths=()),
                _conversations(experiment, part, pick_up=kind == "single"),
                experiment.drift and kind == "single" and key.repeat == first_timed_repeat,
                experiment.batch,
                block if unit[0].timed else next(numbers),
                experiment.run_code,
                members if kind == "group" else {},
                None
                if against is None
                else Baseline(configs[against].name, settings[against], preflight[against]),
            )


def _conversations(experiment: Experiment, unit: list[TrialRecord], pick_up: bool) -> list[Conversation]:
    """Trials of a round or a group affect each other, so those run whole. A conversation is picked up."""
    scripts = [list(script) for _, script in groupby(unit, lambda trial: trial.key._replace(turn=0))]
    arrivals = planning.arrival_times_s(experiment, unit[0].key.repeat, len(scripts))
    conversations = []
    for script, arrival_s in zip(scripts, arrivals, strict=True):
        done = sum(trial.outcome.status == "ok" for trial in script) if pick_up else 0
        key = script[0].key
        todo = [(trial.id, trial.key) for trial in script[done:]]
        replies: list[Reply] = [trial.outcome for trial in script[:done]]
        precedents = {
            trial.key.turn: trial.outcome.evidence for trial in script[done:] if trial.outcome.evidence
        }
        conversations.append(
            Conversation(experiment.prompts[key.prompt_index], key.seed, todo, replies, arrival_s, precedents)
        )
    return conversations
