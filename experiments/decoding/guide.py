"""All that steers a sequence besides its chain: what is evaluated first, ruled out, forced and shown."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from experiments.decoding.partial_text import SplitText, split_so_far
from experiments.decoding.prompting import uses_chat
from experiments.decoding.records import Thought
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.text import Text
from experiments.decoding.thoughts import THINK_TAGS, Part, declared_markers, first_word
from experiments.sampling.candidates import Logits
from experiments.sampling.chain import Chain
from experiments.sampling.history import History

if TYPE_CHECKING:
    from experiments.engine.model import Model

_FILLER = (
    "The river runs past the mill and under the old stone bridge. In spring it carries melted snow from the "
    "hills, and by late summer children can wade across it. The town grew up along its banks.\n\n"
)
_MARKER_TOKENS = 64
"""No marker is longer, so only this much of a prompt's end is searched for one."""


class Transcript(NamedTuple):
    """A sequence's output so far. Immutable, so that beams share it without copying."""

    text: Text
    part: Part
    """The thought, or the stretch of the answer, that the text ends in."""
    length: int = 0
    thought_tokens: int = 0
    forced: tuple[int, ...] = ()
    """What must come next: the rest of a marker."""
    part_tokens: int = 0
    """The tokens of that part, which a lone closing tag would show to be a thought."""
    searched: int = 0
    """The characters in which no stop string can end any more."""


