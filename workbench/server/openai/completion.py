"""One completions request, from the queue to its answer."""

import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from experiments.history import store
from storage import trials
from storage.records import TrialRecord
from workbench.server.access.admitting_queue import AdmittingQueue
from workbench.server.openai.requests import CompletionRequest
from workbench.server.openai.token_logprobs import token_logprobs
from workbench.server.refusals import Refusal

_FINISH_REASONS = {"eos": "stop", "stop": "stop", "length": "length", "context": "length"}


@dataclass(frozen=True)
class _Output:
    trial: TrialRecord
    text: str
    finish_reason: str
    tokens: int


class Completion:
    """Making it queues the job. Its methods block until there is something to say."""

    def __init__(self, queue: AdmittingQueue, request: CompletionRequest) -> None:
        experiment, settings = request.experiment()
        self._queue, self._request, self._db = queue, request, queue.db
        self._seeds, self._searches = experiment.seeds, settings.strategy.is_search
        self._abandoned = threading.Event()
        # Until a search ends, any part of its leading text may be rewritten.
        self._id = queue.add_call(experiment, stream=request.stream and not self._searches)
        if request.user:
            store.annotate(self._db, self._id, notes=f"user: {request.user}")
        self._head = {
            "id": f"cmpl-{store.find(self._db, self._id).uuid}",
            "object": "text_completion",
            "created": int(time.time()),
            "model": settings.model,
            "experiment": self._id,
        }

    def cancel(self) -> None:
        self._abandoned.set()
        store.cancel(self._db, self._id)

    def messages(self) -> Iterator[dict[str, Any]]:
        """The chunks of a stream, or else the one whole answer."""
        sent: defaultdict[int, str] = defaultdict(str)
        for live in self._queue.watch(self._id, draws=False):
            for key, text in live.texts.values():
                index = key.prompt_index * self._request.n + self._seeds.index(key.seed)
                if text and (fresh := self._echoed(key.prompt_index, text)[len(sent[index]) :]):
                    sent[index] += fresh
                    part = {"index": index, "text": fresh, "logprobs": None, "finish_reason": None}
                    yield self._head | {"choices": [part]}
        outputs = self._outputs()
        choices = [
            self._choice(prompt * self._request.n + rank, output)
            for prompt, own in enumerate(outputs)
            for rank, output in enumerate(self._best(own))
        ]
        if not self._request.stream:
            yield self._head | {"choices": choices, "usage": _usage(outputs)}
            return
        for choice in choices:
            yield self._head | {"choices": [choice | {"text": choice["text"][len(sent[choice["index"]]) :]}]}
        if self._request.stream_options and self._request.stream_options.include_usage:
            yield self._head | {"choices": [], "usage": _usage(outputs)}

    def _outputs(self) -> list[list[_Output]]:
        """For each prompt, in the order of their seeds or of their beams."""
        record = store.find(self._db, self._id)
        if record.status != "finished":
            # A job that fails before any trial does was refused by the model: too long a prompt, say.
            status = 503 if record.status != "failed" else 500 if record.failed else 400
            raise Refusal(status, record.error or f"experiment {record.id} did not finish: {record.status}")
        outputs: list[list[_Output]] = [[] for _ in self._request.prompt]
        stored = trials.stream(self._db, self._id, ("tree", "token_ms"))
        for trial in sorted(stored, key=lambda each: self._seeds.index(each.key.seed)):
            found: list[Any] = (trial.outcome.beams or [])[: self._request.n] or [vars(trial.outcome)]
            outputs[trial.key.prompt_index] += [
                _Output(trial, each["text"], each["finish_reason"], len(each["token_ids"])) for each in found
            ]
        return outputs

    def _best(self, outputs: list[_Output]) -> list[_Output]:
        if len(outputs) <= self._request.n:
            return outputs
        ranked = sorted(outputs, key=lambda output: -statistics.fmean(output.trial.outcome.logprobs or ()))
        return ranked[: self._request.n]

    def _echoed(self, prompt_index: int, text: str) -> str:
        return self._request.prompt[prompt_index] + text if self._request.echo else text

    def _choice(self, index: int, output: _Output) -> dict[str, Any]:
        trial, logprobs = output.trial, None
        if self._request.logprobs is not None:
            offset = len(self._request.prompt[trial.key.prompt_index])
            logprobs = token_logprobs(self._queue, trial.id, self._request.logprobs, offset, self._abandoned)
        return {
            "index": index,
            "text": self._echoed(trial.key.prompt_index, output.text),
            "logprobs": logprobs,
            "finish_reason": _FINISH_REASONS[output.finish_reason],
            "trial": trial.id,
        }


def _usage(outputs: list[list[_Output]]) -> dict[str, int]:
    prompt = sum(len(own[0].trial.outcome.prompt_token_ids or ()) for own in outputs)
    completion = sum(output.tokens for own in outputs for output in own)
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
