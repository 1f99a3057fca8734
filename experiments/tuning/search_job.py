"""A search as a job: batch after batch of candidates, and then the experiment that confirms the winners."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from experiments.analysis.candidates import Search
from experiments.analysis.wording import count
from experiments.children.control import Control, Listener
from experiments.errors import Cancelled, InputError
from experiments.execution.host import Executor
from experiments.history import results, searches, store
from experiments.jobs.job import Job
from experiments.jobs.preflight import check_all
from experiments.spec import planning
from experiments.spec.expansion import Configuration, loaded_by
from experiments.spec.experiment import Experiment
from experiments.spec.tuning_plan import TuningPlan, plan_tuning
from experiments.tuning.confirmation import confirmation, why_no_winner
from storage import growth, jobs, trials
from storage.database import Database
from storage.growth import Origin
from storage.records import ExperimentRecord

RETRIES = 2
"""A killed worker is not the fault of the candidates that it ran, so their trials run again this often."""


class SearchJob(Job):
    """It is active until the confirmation has ended, so one cancel or resume serves both."""

    def __init__(self, db: Database, experiment_id: int, lock: ExitStack) -> None:
        super().__init__(db, experiment_id, lock)
        self._plan = plan_tuning(searches.as_written(db, store.find(db, experiment_id)))

    @classmethod
    def start(cls, db: Database, request: Experiment) -> Job:
        plan = plan_tuning(request)
        first = _next_batch(plan, None)
        for name in {method.config.name for method in plan.methods} - {config.family for config in first}:
            raise InputError(f"tune: no values that were drawn from the space go together for {name}")
        record = ExperimentRecord(f"Search: {request.name}"[:200], "search")
        origin = Origin(request=request.model_dump(mode="json"))
        return cls.of_plan(db, record, plan.searching, first, planning.plan(plan.searching, first), origin)

    def loads(self) -> list[dict[str, Any]]:
        return [*super().loads(), *loaded_by(self._plan.held_out, self._plan.configs)]

    def run(self, executor: Executor, listener: Listener) -> ExperimentRecord:
        """Returns the confirmation's record, unless the search stopped before there was one."""
        return searches.result_of(self.db, super().run(executor, listener))

    def _run(self, executor: Executor, listener: Listener) -> str | None:
        record = store.find(self.db, self.id)
        if self.run_code:
            growth.allow_code(self.db, self.id)
            self._plan = plan_tuning(searches.as_written(self.db, record))
        if (begun := searches.confirmation_of(self.db, record)) is not None:
            job = _Confirmation.resume(self.db, begun.id)
            if record.failed:
                listener.warning(
                    f"the search keeps its {count(record.failed, 'failed trials')}, since its winners have "
                    "already been chosen: run its file again for a search without them"
                )
        else:
            self._check_baselines(executor, listener)
            search = self._search(executor, listener)
            experiment, configs = confirmation(self._plan, search)
            for method in search.methods:
                if search.best(method) is None:
                    listener.warning(why_no_winner(search, method))
            new = ExperimentRecord(experiment.name, "experiment", confirms=record.uuid)
            job = _Confirmation.of_plan(self.db, new, experiment, configs, planning.plan(experiment, configs))
        assert isinstance(job, _Confirmation)
        job.search, job.run_code = self, self.run_code
        jobs.change(self.db, self.id, status="running", seconds_left=None)
        listener.progress(f"Confirming on the held-out prompts, as experiment {job.id}")
        ended = job.run(executor, listener)
        if ended.status == "cancelled":
            raise Cancelled
        return ended.error and f"its confirmation, experiment {ended.id}, did not finish: {ended.error}"

    def _check_baselines(self, executor: Executor, listener: Listener) -> None:
        """What would stop the confirmation should not wait until the budget is spent. Nothing generates."""
        plan, stored = self._plan, store.configurations_of(self.db, self.id)
        control = Control(listener, self.cancelled, plan.held_out.stall_timeout_s)
        with executor.reserved(control):
            jobs.change(self.db, self.id, status="running")
            configs, hashes = self._as_already_run([*stored, *plan.configs])
            check_all(executor, plan.held_out, configs[len(stored) :], control, hashes[len(stored) :])

    def _search(self, executor: Executor, listener: Listener) -> Search:
        plan, db, given_up = self._plan, self.db, 0
        while True:
            configs = store.configurations_of(db, self.id)
            listener.progress(f"Searching: up to candidate {len(configs):,} of {plan.candidates:,}")
            failure = super()._run(executor, listener)
            for _ in range(RETRIES):
                if (failed := store.find(db, self.id).failed) > given_up:
                    listener.progress(f"Running {count(failed - given_up, 'failed trials')} again")
                    failure = super()._run(executor, listener)
            given_up = store.find(db, self.id).failed
            search = searches.scored(db, store.find(db, self.id), results.study(db, [self.id]))
            for method in search.methods:
                if all(candidate.score is None for candidate in search.of(method)):
                    raise InputError(f"tune: {why_no_winner(search, method)} {failure or ''}".strip())
            if failure:
                listener.warning(
                    f"a candidate cannot win if a trial of it fails {RETRIES + 1} times: {failure}"
                )
            if not (batch := _next_batch(plan, search)):
                return search
            if self.cancelled():
                raise Cancelled
            self._add(configs, batch)

    def _add(self, stored: Sequence[Configuration], batch: Sequence[Configuration]) -> None:
        self._first_unit = trials.last_unit_and_repeat(self.db, self.id)[0] + 1
        planned = (
            trial._replace(key=trial.key._replace(config=trial.key.config + len(stored))).record()
            for trial in planning.plan(self._plan.searching, batch, first_unit=self._first_unit)
        )
        growth.add_candidates(self.db, self.id, [config.record() for config in batch], planned)


class _Confirmation(Job):
    search: Job

    def cancelled(self) -> bool:
        self._interrupted = self.search._interrupted
        return super().cancelled() or self.search.cancelled()


def _next_batch(plan: TuningPlan, search: Search | None) -> list[Configuration]:
    # Optuna takes a while to import, and only a search needs it.
    from experiments.tuning.proposals import propose

    return [
        candidate
        for method in plan.methods
        for candidate in propose(
            method, plan.tune, plan.searching.order_seed, search.of(method.config.name) if search else []
        )
    ]
