"""A job: the unfinished trials of one experiment, owned by the process that runs them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from experiments import limits, registry
from experiments.children.control import Control, Listener
from experiments.errors import Cancelled, InputError, one_line
from experiments.execution.host import Executor
from experiments.execution.scheduling.claims import Claim, claiming
from experiments.execution.work import Commit, work_of
from experiments.history import extensions, ownership, rescoring, store, users
from experiments.jobs import embedding, judging
from experiments.jobs.plugin_changes import check_plugins
from experiments.jobs.preflight import check_all
from experiments.metrics.measures import check_primary
from experiments.plugin_transfer import held_for_a_job
from experiments.spec import planning
from experiments.spec.expansion import (
    Configuration,
    expand,
    loaded_by,
    may_record_columns,
    trials_in_latency_pass,
    trials_per_configuration,
)
from experiments.spec.experiment import Experiment
from experiments.spec.model_chains import fetch_model_chains
from experiments.spec.settings import revisions
from storage import environments, experiments, growth, jobs, trials
from storage.database import Database
from storage.errors import StorageError
from storage.growth import Origin
from storage.records import ExperimentRecord, JobStatus, Kind, PlannedTrial

PLANNING_STEP = 5000
"""Trials between two reports of planning."""


def _watched(plan: Iterable[PlannedTrial], total: int, control: Control) -> Iterator[PlannedTrial]:
    for count, trial in enumerate(plan, 1):
        if count % PLANNING_STEP == 0:
            if control.cancelled():
                raise Cancelled
            control.listener.progress(f"Planning {total:,} trials", min(count / total, 1))
        yield trial


class Job:
    """It holds the experiment's lock from its making until `run` or `abandon` ends."""

    run_code = False
    """The user's word that generated code may run, where the stored experiment does not allow it yet."""

    def __init__(self, db: Database, experiment_id: int, lock: ExitStack, first_unit: int = 0) -> None:
        """Units before `first_unit` are left alone."""
        self.db, self.id, self._lock, self._first_unit = db, experiment_id, lock, first_unit
        self._interrupted = False

    @classmethod
    def submit(
        cls, db: Database, experiment: Experiment, kind: Kind = "experiment", control: Control | None = None
    ) -> "Job":
        """`control` hears how planning goes. If it cancels, nothing is stored."""
        if experiment.tune:
            raise InputError("tune starts a search, which only `workbench run` and the Experiment tab can do")
        fetch_model_chains(experiment, (control.listener if control else Listener()).progress)
        configs = expand(experiment)
        if not may_record_columns(configs):
            check_primary(experiment.primary, experiment.rating_columns)
        plan = planning.plan(experiment, configs)
        if control:
            plan = _watched(plan, len(configs) * trials_per_configuration(experiment), control)
        return cls.of_plan(db, ExperimentRecord(experiment.name, kind), experiment, configs, plan)

    @classmethod
    def of_plan(
        cls,
        db: Database,
        record: ExperimentRecord,
        experiment: Experiment,
        configs: Sequence[Configuration],
        plan: Iterable[PlannedTrial],
        origin: Origin | None = None,
    ) -> "Job":
        record = replace(record, user=users.current())
        planning.refuse_untimed(experiment, configs)
        # Locked before it is stored, so that nobody can take it for interrupted.
        with ownership.taking(db, record) as lock:
            definition = experiment.model_dump(mode="json")
            planned = (trial.record() for trial in plan)
            new_id = experiments.create(
                db, record, definition, [config.record() for config in configs], planned, origin=origin
            )
        return cls(db, new_id, lock)

    @classmethod
    def resume(cls, db: Database, experiment_id: int | str, latency_sample: int = 0) -> "Job":
        """Take up what is missing, failed or cancelled, and add a latency pass if one is asked for."""
        record = store.find(db, experiment_id)
        experiment, configs = store.experiment_of(db, record), store.configurations_of(db, record.id)
        if latency_sample < 0:
            raise InputError(f"latency_sample should be 0 or more, got {latency_sample}")
        if latency_sample and experiment.mode == "latency":
            raise InputError(f"experiment {record.id} is in latency mode, so every trial is timed already")
        with ownership.taking(db, record) as lock:
            if latency_sample:
                last_unit, last_repeat = trials.last_unit_and_repeat(db, record.id)
                most = len(configs) * trials_in_latency_pass(experiment, latency_sample)
                limits.TRIALS.check(store.find(db, record.id).total + most, "the experiment")
                added = planning.latency_pass(
                    experiment, configs, latency_sample, last_repeat + 1, last_unit + 1
                )
                trials.add(db, record.id, (trial.record() for trial in added))
            if record.ok < record.total:
                trials.reopen(db, record.id)
            jobs.add(db, record.id, "run")
        return cls(db, record.id, lock)

    def loads(self) -> list[dict[str, Any]]:
        """The settings of everything that it will load, for admission."""
        experiment = store.experiment_of(self.db, store.find(self.db, self.id))
        return loaded_by(experiment, store.configurations_of(self.db, self.id))

    def interrupt(self) -> None:
        """From another thread: stop as if the process were ending."""
        self._interrupted = True

    def cancelled(self) -> bool:
        return self._interrupted or jobs.cancel_requested(self.db, self.id)

    def run(self, executor: Executor, listener: Listener) -> ExperimentRecord:
        """A failed trial is stored and the rest go on. What stops the whole job is stored, then raised."""
        try:
            with claiming(Claim.of(store.find(self.db, self.id))), held_for_a_job():
                failure = self._run(executor, listener)
        except Cancelled:
            if self._interrupted:
                self.abandon("interrupted", ownership.INTERRUPTED)
            else:
                self.abandon("cancelled")
        except (KeyboardInterrupt, SystemExit):
            with suppress(StorageError):
                self.abandon("interrupted", "stopped by Ctrl-C or a signal; resume runs what is missing")
            raise
        except Exception as error:
            # If the disk is the cause this fails too, and the free lock marks the job as interrupted.
            with suppress(StorageError):
                # A compiler's log keeps its lines.
                self.abandon("failed", str(error) if isinstance(error, InputError) else one_line(error))
            raise
        else:
            self.abandon("failed" if failure else "finished", failure)
        return store.find(self.db, self.id)

    def abandon(self, status: JobStatus, error: str | None = None) -> None:
        """Give the job its last status, and let go of it."""
        with self._lock:
            if status == "cancelled":
                self._cancel_the_rest()
            jobs.change(self.db, self.id, status=status, error=error, seconds_left=None)

    def _cancel_the_rest(self) -> None:
        trials.cancel_planned(self.db, self.id)

    def _run(self, executor: Executor, listener: Listener) -> str | None:
        """Returns the first failed trial's error, if there is one."""
        if self.run_code:
            growth.allow_code(self.db, self.id)
        db, record = self.db, store.find(self.db, self.id)
        experiment, configs = store.experiment_of(db, record), store.configurations_of(db, self.id)
        if record.ok == record.total and not (experiment.judge or experiment.embedder):
            return None
        control = Control(listener, self.cancelled, experiment.stall_timeout_s)
        for warning in registry.warnings():
            listener.warning(warning)
        with executor.reserved(control):
            jobs.change(db, self.id, status="running")
            if reason := rescoring.update_scores(db, record, control, experiment.run_code):
                listener.warning(reason)
            configs, hashes = self._as_already_run(configs)
            for planned, span in extensions.as_planned(db, self.id, experiment):
                ends = max(span.start, self._first_unit), span.stop
                if left := trials.unfinished_configs(db, self.id, *ends):
                    check_plugins(db, self.id, {position: configs[position] for position in left}, listener)
                    preflight = check_all(executor, planned, configs, control, hashes, left)
                    work = work_of(planned, configs, preflight, trials.unfinished_units(db, self.id, *ends))
                    with closing(executor.execute(work, control)) as commits:
                        self._store(commits, store.find(db, self.id), listener)
            if experiment.embedder is not None:
                embedding.embed_outputs(db, record, experiment.embedder, executor, control, only_missing=True)
            if experiment.judge is not None:
                judging.judge(db, record, experiment.judge, executor, control, only_missing=True)
        failed = trials.stream(db, self.id, trials.BULKY, status="failed")
        return next((trial.outcome.error for trial in failed), None)

    def _as_already_run(
        self, configs: list[Configuration]
    ) -> tuple[list[Configuration], list[dict[str, str]]]:
        """A resumed job goes on with the model files that it began with, also where it had not got to yet."""
        named = [
            {
                role: (model.model, model.revision, model.quant)
                for role, model in config.settings.models().items()
            }
            for config in configs
        ]
        used = {
            named[position][role]: model
            for position, models in environments.models(self.db, self.id).items()
            for role, model in models.items()
        }
        files = [{role: used[name] for role, name in names.items() if name in used} for names in named]
        pinned = [config.overridden(revisions(own)) for config, own in zip(configs, files, strict=True)]
        return pinned, [{role: model["sha256"] for role, model in own.items()} for own in files]

    def _store(self, commits: Iterable[Commit], record: ExperimentRecord, listener: Listener) -> None:
        started, done = monotonic(), record.ok
        known: set[str] = set()
        listener.stored(done, record.total, None)
        for commit in commits:
            for digest in commit.environments.keys() - known:
                known.add(environments.add(self.db, commit.environments[digest]))
            pace = (monotonic() - started) / (done - record.ok + len(commit.outcomes))
            seconds_left = round(pace * max(0, record.total - done - len(commit.outcomes)))
            done += trials.store(self.db, self.id, commit.outcomes, seconds_left)
            rescoring.warn_of_failed_metrics(commit.outcomes.values(), listener)
            listener.stored(done, record.total, seconds_left)
            if done < record.total and self.cancelled():
                raise Cancelled
