"""Scoring stored trials again as a job, so that it queues, shows its progress and can be cancelled."""

from typing import Any

from experiments.children.control import Control, Listener
from experiments.errors import InputError
from experiments.execution.host import Executor
from experiments.history import ownership, rescoring, store
from experiments.jobs import embedding, judging
from experiments.jobs.job import Job
from experiments.spec.embedder import EmbedderSettings
from experiments.spec.judge import JudgeSettings
from storage import jobs
from storage.database import Database


def judge_for(
    db: Database, experiment: int | str, judge: Any, criteria: Any, prefer: str | None
) -> JudgeSettings | None:
    """From the arguments of a scoring. Questions without a model go to the experiment's own judge."""
    asked = {name: value for name, value in {"criteria": criteria, "prefer": prefer}.items() if value}
    if judge is None and asked:
        if (own := store.experiment_of(db, store.find(db, experiment)).judge) is None:
            raise InputError("criteria and prefer need a judge, and this experiment has none: name a model")
        judge = own.as_model()
    if judge is None:
        return None
    return JudgeSettings.parse(JudgeSettings.parse(judge, "judge").model_dump() | asked, "judge")


class ScoreJob(Job):
    """However it ends, the experiment keeps the status that its last run left."""

    def __init__(
        self,
        db: Database,
        experiment: int | str,
        judge: JudgeSettings | None,
        run_code: bool = False,
        embedder: EmbedderSettings | None = None,
    ) -> None:
        """`run_code` is the user's word for this once, which an imported experiment needs."""
        self.run_code = run_code
        record = store.find(db, experiment)
        self._experiment, self._judge = store.experiment_of(db, record), judge
        self._embedder = embedder
        if embedder and self._experiment.mode == "likelihood":
            raise InputError(f"experiment {record.id} is in likelihood mode, and has no outputs to embed")
        with ownership.taking(db, record) as lock:
            jobs.add(db, record.id, "score")
        super().__init__(db, record.id, lock)

    def loads(self) -> list[dict[str, Any]]:
        return [model.model_dump() for model in (self._judge, self._embedder) if model]

    def _run(self, executor: Executor, listener: Listener) -> None:
        control, record = (
            Control(listener, self.cancelled, self._experiment.stall_timeout_s),
            store.find(self.db, self.id),
        )
        # Even without a judge, since scoring beside a running job would disturb its clock.
        with executor.reserved(control):
            jobs.change(self.db, self.id, status="running")
            if self._judge is not None:
                settings = store.configurations_of(self.db, self.id)[0].settings
                judging.check_judge(executor, self._judge, self._experiment, settings, control)
            if self._embedder is not None:
                embedding.check_embedder(executor, self._embedder, control)
            rescoring.rescore(self.db, record, control, self.run_code)
            if self._embedder is not None:
                embedding.embed_outputs(self.db, record, self._embedder, executor, control)
            if self._judge is not None:
                judging.judge(self.db, record, self._judge, executor, control)

    def _cancel_the_rest(self) -> None:
        """Trials that are still planned are not this job's."""
