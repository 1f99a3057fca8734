"""The tokens of one sequence so far."""

import copy
from collections.abc import Sequence

import numpy as np

from experiments.sampling.candidates import Ids


class History:
    """The prompt, then each accepted token. What it hands out is read-only and never changes."""

    def __init__(
        self, prompt_tokens: Sequence[int], thinking: bool = False, opener: int | None = None
    ) -> None:
        self._buffer = np.array(prompt_tokens, np.int32)
        self.prompt_length = self._length = len(self._buffer)
        self.answer_start = None if thinking else self.prompt_length
        """None during a thought."""
        self.opener = opener
        """A token that would open a thought if it came next."""

    def tokens(self, include_prompt: bool = True) -> Ids:
        view = self._buffer[0 if include_prompt else self.prompt_length : self._length]
        view.setflags(write=False)
        return view

    def append(self, token: int, in_thought: bool = False) -> None:
        if self._length == len(self._buffer):
            self._buffer = np.concatenate([self._buffer, np.empty(self._length // 8 + 64, np.int32)])
        self._buffer[self._length] = token
        self._length += 1
        self.opener = None
        if in_thought or self.answer_start is None:
            self.answer_start = None if in_thought else self._length

    def fork(self) -> "History":
        twin = copy.copy(self)
        # A view with no room left, so the twin moves to its own buffer when it first appends.
        twin._buffer = self._buffer[: self._length]
        return twin
