"""One machine's workers, and the running of units on them."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from experiments.children.control import Control
from experiments.errors import TrialError, WorkbenchError
from experiments.execution.outcomes import AFTER_FAILURE, Recorder, Turns
from experiments.execution.rounds import run_round
from experiments.execution.scheduling.hold import give_way, machine
from experiments.execution.scheduling.slices import in_slices
from experiments.execution.scheduling.suspension import uninterrupted
from experiments.execution.work import Commit, Conversation, Work, case_of, script_of
from experiments.execution.workers import Workers
from experiments.pinning.plan import make_plan
from experiments.pinning.topology import read_topology
from experiments.spec.settings import Settings
from experiments.worker.messages import (
    Check,
    Generate,
    Generated,
    GenerateGroup,
    Preflight,
    ScoreTexts,
    Setup,
    WarmUp,
)


class Executor(Protocol):
    """Where a job's trials run: on this machine or on a cluster."""

    admit: Callable[[Mapping[str, Any]], None]
    """Raises InputError for settings that name a model or a kernel which may not be loaded."""

    def reserved(self, control: Control) -> AbstractContextManager[None]:
        """Wait for the right to generate. The methods below are called inside it."""

    def check(self, request: Check, control: Control) -> Preflight: ...

    def execute(self, units: Iterable[Work], control: Control) -> Generator[Commit, None, None]: ...

    def ask(self, settings: Settings, request: object, control: Control) -> Any:
        """Any other request to a worker that suits these settings."""

    def close(self) -> None: ...


class Host:
    """Workers stay warm between jobs. Threads may share it, since each waits for the machine."""

    def __init__(self, admit: Callable[[Mapping[str, Any]], None] = lambda settings: None) -> None:
        """`admit` sees the settings of every request first, and may refuse them with an InputError."""
        self.admit = admit
        self._workers = Workers()
        self._topology = read_topology()

    def reserved(self, control: Control) -> AbstractContextManager[None]:
        self._topology = read_topology()
        return machine(control, self._workers.make_room)

    def ask(self, settings: Settings, request: object, control: Control) -> Any:
        for loaded in settings.loads():
            self.admit(loaded)
        give_way()
        return self._workers.get(settings).ask(request, control)

    def check(self, request: Check, control: Control) -> Preflight:
        settings = Settings.parse(request.settings)
        # Those of an earlier job's rounds hold memory, which this one's check would find missing.
        self._workers.close(from_index=1)
        for warning in make_plan(self._topology, settings).warnings:
            control.listener.warning(warning)
        return self.ask(settings, request, control)

    def execute(self, units: Iterable[Work], control: Control) -> Generator[Commit, None, None]:
        """Nothing generates while the caller holds a commit, so storing never runs beside a clock."""
        for work in in_slices(units, partial(self._warm_up, control)):
            settings = Settings.parse(work.settings)
            for loaded in settings.loads():
                self.admit(loaded)
            plan = make_plan(self._topology, settings)
            recorder = Recorder(self._topology, plan, work.run_code, control)
            setups = [
                Setup(work.settings, placement, work.preflight, control.stall_timeout_s)
                for placement in plan.placements
            ]
            steps: Iterable[list[tuple[Conversation, Turns]]]
            if work.kind == "single":
                steps = self._turn_by_turn(settings, setups[0], work, control)
            else:
                steps = [
                    list(zip(work.conversations, self._whole(settings, setups, work, control), strict=True))
                ]
            for step in steps:
                commit = Commit()
                for conversation, turns in step:
                    recorder.add(commit, conversation, turns)
                yield commit

    def _ask_worker(
        self, settings: Settings, request: object, control: Control, show: Callable[[str], None]
    ) -> Any:
        return self._workers.get(settings).ask(request, control, show)

    def _warm_up(self, control: Control, work: Work) -> None:
        settings, (talk,) = Settings.parse(work.settings), work.conversations
        setup = Setup(work.settings, make_plan(self._topology, settings).placements[0], work.preflight)
        request = WarmUp(setup, case_of(talk.prompt, talk.seed, talk.replies))
        # The trial meets the same cause, and stores it.
        with suppress(WorkbenchError):
            self._workers.get(settings).ask(request, control)

    def _turn_by_turn(
        self, settings: Settings, setup: Setup, work: Work, control: Control
    ) -> Iterator[list[tuple[Conversation, Turns]]]:
        (rest,) = work.conversations
        while rest.trials:
            request = Generate(setup, rest.case(rest.replies), work.drift, control.listener.streams)
            show = partial(control.listener.text, rest.trials[0][1])
            generate = partial(self._ask_worker, settings, request, show=show)
            try:
                turn: Generated = uninterrupted(generate, control, partial(self._warm_up, control, work))
            except WorkbenchError as error:
                yield [(rest, [str(error), *[AFTER_FAILURE] * (len(rest.trials) - 1)])]
                return
            if control.listener.streams:
                show(turn.generation.text)
            yield [(replace(rest, trials=rest.trials[:1]), [turn])]
            rest = replace(rest, trials=rest.trials[1:], replies=[*rest.replies, turn.generation])

    def _whole(self, settings: Settings, setups: list[Setup], work: Work, control: Control) -> list[Turns]:
        try:
            if work.kind == "round":
                worker = partial(self._workers.get, settings)
                return uninterrupted(partial(run_round, worker, setups, work.conversations), control)
            control = self._workers.pausable(control)
            if work.kind == "texts":
                if work.baseline:
                    self.admit(work.baseline.settings)
                request = ScoreTexts(setups[0], [talk.case(()) for talk in work.conversations], work.baseline)
                return [[scored] for scored in self._workers.get(settings).ask(request, control)]
            return self._group(settings, setups[0], work, control)
        except WorkbenchError as error:
            return [[str(error)] * len(conversation.trials) for conversation in work.conversations]

    def _group(self, settings: Settings, setup: Setup, work: Work, control: Control) -> list[Turns]:
        def run(configs: Collection[int]) -> dict[int, Turns]:
            talks = {place: talk for place, talk in enumerate(work.conversations) if talk.config in configs}
            setups = {config: replace(setup, settings=work.members[config]) for config in configs}
            scripts = [(talk.config, script_of(talk.prompt, talk.seed)) for talk in talks.values()]
            answers = self._workers.get(settings).ask(GenerateGroup(setups, scripts, work.batch), control)
            return {
                place: turns + [AFTER_FAILURE] * (len(talk.trials) - len(turns))
                for (place, talk), turns in zip(talks.items(), answers, strict=True)
            }

        try:
            return list(run(work.members).values())
        except TrialError:
            if not settings.plugin_hashes or len(work.members) == 1:
                raise
            # A plug-in may have brought the worker down. Each configuration gets its own chance.
            found: dict[int, Turns] = {}
            errors = {}
            for config in work.members:
                try:
                    found |= run([config])
                except TrialError as error:
                    errors[config] = str(error)
            if not errors:
                # The cause lay elsewhere, and a replay would not round as these did.
                raise
            return [
                found.get(place) or [errors[talk.config]] * len(talk.trials)
                for place, talk in enumerate(work.conversations)
            ]

    def close(self) -> None:
        """End the workers. Later use starts new ones."""
        self._workers.close()
