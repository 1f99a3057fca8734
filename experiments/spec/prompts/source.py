"""`prompts` as a mapping: a file, a set or a task, how its fields are read, and which records are taken."""

import codecs
import os
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, JsonValue, field_validator, model_validator

from experiments import limits
from experiments.metrics.answers.expectations import Check
from experiments.schema import Schema, setting
from experiments.spec.prompts.datasets import is_on_hub
from experiments.spec.prompts.fields import BODIES


def _as_field(value: Any) -> Any:
    if type(value) is not int and not (isinstance(value, str) and value.strip()):
        raise ValueError(
            f'give a field\'s name, or a template in quotes such as "{{{{ question }}}}"; got {value!r:.60}'
        )
    return str(value)


Field = Annotated[str, BeforeValidator(_as_field)]
MappingKey = Literal["header", "text", "messages", "turns", "expected", "check"]
"""The keys that say how a record becomes a prompt, and so would read another file of the same kind."""


class _File(Schema):
    key_noun: ClassVar[str] = "key"

    file: str | None = setting(None, "A path, or hf://datasets/OWNER/NAME@COMMIT/PATH.", min_length=1)
    encoding: str | None = setting(None, "Of a text file, such as cp1251. Empty: it is detected.")
    header: bool | tuple[str, ...] | None = setting(
        None, "For a table whose first row is data: false, or the names of its columns."
    )
    text: Field | None = setting(None, "The field that holds the prompt, or a template over the fields.")

    @field_validator("encoding", mode="before")
    @classmethod
    def _known_encoding(cls, value: Any) -> Any:
        if value is None:
            return None
        try:
            " ".encode(str(value))
        except (LookupError, ValueError):
            raise ValueError(
                f"unknown encoding {value!r:.40}: give one such as utf-8, cp1251 or gbk"
            ) from None
        return codecs.lookup(str(value)).name

    @field_validator("header", mode="before")
    @classmethod
    def _switch_or_names(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and value and all(type(name) in (str, int) for name in value):
            return tuple(map(str, value))
        if not isinstance(value, bool | None):
            raise ValueError(f"give true, false or the names of the columns as a list, got {value!r:.60}")
        return value

    def mapped(self, *keys: str) -> dict[str, str]:
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}


class ShotSource(_File):
    n: int = setting(5, "How many examples: the file's first ones.", ge=0, le=10_000)
    answer: Field | None = setting(None, "The field or template that follows each text. Empty: `expected`.")


class _Wording(_File):
    messages: Field | None = setting(None, "As `text`, for a conversation whose last question is answered.")
    turns: Field | None = setting(None, "As `text`, for a conversation in which every question is answered.")
    expected: Field | None = setting(None, "The field or template that gives the answer.")
    check: Check | None = setting(None, "How every output is checked.")
    shots: ShotSource | None = setting(None, "Few-shot examples: {file, n, answer}, or their number.")
    limit: int | None = setting(None, "Take only the first so many.", ge=1, le=limits.TRIALS.most)
    sample: int | None = setting(None, "Draw so many, by `order_seed`.", ge=1, le=limits.TRIALS.most)

    @field_validator("check", mode="before")
    @classmethod
    def _check_in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("shots", mode="before")
    @classmethod
    def _bare_number(cls, value: Any) -> Any:
        if not isinstance(value, Mapping | ShotSource | int | None) or value is True:
            raise ValueError(f"give {{file: PATH, n: 5}} or a number, got {value!r:.60}")
        return {"n": int(value or 0)} if isinstance(value, int | None) else value

    @model_validator(mode="after")
    def _has_no_rivals(self) -> Self:
        for rivals in (BODIES, ("limit", "sample")):
            if len(given := [key for key in rivals if getattr(self, key) is not None]) > 1:
                raise ValueError(f"give only one of {' and '.join(given)}")
        return self


class PromptSource(_Wording):
    task: str | None = setting(None, "A bundled task, or a task file. It gives the keys that are left out.")
    set: str | None = setting(None, "A bundled set of prompts.")

    @model_validator(mode="after")
    def _names_its_prompts(self) -> Self:
        if not (self.file or self.task or self.set) or (self.file and self.set):
            raise ValueError("give a list of prompts, {file: PATH}, {task: NAME} or {set: NAME}")
        return self

    def mapping(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(get_args(MappingKey)), exclude_none=True)


class Task(_Wording):
    about: str = setting("", "One line on what it measures.")
    source: str = setting("", "Who made the data, and where it is published.")
    licence: str = setting("", "The data's licence.")
    base: dict[str, JsonValue] = setting({}, "Defaults for the experiment's `base`, such as `stop`.")

    @model_validator(mode="before")
    @classmethod
    def _either_spelling(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise ValueError(f"a task is a mapping with keys such as text and expected, got {data!r:.60}")
        return {"licence" if key == "license" else key: value for key, value in data.items()}

    def under(self, given: PromptSource) -> PromptSource:
        """The task's keys, where `given` says nothing on the matter. Its paths start from its own folder."""
        own = self.model_dump(exclude_unset=True, include=set(_Wording.model_fields))
        for part in (own, own.get("shots") or {}):
            if part.get("file") and not is_on_hub(part["file"]):
                part["file"] = os.path.join(
                    os.path.dirname(given.task or ""), os.path.expanduser(part["file"])
                )
        keys = given.model_dump(exclude_unset=True)
        for rivals in (BODIES, ("limit", "sample"), ("file", "set")):
            if any(keys.get(key) for key in rivals):
                own = {key: value for key, value in own.items() if key not in rivals}
        if keys.get("file") is None:
            keys.pop("file", None)
        if "shots" in keys:
            keys["shots"] = own.get("shots", {}) | keys["shots"]
        elif (own.get("shots") or {}).keys().isdisjoint(("file", "n")):
            # The task only says how examples would be worded.
            own.pop("shots", None)
        return PromptSource.parse(own | keys, "prompts")
