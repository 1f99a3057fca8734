"""An outcome's scores."""

from collections.abc import Sequence
from dataclasses import replace

from experiments.children.control import Control
from experiments.decoding.records import Hypothesis, Thought
from experiments.decoding.thoughts import THINK_TAGS
from experiments.errors import TrialError
from experiments.execution.work import messages_of
from experiments.metrics.answers.grading import Grade, Grader
from experiments.metrics.metric import Output
from experiments.metrics.scoring import Scores, score_output
from experiments.metrics.text.quality import Perplexity
from experiments.spec.prompts.prompt import Prompt
from storage.records import BeamRecord, Evidence, Outcome


def scored(
    outcome: Outcome, prompt: Prompt, replies: Sequence[str], run_code: bool, control: Control
) -> Outcome:
    """The outcome with every metric.

    Scores are kept that cannot be had again: of a metric that is gone, and of code that may not run.
    """
    messages = messages_of(prompt, replies)
    # A conversation's answer is expected at its end.
    answers = prompt.turns is None or len(replies) == len(prompt.turns) - 1
    output = Output(
        text=outcome.text or "",
        prompt=messages[-1]["content"],
        expected=prompt.expected if answers else None,
        check=prompt.check if answers else None,
        columns=prompt.columns,
        token_ids=outcome.token_ids or (),
        logprobs=outcome.logprobs or (),
        beams=[
            Hypothesis(beam["token_ids"], beam["text"], beam["score"], beam["logprob"], beam["finish_reason"])
            for beam in outcome.beams or ()
        ],
        earlier_replies=[message["content"] for message in messages if message["role"] == "assistant"],
        finish_reason=outcome.finish_reason,
        reasoning=outcome.reasoning,
        answer=outcome.answer,
    )
    if "likelihood" in (outcome.evidence or {}):
        # Any other metric would describe the prompt, which is the same in every configuration.
        return replace(outcome, metrics={Perplexity.name: Perplexity().score(output)})
    scores = score_output(output, run_code, control)
    if (grade := scores.grade) is not None:
        beams = [_graded(beam, output, scores, run_code, control) for beam in outcome.beams or ()]
        outcome = replace(outcome, extracted=grade.extracted, beams=beams or None)
    evidence: Evidence = {**(outcome.evidence or {}), "score_errors": scores.errors}
    return replace(outcome, metrics=(outcome.metrics or {}) | scores.values, evidence=evidence)


def _graded(beam: BeamRecord, best: Output, scores: Scores, run_code: bool, control: Control) -> BeamRecord:
    """A search's n best results count as its samples, so each gets the prompt's check."""
    if best.check is None and best.expected is None:
        return beam
    grade, answer = scores.grade, beam.get("answer", beam["text"])
    if grade is None or answer != best.answer:
        try:
            grade = Grader(replace(best, reasoning="", answer=answer), run_code, control).verdict()
        except TrialError as error:
            grade = Grade(None)
            scores.errors.setdefault("correct", f"on a further beam: {error}")
    return {
        **beam,
        "correct": None if grade.passed is None else float(grade.passed),
        "extracted": grade.extracted,
    }


def with_thoughts_split(outcome: Outcome) -> Outcome:
    """For a trial that was stored before thoughts were told from answers."""
    if outcome.reasoning is not None:
        return outcome
    if thought := _thought(outcome.text or ""):
        outcome = replace(outcome, reasoning=thought.reasoning, answer=thought.answer)
    beams: list[BeamRecord] = [
        {**beam, "answer": thought.answer}
        if "answer" not in beam and (thought := _thought(beam["text"]))
        else beam
        for beam in outcome.beams or ()
    ]
    return replace(outcome, beams=beams or None)


def _thought(text: str) -> Thought | None:
    # Some templates open the thought in the prompt, so that the output holds only its end.
    return THINK_TAGS.split(text, opened=THINK_TAGS.closing in text and THINK_TAGS.opening not in text)
