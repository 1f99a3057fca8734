"""A question as a judge's tokens, and its answer from the logits that follow them."""

from typing import TYPE_CHECKING

import numpy as np

from experiments.decoding.prompting import as_text, prompt_tokens
from experiments.decoding.settings import DecodingSettings
from experiments.errors import InputError
from experiments.metrics.models.questions import Question
from experiments.sampling.candidates import Logits

if TYPE_CHECKING:
    from experiments.engine.model import Model

_USUAL, _WITHOUT_THINKING = DecodingSettings(), DecodingSettings(thinking="off")


def question_tokens(model: "Model", question: Question) -> list[int]:
    """In the judge's chat template if it has one. Nothing in the question makes a control token."""
    if model.chat_template is None:
        tokens = prompt_tokens(
            model, _USUAL, as_text([{"role": "user", "content": f"{question.text}\nAnswer:"}])
        )
    else:
        messages = [{"role": "user", "content": question.text}]
        try:
            tokens = prompt_tokens(model, _WITHOUT_THINKING, messages)
        except InputError:  # Most templates have no switch for thinking.
            tokens = prompt_tokens(model, _USUAL, messages)
    if len(tokens) > model.n_ctx_train:
        raise InputError(
            f"a question with its prompt and output has {len(tokens):,} tokens, and the judge's context "
            f"holds {model.n_ctx_train:,}"
        )
    return tokens


def first_answers_share(model: "Model", question: Question, logits: Logits) -> float:
    """Each answer counts with the first token of each way to write it."""
    first, second = (
        {model.tokenize_text(spelling)[0] for spelling in (answer, f" {answer}", *_lower_case(answer))}
        for answer in question.answers
    )
    ours, theirs = (
        np.logaddexp.reduce(logits[sorted(own - other)].astype(float))
        for own, other in ((first, second), (second, first))
    )
    if not np.isfinite(total := np.logaddexp(ours, theirs)):
        raise InputError("its vocabulary cannot tell {} from {}".format(*question.answers))
    return float(np.exp(ours - total))


def _lower_case(answer: str) -> list[str]:
    """Not for a letter: "a" would begin a sentence."""
    return [answer.lower(), f" {answer.lower()}"] if len(answer) > 1 else []
