"""The `logprobs` of a completion's choice."""

import codecs
import math
import sys
import threading
from concurrent.futures import CancelledError
from typing import Any

from experiments.children.control import Control
from experiments.errors import Cancelled
from experiments.execution.host import Executor
from experiments.history.stored_trial import StoredTrial
from experiments.jobs.queue import Queue
from experiments.sampling.trace import Alternative
from workbench.server.refusals import Refusal


def token_logprobs(
    queue: Queue, trial_id: int, alternatives: int, offset: int, abandoned: threading.Event
) -> dict[str, Any]:
    """Under the model's untouched distribution. Alternatives are recomputed, off the clock."""
    trial, control = StoredTrial(queue.db, trial_id), Control(cancelled=abandoned.is_set)
    logprobs = trial.outcome.logprobs or []

    def look(executor: Executor) -> tuple[list[bytes], list[list[Alternative]]]:
        if not alternatives:
            return trial.pieces(executor, control), [[] for _ in logprobs]
        return trial.pieces(executor, control), trial.top_logprobs(executor, control)

    try:
        pieces, likeliest = queue.call(look).result()
    except (Cancelled, CancelledError):
        raise Refusal(503, "the request was stopped before its logprobs were ready") from None
    tokens = [piece.decode(errors="backslashreplace") for piece in pieces]
    offsets, decoder = [], codecs.getincrementaldecoder("utf-8")("replace")
    for piece in pieces:
        offsets.append(offset)
        offset += len(decoder.decode(piece))
    top = [
        {each.piece: math.log(max(each.probability, sys.float_info.min)) for each in listed[:alternatives]}
        | {token: logprob}
        for token, logprob, listed in zip(tokens, logprobs, likeliest, strict=True)
    ]
    return {"tokens": tokens, "token_logprobs": logprobs, "top_logprobs": top, "text_offset": offsets}
