"""Stages by which the user says which tokens are wanted."""

import copy
import re
from collections import defaultdict
from typing import Annotated, Self

import numpy as np
from pydantic import Field, field_validator

from experiments.engine import native_samplers
from experiments.errors import InputError, TrialError
from experiments.sampling.base import Sampler
from experiments.sampling.candidates import Candidates, Ids
from experiments.sampling.history import History
from experiments.sampling.stage import RescoringStage, Setup, SparseStage, Stage, Stateful
from experiments.sampling.trace import piece_text
from experiments.schema import setting

Bias = Annotated[float, Field(ge=-1000, le=1000)]

_OVERLONG_NUL = re.compile(rb"\xc0[@\x80\xc0]|\xe0[@\x80\xc0]{2}|[\xf0\xf8][@\x80\xc0]{3}")
"""Invalid UTF-8 that libllama reads as character 0. Its grammar allows it, then throws on accepting it."""


class _BiasStage(SparseStage):
    def __init__(self, bias: dict[int, float], setup: Setup) -> None:
        super().__init__(native_samplers.create_logit_bias(setup.model.n_vocab, bias), setup)
        self._tokens = np.array(list(bias), np.int32)

    def reach(self, history: History) -> Ids:
        return self._tokens


class LogitBias(Sampler):
    """Add a number to the logits of chosen tokens. -100 bans a token in practice."""

    type = "logit_bias"

    bias: dict[Annotated[int, Field(ge=0)], Bias] = setting({}, "What to add, by token id.", max_length=4096)
    text: dict[Annotated[str, Field(min_length=1, max_length=1000)], Bias] = setting(
        {}, "What to add to every token of a text. A leading space matters.", max_length=4096
    )

    def start(self, setup: Setup) -> Stage:
        model, total = setup.model, defaultdict(float, self.bias)
        if (highest := max(total, default=0)) >= model.n_vocab:
            raise InputError(f"token {highest} is outside the model's vocabulary of {model.n_vocab:,}")
        for text, amount in self.text.items():
            for token in set(model.tokenize(text, add_special=False, parse_special=True)):
                total[token] += amount
        return _BiasStage(total, setup)


class Constraint:
    """Mixed into a sampler that holds the answer to a form."""


class AfterThought(Stage):
    """A constraint that lets a thought pass, and then starts on the answer."""

    def __init__(self, constraint: Stage) -> None:
        self._constraint, self._accepted = constraint, 0

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        if history.answer_start is None:
            return candidates
        answer = history.tokens()[history.answer_start :]
        for token in answer[self._accepted :].tolist():
            self._constraint.accept(token)
        self._accepted = len(answer)
        if history.opener is None:
            return self._constraint.apply(candidates, history)
        opener = candidates.keep(candidates.find([history.opener]))
        result = self._constraint.apply(candidates, history)
        others = result.keep(result.ids != history.opener)
        return Candidates(np.append(others.ids, opener.ids), np.append(others.logits, opener.logits))

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._constraint = self._constraint.fork()
        return twin


def on_the_answer(constraint: Stage, setup: Setup) -> Stage:
    may_think = setup.history.answer_start is None or setup.history.opener is not None
    return AfterThought(constraint) if may_think else constraint


class _GrammarStage(Stateful, RescoringStage):
    def __init__(self, grammar: str, setup: Setup) -> None:
        super().__init__(native_samplers.create_grammar(setup.model, grammar), setup)
        self._model = setup.model
        self._last_bytes = b""

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        result = super().apply(candidates, history)
        result.is_sorted = False
        return result

    def accept(self, token: int) -> None:
        # On a token that does not fit, libllama throws a C++ exception, which would end the process.
        self._scratch.load(np.array([token], np.int32), np.zeros(1, np.float32), False)
        self._scratch.apply(self._sampler)
        text = self._last_bytes + self._model.piece(token, special=True)
        if self._scratch.logits[0] == -np.inf or _OVERLONG_NUL.search(text):
            raise TrialError(f"the grammar does not allow the token {piece_text(self._model, token)!r} here")
        super().accept(token)
        self._last_bytes = text[-3:]


class Grammar(Sampler, Constraint):
    """Allow only text that fits a GBNF grammar. Put it first, before any stage that drops tokens."""

    type = "grammar"

    grammar: str = setting(
        'root ::= "yes" | "no"',
        "The grammar, which starts at the rule root.",
        min_length=1,
        max_length=1_000_000,
    )

    @field_validator("grammar")
    @classmethod
    def _is_a_c_string(cls, grammar: str) -> str:
        if "\0" in grammar:
            raise ValueError("should not contain a NUL character")
        return grammar

    def start(self, setup: Setup) -> Stage:
        return on_the_answer(_GrammarStage(self.grammar, setup), setup)
