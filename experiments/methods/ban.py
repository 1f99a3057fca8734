"""Phrase bans by backtracking: Paech et al., "Antislop" (2025)."""

import bisect
from collections import defaultdict
from typing import Annotated, Any, Self

import numpy as np
import regex
from pydantic import StringConstraints, field_validator, model_validator

from experiments import limits
from experiments.decoding.branch import Branch, NoCandidates
from experiments.decoding.method import Method
from experiments.errors import TrialError
from experiments.metrics.answers.patterns import check_pattern
from experiments.schema import setting

Texts = tuple[Annotated[str, StringConstraints(min_length=1, max_length=1000)], ...]


class Ban(Method):
    """Keep phrases out of the output: when one appears, go back to its first token and choose another."""

    is_random = False

    phrases: Texts = setting((), "Texts that may not appear, in upper or lower case.", max_length=10_000)
    patterns: Texts = setting((), "Regular expressions that may not match.", max_length=1000)

    @field_validator("phrases", "patterns", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _bans_something(self) -> Self:
        if not (self.phrases or self.patterns):
            raise ValueError("give phrases or patterns to ban")
        for pattern in self.patterns:
            check_pattern(pattern)
            if regex.compile(pattern).search(""):
                raise ValueError(f"the pattern {pattern!r} matches an empty text, so every output has it")
        return self

    async def decode(self, branch: Branch) -> Branch:
        banned = list(map(regex.compile, self.patterns))
        if self.phrases:
            banned.append(regex.compile(r"\L<phrases>", regex.IGNORECASE, phrases=self.phrases))
        starts: list[int] = []  # Where each token begins in the text.
        ruled_out: defaultdict[int, list[int]] = defaultdict(list)  # By position, after the present tokens.
        while not branch.done:
            logits, position = await branch.logits(), len(starts)
            logits[ruled_out[position]] = -np.inf
            try:
                token = branch.draw(logits)
            except NoCandidates:
                if not position:
                    raise TrialError("every first token that the sampler chain allows led to a ban") from None
                back_to = position - 1
            else:
                if token in ruled_out[position]:
                    raise TrialError("a banned phrase begins in tokens that the trial forces")
                starts.append(len(branch.text))
                branch.append(token)
                matches = (each.search(branch.text, timeout=limits.REGEX_TIME.most) for each in banned)
                if (
                    found := min(filter(None, matches), key=lambda match: match.start(), default=None)
                ) is None:
                    continue
                # A character may take several tokens, which all begin where it does.
                back_to = bisect.bisect_left(starts, starts[bisect.bisect_right(starts, found.start()) - 1])
                branch.note(f"Went back to token {back_to + 1}, to avoid {found[0]!r:.80}.")
            ruled_out = defaultdict(list, {at: tokens for at, tokens in ruled_out.items() if at <= back_to})
            ruled_out[back_to].append(branch.tokens[back_to])
            branch.rewind(len(starts) - back_to)
            del starts[back_to:]
        return branch
