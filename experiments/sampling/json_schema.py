"""Structured output: only JSON that fits a schema, through llguidance."""

import copy
import json
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import field_validator, model_validator

from experiments.engine.llguidance_tokenizer import llguidance_tokenizer
from experiments.errors import InputError, TrialError, suggestion
from experiments.sampling.base import Sampler
from experiments.sampling.candidates import Candidates, NoCandidates
from experiments.sampling.constraints import Constraint, on_the_answer
from experiments.sampling.history import History
from experiments.sampling.per_model import per_model
from experiments.sampling.schemas import checked_schema, explain, grammar_of, validator_of
from experiments.sampling.stage import Setup, Stage
from experiments.sampling.trace import piece_text
from experiments.schema import setting

if TYPE_CHECKING:
    from llguidance import LLMatcher

    from experiments.engine.model import Model

ANY_OBJECT = {"type": "object"}

# The name it hides is a deprecated method of pydantic's.
warnings.filterwarnings("ignore", 'Field name "schema" in "JsonSchema"')

_tokenizer = per_model(llguidance_tokenizer)


@per_model
def _unstarted(model: "Model", text: str) -> "LLMatcher":
    from llguidance import LLMatcher

    matcher = LLMatcher(_tokenizer(model), grammar_of(text), log_level=0)
    matcher.compute_bitmask()
    if matcher.is_error():
        raise InputError(f"the schema {explain(matcher.get_error())}")
    return matcher


class _SchemaStage(Stage):
    def __init__(self, schema: object, model: "Model") -> None:
        text = json.dumps(schema)
        self._matcher, self._validator = _unstarted(model, text).deep_copy(), validator_of(text)
        self._model, self._written = model, b""

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():
            raise TrialError(f"the schema {explain(self._matcher.get_error())}")
        allowed = np.unpackbits(bits, count=self._model.n_vocab, bitorder="little").view(bool)
        if self._matcher.is_accepting() and (fault := self._fault()):
            allowed[list(self._model.end_tokens)] = False
            if not allowed.any():
                raise NoCandidates(f"the finished output does not fit the schema: {fault}")
        if not candidates.is_whole:
            allowed = allowed.take(candidates.ids)
        if np.count_nonzero(allowed) < len(allowed) // 2:
            kept = allowed.nonzero()[0]
            return Candidates(candidates.ids.take(kept), candidates.logits.take(kept))
        # Inside a string nearly every token is allowed, and masking the rest is cheaper than moving those.
        candidates = candidates.writable()
        candidates.logits[(~allowed).nonzero()[0]] = -np.inf
        candidates.is_sorted = False
        return candidates

    def _fault(self) -> str | None:
        """What a grammar cannot see: a key that comes twice, or a number that rounds onto its bound."""
        try:
            error = next(self._validator.iter_errors(json.loads(self._written)), None)
        except ValueError as unreadable:
            return str(unreadable)
        return f"{error.json_path}: {error.message:.200}" if error else None

    def accept(self, token: int) -> None:
        if not self._matcher.consume_token(token):
            raise TrialError(f"the schema does not allow the token {piece_text(self._model, token)!r} here")
        self._written += self._model.piece(token)

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._matcher = self._matcher.deep_copy()
        return twin


class JsonSchema(Sampler, Constraint):
    """Allow only JSON that fits a schema. Put it first, before any stage that drops tokens."""

    type = "json_schema"

    schema: dict[str, Any] | bool = setting(ANY_OBJECT, "The JSON Schema.")  # type: ignore[assignment]
    column: str | None = setting(
        None, "The prompts' column that holds each one's own schema. Empty: schema.", min_length=1
    )

    @field_validator("schema", mode="before")
    @classmethod
    def _can_be_enforced(cls, value: Any) -> dict[str, Any]:
        try:
            return checked_schema(value)
        except InputError as error:
            raise ValueError(str(error)) from None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.column is not None and self.schema != ANY_OBJECT:
            raise ValueError("give a schema or a column, not both")
        return self

    def for_prompt(self, columns: Mapping[str, Any]) -> "JsonSchema":
        if self.column is None:
            return self
        if self.column not in columns:
            raise InputError(
                f"json_schema: the prompt has no column {self.column!r}: {suggestion(self.column, columns)}"
            )
        try:
            schema = checked_schema(columns[self.column])
        except InputError as error:
            raise InputError(f"json_schema: the prompt's column {self.column!r} {error}") from None
        return self.model_copy(update={"schema": schema, "column": None})

    def start(self, setup: Setup) -> Stage:
        if self.column is not None:
            raise InputError(f"there is no prompt to take the column {self.column!r} from")
        return on_the_answer(_SchemaStage(self.schema, setup.model), setup)
