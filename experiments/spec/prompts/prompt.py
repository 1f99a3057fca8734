"""One prompt: a text, a conversation so far, or scripted turns, with an optional answer to check."""

import datetime
import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, StrictInt, field_validator, model_validator

from experiments import limits
from experiments.errors import InputError
from experiments.metrics.answers.expectations import Check, check_expectation
from experiments.schema import Schema, setting
from experiments.spec.prompts.shots import Shot

ANSWER_COLUMNS = (
    "expected", "answer", "answers", "target", "targets", "gold", "ground_truth", "solution", "label",
    "reference", "output", "response", "completion",
)  # fmt: skip
"""What data sets call their answers, likeliest first."""


def gives_answer_away(column: str) -> bool:
    name = re.sub(r"\W+", "_", column.strip().lower())
    return name in ANSWER_COLUMNS or not {"answer", "solution", "test", "tests"}.isdisjoint(name.split("_"))


class Message(Schema):
    key_noun: ClassVar[str] = "message key"

    role: Literal["system", "user", "assistant"] = setting(help="Who speaks.")
    content: str = setting(help="What they say.")
    name: str | None = setting(
        None, "Theirs, for a chat template that shows it.", exclude_if=lambda name: not name
    )

    @field_validator("role", mode="before")
    @classmethod
    def _role_in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value