class Guide:
    """For one prompt. It holds no state, so that every beam can use the same one."""

    def __init__(self, model: "Model", settings: DecodingSettings, prompt: Sequence[int]) -> None:
        self._model, self._settings = model, settings
        # A control token has no text to heal, and a lone token would leave nothing to evaluate.
        self._healed = model.piece(prompt[-1]) if settings.heal and len(prompt) > 1 else b""
        self._healing = _beginning_with(model, self._healed) if self._healed else []
        self.prompt = list(prompt[:-1] if self._healed else prompt)
        filler = itertools.cycle(model.tokenize(_FILLER)) if settings.depth else ()
        self.tokens = [*itertools.islice(filler, settings.depth), *self.prompt]
        """What the model evaluates before the first choice."""

        pieces = (model.piece(token, special=True) for token in prompt[-_MARKER_TOKENS:])
        ending = b"".join(pieces).decode(errors="replace")
        self._declared = declared = declared_markers(model, ending)
        self._markers = markers = declared or THINK_TAGS
        stops = settings.stops(uses_chat(model, settings))
        spelled = (
            model.tokenize(text, add_special=False) for text in (*stops, markers.opening, markers.closing)
        )
        self._spelled_out = frozenset(itertools.chain(*spelled))
        """Control tokens have no text, unless a stop string or a marker is made of them."""
        # A grammar may describe the thought too, so it gives way only to one that was asked for.
        self._grammar_rules = (
            "grammar" in settings.constraints
            and settings.thinking != "on"
            and settings.thinking_budget is None
        )
        self._once = bool(settings.constraints)
        """An answer that is held to a form has no further thought in it, whatever it spells."""
        left_open = markers.at_end(ending)
        self._opened = bool(left_open) and not self._grammar_rules
        self._expects_thought = left_open is None and bool(declared or settings.thinking == "on")
        self._opening: tuple[int, ...] = ()
        if self._expects_thought and self._once and not self._grammar_rules and settings.thinking != "off":
            self._opening = tuple(model.tokenize(markers.opening, add_special=False))
        self.start = self._within_budget(Transcript(Text(stops), Part(self._opened)))

    def chain(self, seed: int, capacity: int) -> Chain:
        history = History(self.prompt, self._opened, self._opening[0] if self._opening else None)
        return Chain(self._settings.samplers, self._model, history, seed, capacity)

    def in_thought(self, now: Transcript) -> bool:
        """Whether the next token is part of a thought, which constraints let pass."""
        return (now.part.thinking or bool(now.forced)) and not self._grammar_rules

    def mask(self, generated: int) -> tuple[bytes, bool]:
        """Equal where `masked` does the same: what the token must begin with, and whether it may not end."""
        return (
            b"" if generated else self._healed,
            self._settings.ignore_eos or generated < self._settings.min_tokens,
        )

    def masked(self, logits: Logits, generated: int) -> Logits:
        """One row or several. They are not changed, since log-probabilities are of the untouched ones."""
        healed, endless = self.mask(generated)
        if healed:
            allowed = self._healing
            logits, untouched = np.full_like(logits, -np.inf), logits
            logits[..., allowed] = untouched[..., allowed]
        ruled_out = list(self._model.suppressed)
        if endless:
            ruled_out += self._model.end_tokens
        if ruled_out:
            logits = logits.copy()
            logits[..., ruled_out] = -np.inf
        return logits

    def forced(self, before: Transcript) -> int | None:
        if before.length < len(self._settings.forced_tokens):
            return self._settings.forced_tokens[before.length]
        return before.forced[0] if before.forced else None

    def extend(self, before: Transcript, token: int) -> Transcript:
        piece = self._model.piece(token, token in self._spelled_out)
        text = before.text.extend(piece if before.length else piece.removeprefix(self._healed))
        part, part_tokens = before.part, before.part_tokens + 1
        spent = before.thought_tokens + part.thinking
        for ended, following in self._markers.scan(text.decoded, part, len(before.text.decoded), self._once):
            if ended is not None:
                if ended.strip() and not (part.thinking or following.thinking):
                    spent += part_tokens
                part_tokens = 0
            part = following
        searched = len(text.decoded)
        if text.stops and not part.thinking and before.length >= self._settings.min_tokens:
            if (start := self._answer_start(text.decoded, part)) is None:
                searched = before.searched
            else:
                text = text.until_stop(start, before.searched)
        opens = not before.length and self._opening[:1] == (token,)
        forced = self._opening[1:] if opens else before.forced[1:]
        return self._within_budget(
            Transcript(text, part, before.length + 1, spent, forced, part_tokens, searched)
        )

    def _answer_start(self, text: str, part: Part) -> int | None:
        """Where stop strings begin to act. None while a thought may be about to open."""
        word = first_word(text, part)
        # A model that is not known to think stops at once at a leading line break or `<`.
        if (part.start or self._expects_thought or len(text) > word + 1) and self._markers.may_begin(
            text, word
        ):
            return None
        return word if part.start else 0

    def _within_budget(self, now: Transcript) -> Transcript:
        """The budget is for all of an output's thoughts together."""
        budget, closing = self._settings.thinking_budget, self._markers.closing
        if not now.part.thinking or now.forced or budget is None or now.thought_tokens < budget:
            return now
        begun = max(size for size in range(len(closing)) if now.text.decoded.endswith(closing[:size]))
        return now._replace(forced=tuple(self._model.tokenize(closing[begun:], add_special=False)))

    def thought(self, text: str) -> Thought | None:
        return self._markers.split(text, self._opened, self._once)

    def so_far(self, text: str) -> SplitText:
        return split_so_far(self._markers, text, self._opened, self._once)

    def measures(self, last: Transcript) -> dict[str, float | None]:
        """A model that could have thought, and did not, spent nothing on it."""
        could = last.thought_tokens or self._settings.thinking != "auto" or self._declared
        return {"reasoning_tokens": last.thought_tokens} if could else {}


def _beginning_with(model: "Model", start: bytes) -> list[int]:
    pieces, tokens = _sorted_vocabulary(model)
    first = bisect.bisect_left(pieces, start)
    return tokens[first : bisect.bisect_right(pieces, start, first, key=lambda piece: piece[: len(start)])]


@functools.lru_cache(maxsize=1)
def _sorted_vocabulary(model: "Model") -> tuple[list[bytes], list[int]]:
    tokens = sorted(range(model.n_vocab), key=model.piece)
    return [model.piece(token) for token in tokens], tokens
