"""An experiment's `judge`: a model, and the questions that it answers."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import StringConstraints, field_validator, model_validator

from experiments.engine.settings import ModelSettings
from experiments.errors import suggestion
from experiments.metrics.columns import RESERVED
from experiments.metrics.models.questions import BUNDLED, ORDER_DECIDED, WIN_RATE, rating_column
from experiments.schema import setting
from experiments.spec.prompts.prompt import Prompt
from experiments.templates import worded

QuestionText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


def _named(criteria: Any) -> list[tuple[Any, Any]]:
    """From a mapping, a list, or lines of text such as `coherent, on_topic` and `vivid: Is it vivid?`."""
    if isinstance(criteria, Mapping):
        return list(criteria.items())
    if isinstance(criteria, list | tuple):
        return [pair for each in criteria for pair in _named(each)]
    if not isinstance(criteria, str | None):
        raise ValueError(f"should be bundled names or {{NAME: QUESTION}}, got {criteria!r:.60}")
    pairs: list[tuple[str, str | None]] = []
    for line in (criteria or "").splitlines():
        name, *question = re.split("[:=]", line, maxsplit=1)
        if question:
            pairs.append((name.strip(), question[0]))
        else:
            pairs += [(each.strip(), None) for each in line.split(",") if each.strip()]
    return pairs


class JudgeSettings(ModelSettings):
    criteria: dict[str, QuestionText] = setting(
        {},
        f"Yes-or-no questions about each output: any of {', '.join(BUNDLED)}, or your own as NAME: QUESTION. "
        "Each gives a rating from 0 to 1, as judge_NAME. Empty: none.",
        max_length=16,
    )
    prefer: QuestionText | None = setting(
        None,
        "A question that compares each output with the baseline's, such as: Which is the better story? "
        "It gives judge_win_rate. Empty: none.",
    )

    @model_validator(mode="before")
    @classmethod
    def _bare_model(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @field_validator("criteria", mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        criteria: dict[str, Any] = {}
        for name, question in _named(value):
            if question is None and name not in BUNDLED:
                raise ValueError(
                    f"unknown criterion {name!r:.60}: {suggestion(name, BUNDLED)} "
                    "(one of your own is written NAME: QUESTION)"
                )
            if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
                raise ValueError(f"a name is up to 40 letters, digits and underscores, got {name!r:.60}")
            if rating_column(name) in (*RESERVED, WIN_RATE.name, ORDER_DECIDED):
                raise ValueError(f"{rating_column(name)} is already a column: choose another name")
            if name in criteria:
                raise ValueError(f"{name} is listed twice")
            criteria[name] = BUNDLED[name] if question is None else question
        return criteria

    def as_model(self) -> dict[str, Any]:
        """The settings that load it."""
        return self.model_dump(include=set(ModelSettings.model_fields))

    @property
    def questions(self) -> dict[str, str]:
        """By the column that each fills."""
        own = {rating_column(name): question for name, question in self.criteria.items()}
        return own | {WIN_RATE.name: self.prefer} if self.prefer else own

    def asked_of(self, prompt: Prompt) -> dict[str, str]:
        """The same, with this prompt's columns and its expected answer filled in."""
        columns = (
            prompt.columns if prompt.expected is None else {"expected": prompt.expected} | prompt.columns
        )
        return {column: worded(column, question, columns) for column, question in self.questions.items()}