class Prompt(Schema):
    key_noun: ClassVar[str] = "prompt key"

    text: str | None = setting(None, "The text to continue, or the user's message.")
    messages: tuple[Message, ...] | None = setting(None, "A conversation so far, which the model answers.")
    any_last_role: bool = setting(
        False, "Answer messages even if the last is not the user's.", exclude_if=lambda allowed: not allowed
    )
    turns: tuple[str, ...] | None = setting(None, "User messages in order. Each reply feeds the next turn.")
    tokens: tuple[Annotated[StrictInt, Field(ge=0, lt=2**31)], ...] | None = setting(
        None, "Token ids, which the model gets as they are.", exclude_if=lambda tokens: tokens is None
    )
    expected: str | None = setting(None, "The answer that the output is checked against.")
    check: Check | None = setting(None, "How the output is checked.")
    columns: dict[str, Any] = setting({}, "Further values, which metrics can read.")
    shots: tuple[Shot, ...] = setting(
        (), "Worked examples that come first, each {text, answer}.", exclude_if=lambda shots: not shots
    )
    withheld: tuple[str, ...] = setting(
        (),
        "Columns that give the answer away, which no method may see. Names like `answer` need no listing.",
        exclude_if=lambda withheld: not withheld,
    )

    def ends_at(self, turn: int) -> bool:
        """Whether this is its last turn, counted from 0, whose reply is held to the expected answer."""
        return self.turns is None or turn == len(self.turns) - 1

    @property
    def withheld_columns(self) -> frozenset[str]:
        is_checked = self.expected is not None or self.check is not None
        usual = (name for name in self.columns if is_checked and gives_answer_away(name))
        return frozenset([*self.withheld, *usual])

    @property
    def label(self) -> str:
        """The text that stands for this prompt: itself, the last message, or the first turn."""
        return self._parts[-1 if self.messages else 0]

    @property
    def _parts(self) -> tuple[str, ...]:
        if self.messages is not None:
            return tuple(message.content for message in self.messages)
        if self.tokens is not None:
            return (" ".join(map(str, self.tokens)),)
        return self.turns or (self.text or "",)

    @model_validator(mode="before")
    @classmethod
    def _bare_text(cls, data: Any) -> Any:
        if isinstance(data, Mapping | Prompt):
            return data
        if isinstance(data, str):
            return {"text": data}
        raise ValueError(f"a prompt is a text, or has text, messages or turns; got {repr(data)[:60]}")

    @field_validator("expected", mode="before")
    @classmethod
    def _answer_as_text(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("put the answer in quotes: without them yes, no, true and false are not text")
        if isinstance(value, int):
            return str(value)
        if isinstance(value, float) and math.isfinite(value):
            return format(Decimal(repr(value)), "f")
        if isinstance(value, datetime.date):
            return value.isoformat()
        return None if isinstance(value, str) and not value.strip() else value

    @field_validator("check", mode="before")
    @classmethod
    def _check_in_any_case(cls, value: Any) -> Any:
        return (value.strip().lower() or None) if isinstance(value, str) else value

    @field_validator("columns")
    @classmethod
    def _columns_can_be_stored(cls, value: dict[str, Any]) -> dict[str, Any]:
        try:
            stored = json.dumps(value, allow_nan=False, ensure_ascii=False, default=_date_as_text)
        except (TypeError, ValueError, RecursionError):
            raise ValueError("values must be text, finite numbers, or lists and mappings of them") from None
        _refuse_broken_text(stored, "a column")
        return dict(json.loads(stored))

    def model_post_init(self, _: Any) -> None:
        # A validator would run again for each experiment that this prompt is put in.
        self._has_one_body()
        _refuse_broken_text(self.expected or "", "the expected answer")
        check_expectation(self.check, self.expected, self.columns)

    def _has_one_body(self) -> None:
        given = [name for name in ("text", "messages", "turns", "tokens") if getattr(self, name) is not None]
        if len(given) != 1:
            got = " and ".join(given) or "none"
            raise ValueError(f"a prompt needs exactly one of text, messages and turns, got {got}")
        if self.tokens and self.shots:
            raise ValueError("token ids go to the model as they are, so they cannot have shots")
        examples = "".join(shot.text + shot.answer for shot in self.shots)
        _refuse_broken_text(examples, "an example")
        try:
            limits.PROMPT.check(sum(map(len, self._parts)) + len(examples), "the prompt")
        except InputError as error:
            raise ValueError(str(error)) from None
        if not any(part.strip() for part in self._parts):
            raise ValueError("the prompt is empty")
        for number, part in enumerate(self._parts, 1):
            _refuse_broken_text(part, "the prompt")
            if self.turns and not part.strip():
                raise ValueError(f"turn {number} is empty")
        if (
            self.messages
            and not self.any_last_role
            and not (self.messages[-1].role == "user" and self.label.strip())
        ):
            raise ValueError("messages must end with something that the user says, for the model to answer")


def shots_shared_out(data: Mapping[str, Any]) -> dict[str, Any]:
    """An experiment's data, with its key `shots` given to each prompt that has none of its own."""
    rest = {key: value for key, value in data.items() if key != "shots"}
    if not data.get("shots"):
        return rest
    if not isinstance(data["shots"], list | tuple):
        raise ValueError("shots: here give a list of {text, answer}; a file of them goes under prompts")
    try:
        shots = tuple(Shot.parse(shot, f"shots.{place}") for place, shot in enumerate(data["shots"]))
    except InputError as error:
        raise ValueError(str(error)) from None

    def given(prompt: Any) -> Any:
        if isinstance(prompt, Prompt):
            prompt = prompt.model_dump(exclude_defaults=True)
        own = {"text": prompt} if isinstance(prompt, str) else prompt
        return {"shots": shots, **own} if isinstance(own, Mapping) else own

    prompts = rest.get("prompts")
    prompts = [prompts] if isinstance(prompts, str) else prompts
    return rest | {"prompts": list(map(given, prompts))} if isinstance(prompts, list | tuple) else rest


def shots_gathered(dump: dict[str, Any]) -> dict[str, Any]:
    """The reverse, for storing: examples that all prompts have are written once."""
    prompts = dump.get("prompts")
    if prompts and (shots := prompts[0].get("shots")) and all(p.get("shots") == shots for p in prompts):
        for prompt in prompts:
            del prompt["shots"]
        dump["shots"] = shots
    return dump


def _date_as_text(value: object) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    raise TypeError


def _refuse_broken_text(text: str, subject: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{subject} holds half of a character (the lone surrogate U+{ord(text[error.start]):04X})"
        ) from None
