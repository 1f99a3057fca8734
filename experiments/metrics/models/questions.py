"""What a judge is asked. It sees a prompt and outputs as quotations, and nothing of their configuration."""

from collections.abc import Mapping
from typing import NamedTuple

from experiments.errors import InputError, suggestion
from experiments.metrics.columns import Measure

BUNDLED = {
    "coherent": "Is the response coherent and well written?",
    "on_topic": "Is the response about the same subject as the prompt?",
    "follows_request": "Does the response do what the prompt asks for?",
}

WIN_RATE = Measure(
    "judge_win_rate",
    "Judge win rate",
    "share",
    "The judge's probability of choosing the output over the baseline's for the same prompt and seed, "
    "averaged over both orders. The baseline has 50%.",
    "higher",
    bounds=(0, 1),
)
ORDER_DECIDED = "judge_order_decided"
"""A column that is 1 where the judge chose the same position in both orders, and so a different output."""


class Question(NamedTuple):
    text: str
    answers: tuple[str, str]
    """A rating is the first answer's share of the probability that the judge gives to the two."""


def rating_column(criterion: str) -> str:
    return f"judge_{criterion}"


def rating_measure(column: str, question: str) -> Measure:
    if column == WIN_RATE.name:
        return WIN_RATE
    label = "Judge: " + column.removeprefix("judge_").replace("_", " ")
    definition = f"The judge is asked “{question}”, and this is its probability of Yes against No."
    return Measure(column, label, "0-1", definition, "higher", bounds=(0, 1))


USUAL_RATINGS = {
    rating_column(name): rating_measure(rating_column(name), question) for name, question in BUNDLED.items()
} | {WIN_RATE.name: WIN_RATE}
"""Those that menus and the reference list. An experiment may add criteria of its own."""


def chosen(criterion: str | None, criteria: Mapping[str, str]) -> Mapping[str, str]:
    """The questions that a method asks for by `criterion`, among the judge's own `criteria`."""
    if criterion is None:
        return criteria or {"coherent": BUNDLED["coherent"]}
    known = BUNDLED | dict(criteria)
    if criterion not in known and criterion.isidentifier() and criterion.isascii():
        raise InputError(f"unknown criterion {criterion!r}: {suggestion(criterion, known)}")
    return {"criterion": known.get(criterion, criterion)}


def about(column: str, prompt: str, question: str, output: str, rival: str = "") -> tuple[Question, ...]:
    """One question for a criterion. For the win rate two: with `output` as A and `rival` as B, and swapped.

    The question comes last, so that all questions about an output share everything before it.
    """

    def ask(responses: dict[str, str], answers: tuple[str, str]) -> Question:
        quoted = [_quoted(heading, text) for heading, text in ({"Prompt": prompt} | responses).items()]
        # On one line, since it may hold the prompt's columns.
        last = " ".join([*question.split(), "Answer {} or {}.".format(*answers)])
        return Question("\n\n".join([*quoted, last]), answers)

    if column != WIN_RATE.name:
        return (ask({"Response": output}, ("Yes", "No")),)
    orders = ((output, rival), (rival, output))
    return tuple(ask({"Response A": a, "Response B": b}, ("A", "B")) for a, b in orders)


def win_rate(as_first: float, rival_as_first: float) -> float:
    """The mean over both orders, in which a judge's liking for one position cancels."""
    return 0.5 + (as_first - rival_as_first) / 2


def _quoted(heading: str, text: str) -> str:
    """Every line is marked, so that no text can end its quotation and pose as a question or an answer."""
    return "\n".join([f"{heading}:", *(f"> {line}" for line in text.strip().splitlines() or [""])])
