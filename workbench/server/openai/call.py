"""One API call, from the queue to its outputs."""

import statistics
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from experiments.children.control import Control, Listener
from experiments.decoding.token_scores import TokenScores, Wanted
from experiments.execution.host import Executor
from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from experiments.jobs.job import Job
from storage import trials
from storage.records import TrialRecord
from workbench.server.access.admitting_queue import AdmittingQueue
from workbench.server.openai.requests import GenerationRequest
from workbench.server.refusals import Refusal

_FINISH_REASONS = {"eos": "stop", "stop": "stop", "length": "length", "context": "length"}


@dataclass(frozen=True)
class Output:
    trial: TrialRecord
    text: str
    reasoning: str | None
    answer: str
    """The text without its thoughts."""
    finish_reason: str
    tokens: int
    scores: TokenScores | None


class _CallJob(Job):
    """It goes over its tokens before it lets go of the machine, so that a call waits for one turn only."""

    wanted: Wanted | None = None
    scores: Mapping[int, TokenScores] = {}

    def _run(self, executor: Executor, listener: Listener) -> str | None:
        if self.wanted is None:
            return super()._run(executor, listener)
        control = Control(listener, self.cancelled)
        with executor.reserved(control):
            if failure := super()._run(executor, listener):
                return failure
            numbers = [trial.id for trial in trials.stream(self.db, self.id, trials.BULKY)]
            self.scores = {
                number: StoredTrial(self.db, number).token_scores(self.wanted, executor, control)
                for number in numbers
            }
        return None


class Call:
    """Making it queues the job. Its methods block until there is something to say."""

    def __init__(
        self, queue: AdmittingQueue, request: GenerationRequest, wanted: Wanted | None, streams: bool
    ) -> None:
        experiment, settings = request.experiment()
        queue.admit_call(experiment)
        self._queue, self._n, self._db = queue, request.n, queue.db
        self._prompts, self._seeds = len(experiment.prompts), experiment.seeds
        job = _CallJob.submit(self._db, experiment, "api")
        assert isinstance(job, _CallJob)
        job.wanted, self._job = wanted, job
        if request.notes:
            store.annotate(self._db, job.id, notes=request.notes)
        self.uuid = store.find(self._db, job.id).uuid
        self.head = {"created": int(time.time()), "model": settings.model, "experiment": job.id}
        # Until a search ends, any part of its leading text may be rewritten.
        queue.add_admitted(job, stream=streams and not settings.rewrites_text)

    def cancel(self) -> None:
        store.cancel(self._db, self._job.id)

    def growing(self) -> Iterator[tuple[int, str]]:
        """A choice's index and its whole text so far, until the job has ended."""
        for live in self._queue.watch(self._job.id, draws=False):
            for key, text in live.texts.values():
                yield key.prompt_index * self._n + self._seeds.index(key.seed), text

    def outputs(self) -> list[list[Output]]:
        """For each prompt, in the order of their seeds or of their beams."""
        record = store.find(self._db, self._job.id)
        if record.status != "finished":
            # A job that fails before any trial does was refused by the model: too long a prompt, say.
            status = 503 if record.status != "failed" else 500 if record.failed or record.ok else 400
            raise Refusal(status, record.error or f"experiment {record.id} did not finish: {record.status}")
        outputs: list[list[Output]] = [[] for _ in range(self._prompts)]
        stored = trials.stream(self._db, record.id, ("tree", "token_ms"))
        for trial in sorted(stored, key=lambda each: self._seeds.index(each.key.seed)):
            found: list[Any] = (trial.outcome.beams or [])[: self._n] or [vars(trial.outcome)]
            outputs[trial.key.prompt_index] += [self._output(trial, each) for each in found]
        return outputs

    def _output(self, trial: TrialRecord, own: Mapping[str, Any]) -> Output:
        reasoning = own.get("reasoning")
        answer = own["text"] if reasoning is None else own["answer"] or ""
        reason, scores = _FINISH_REASONS[own["finish_reason"]], self._job.scores.get(trial.id)
        return Output(trial, own["text"], reasoning, answer, reason, len(own["token_ids"]), scores)


def likeliest(outputs: list[Output], count: int) -> list[Output]:
    if len(outputs) <= count:
        return outputs
    return sorted(outputs, key=lambda output: -statistics.fmean(output.trial.outcome.logprobs or ()))[:count]


def usage(outputs: list[list[Output]]) -> dict[str, Any]:
    prompt = sum(len(own[0].trial.outcome.prompt_token_ids or ()) for own in outputs)
    completion = sum(output.tokens for own in outputs for output in own)
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
