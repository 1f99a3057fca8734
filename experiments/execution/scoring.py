"""An outcome's scores."""

from collections.abc import Sequence
from dataclasses import replace

from experiments.children.control import Control
from experiments.decoding.records import Hypothesis
from experiments.execution.work import messages_of
from experiments.metrics.metric import Output
from experiments.metrics.scoring import score_output
from experiments.spec.prompts.prompt import Prompt
from storage.records import Evidence, Outcome


def scored(
    outcome: Outcome, prompt: Prompt, replies: Sequence[str], run_code: bool, control: Control
) -> Outcome:
    """The outcome with every metric. Scores of a metric that is no longer installed are kept."""
    messages = messages_of(prompt, replies)
    # A conversation's answer is expected at its end.
    answers = prompt.turns is None or len(replies) == len(prompt.turns) - 1
    scores = score_output(
        Output(
            text=outcome.text or "",
            prompt=messages[-1]["content"],
            expected=prompt.expected if answers else None,
            check=prompt.check if answers else None,
            columns=prompt.columns,
            token_ids=outcome.token_ids or (),
            logprobs=outcome.logprobs or (),
            beams=[
                Hypothesis(
                    beam["token_ids"], beam["text"], beam["score"], beam["logprob"], beam["finish_reason"]
                )
                for beam in outcome.beams or ()
            ],
            earlier_replies=[message["content"] for message in messages if message["role"] == "assistant"],
            finish_reason=outcome.finish_reason,
        )
    )
    evidence: Evidence = {**(outcome.evidence or {}), "score_errors": scores.errors}
    return replace(outcome, metrics=(outcome.metrics or {}) | scores.values, evidence=evidence)
