"""An outcome's scores."""

from collections.abc import Sequence
from dataclasses import replace

from experiments.children.control import Control
from experiments.decoding.records import Hypothesis
from experiments.decoding.thoughts import THINK_TAGS
from experiments.errors import TrialError
from experiments.execution.work import messages_of
from experiments.metrics.answers.grading import Grade, Grader
from experiments.metrics.metric import METRICS, Output
from experiments.metrics.scoring import SCORER, Scores, score_output
from experiments.metrics.text.quality import Perplexity
from experiments.plugins import is_built_in
from experiments.spec.prompts.prompt import Prompt
from storage.metric_names import new_name
from storage.records import BeamRecord, Evidence, Outcome, TokenDetails


def scored(
    outcome: Outcome,
    prompt: Prompt,
    replies: Sequence[str],
    run_code: bool,
    control: Control,
    only_update: bool = False,
) -> Outcome:
    """The outcome with every metric. `only_update` leaves the scores of plug-ins as they are.

    Scores are kept that cannot be had again: of a metric that is gone, and of code that may not run.
    """
    messages = messages_of(prompt, replies)
    # A conversation's answer is expected at its end.
    answers = prompt.ends_at(len(replies))
    details = outcome.token_details or TokenDetails(pieces=[], entropies=[], ranks=[])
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
        pieces=details["pieces"],
        entropies=details["entropies"],
        ranks=details["ranks"],
    )
    evidence: Evidence = {**(outcome.evidence or {})}
    if "opening" in evidence:
        # It only times a model. A perplexity of its output would pass for that of the text.
        return replace(outcome, evidence=evidence | {"scorer": SCORER})
    if "likelihood" in evidence:
        # Any other metric would describe the prompt, which is the same in every configuration.
        return replace(
            outcome,
            metrics={Perplexity.name: Perplexity().score(output)},
            evidence=evidence | {"scorer": SCORER},
        )
    scores = score_output(output, run_code, control, plugins=not only_update)
    if (grade := scores.grade) is not None:
        beams = [_graded(beam, output, scores, run_code, control) for beam in outcome.beams or ()]
        outcome = replace(outcome, extracted=grade.extracted, beams=beams or None)
    kept = evidence.get("score_errors", {}) if only_update else {}
    evidence["score_errors"] = {
        name: why for name, why in kept.items() if name not in scores.values
    } | scores.errors
    stored = dict(outcome.metrics or {})
    if "scorer" not in evidence:
        # The first releases had no built-in of these names, so the values are those of a removed plug-in.
        for name in {"degenerate", "answer_match"} & stored.keys():
            if is_built_in(METRICS.all()[name]):
                stored[new_name(name, stored)] = stored.pop(name)
    evidence["scorer"] = SCORER if run_code or output.check != "tests" else evidence.get("scorer", 0)
    return replace(outcome, metrics=stored | scores.values, evidence=evidence)


def _graded(beam: BeamRecord, best: Output, scores: Scores, run_code: bool, control: Control) -> BeamRecord:
    """A search's n best results count as its samples, so each gets the prompt's check."""
    if best.check is None and best.expected is None:
        return beam
    grade, answer = scores.grade, beam.get("answer", beam["text"])
    if grade is None or (answer, beam["finish_reason"]) != (best.answer, best.finish_reason):
        output = replace(best, reasoning="", answer=answer, finish_reason=beam["finish_reason"])
        try:
            grade = Grader(output, run_code, control).verdict()
        except TrialError as error:
            grade = Grade(None)
            scores.errors.setdefault("correct", f"on a further beam: {error}")
    return {
        **beam,
        "correct": None if grade.passed is None else float(grade.passed),
        "extracted": grade.extracted,
    }


def with_thoughts_split(outcome: Outcome) -> Outcome:
    """For a trial of the first releases, whose answer may still hold a thought, or a second one."""
    if "scorer" in (outcome.evidence or {}):
        return outcome
    if thought := THINK_TAGS.split(outcome.reply or "", opened=False):
        reasoning = "\n\n".join(filter(None, [outcome.reasoning, thought.reasoning]))
        outcome = replace(outcome, reasoning=reasoning, answer=thought.answer)
    beams: list[BeamRecord] = [
        {**beam, "answer": thought.answer}
        if (thought := THINK_TAGS.split(beam.get("answer", beam["text"]) or "", opened=False))
        else beam
        for beam in outcome.beams or ()
    ]
    return replace(outcome, beams=beams or None)
