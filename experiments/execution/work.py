"""A unit of trials, complete in itself, so that any host can run it without the database."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

from experiments.decoding.prompting import Messages
from experiments.decoding.records import Generation
from experiments.spec import planning
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.prompt import Prompt
from experiments.worker.messages import Case, Preflight
from storage.records import Outcome, TrialKey, TrialRecord

Kind = Literal["single", "round", "batch"]
Reply = Generation | Outcome
"""An earlier turn, just generated or stored."""


def messages_of(prompt: Prompt, replies: Sequence[str]) -> Messages:
    """What the model sees for the turn that follows `replies`."""
    if prompt.messages:
        return [message.model_dump() for message in prompt.messages]
    turns = prompt.turns or (prompt.text or "",)
    messages = []
    for turn, reply in zip(turns, replies, strict=False):
        messages += [{"role": "user", "content": turn}, {"role": "assistant", "content": reply}]
    return [*messages, {"role": "user", "content": turns[len(replies)]}]


def case_of(prompt: Prompt, seed: int, replies: Sequence[Reply] = ()) -> Case:
    seed = planning.sampler_seed(seed, prompt, len(replies))
    messages = [dict(message) for message in messages_of(prompt, [each.reply or "" for each in replies])]
    # Where templates look for it. Most leave out the thoughts of earlier turns, and some keep them.
    for message, earlier in zip(messages[::-1][1::2], replies[::-1], strict=False):
        if earlier.reasoning:
            message["reasoning_content"] = earlier.reasoning
    return Case(messages, seed, prompt.turns is not None, prompt.columns)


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
    first_timed_repeat = 1 if experiment.mode == "throughput" else 0
    for unit in units:
        key = unit[0].key
        kind: Kind
        if not unit[0].timed:
            kind, block = "batch", unit[0].unit
        elif rounds:
            kind, block = "round", key.repeat
        else:
            kind, block = "single", blocks[key.prompt_index, key.seed]
        conversations = _conversations(experiment, unit, pick_up=kind == "single")
        drift = experiment.drift and kind == "single" and key.repeat == first_timed_repeat
        yield Work(
            kind,
            settings[key.config],
            preflight[key.config],
            conversations,
            drift,
            experiment.batch,
            block,
            experiment.run_code,
        )


def _conversations(experiment: Experiment, unit: list[TrialRecord], pick_up: bool) -> list[Conversation]:
    """Trials of a round or a batch affect each other, so those run whole. A conversation is picked up."""
    scripts = [list(script) for _, script in groupby(unit, lambda trial: trial.key._replace(turn=0))]
    arrivals = planning.arrival_times_s(experiment, unit[0].key.repeat, len(scripts))
    conversations = []
    for script, arrival_s in zip(scripts, arrivals, strict=True):
        done = sum(trial.outcome.status == "ok" for trial in script) if pick_up else 0
        key = script[0].key
        todo = [(trial.id, trial.key) for trial in script[done:]]
        replies: list[Reply] = [trial.outcome for trial in script[:done]]
        conversations.append(
            Conversation(experiment.prompts[key.prompt_index], key.seed, todo, replies, arrival_s)
        )
    return conversations
