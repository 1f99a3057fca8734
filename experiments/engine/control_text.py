"""Tokenising so that typed text stays text: `<|im_end|>` in a message is not the control token.

Typed text is marked before it goes into a template: a character that occurs nowhere else is put behind each
character that could begin a control token. Whatever still spells one afterwards is the template's own.
"""

import functools
import itertools
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import llama_cpp

from experiments.errors import InputError

if TYPE_CHECKING:
    from experiments.engine.model import Model

Typed = Callable[[Any], Any]
"""Applied to each typed value, which is a text or JSON data, on its way into a prompt."""

_CONTROL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
_TAG = r"<[^<>\n]{1,40}>|\[[^\[\]\n]{1,40}\]"
_RARE_LETTERS = 0x20000
"""Where marks are taken from. Templates neither trim nor escape a letter."""


def _any_of(texts: Any) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


class ControlText:
    def __init__(self, model: "Model") -> None:
        self._model = model
        self._attributes: dict[str, int] = {}
        between_turns = self._between_turns()
        for token in range(model.n_vocab):
            attributes = llama_cpp.llama_vocab_get_attr(model.vocab, token)
            if attributes & (_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED):
                text = llama_cpp.llama_vocab_get_text(model.vocab, token).decode(errors="replace")
                # gpt-oss and others file the tokens that frame a turn as added words.
                frames_turns = text in between_turns or re.fullmatch(r"<[|\uff5c].+[|\uff5c]>", text)
                if text.strip() and (attributes & _CONTROL or frames_turns):
                    self._attributes[text] = attributes
        self._control = re.compile(_any_of(self._attributes))
        added = (text for text, attributes in self._attributes.items() if not attributes & _CONTROL)
        self._added = re.compile(_any_of(added))
        # A template may look for a tag such as </think>, so those that it names are left whole.
        tags = _any_of(set(re.findall(_TAG, model.chat_template or "")))
        self._beginning = re.compile(rf"(?={self._control.pattern}).|(?!{tags})[<\[]", re.DOTALL)

    def _between_turns(self) -> set[str]:
        """The tags that the template puts between messages, but for those of a thought."""
        probe = [{"role": role, "content": "@@"} for role in ("user", "assistant", "user")]
        with suppress(InputError):
            rendered = self._model.render_chat(probe).partition("@@")[2]
            return {tag for tag in re.findall(_TAG, rendered) if "think" not in tag}
        return set()

    def tokenize(self, write: Callable[[Typed], str], add_special: bool) -> list[int]:
        """The tokens of the text that `write` makes. The values that it calls typed give no control token."""
        model, text = self._model, write(lambda value: value)
        mark = next(letter for letter in map(chr, itertools.count(_RARE_LETTERS)) if letter not in text)
        marked = write(functools.partial(self._marked, mark))
        own = [found for found in self._control.finditer(marked) if not marked.startswith(mark, found.end())]
        if [found[0] for found in own] == self._control.findall(text):
            return model.tokenize(text, add_special)

        tokens: list[int] = []
        start, before = 0, ""
        for found in (*own, None):
            after = found[0] if found else ""
            between = marked[start : found.start() if found else None].replace(mark, "")
            tokens += self._between(before, between, after) + model.tokenize(after, add_special=False)
            start, before = found.end() if found else 0, after
        if add_special and llama_cpp.llama_vocab_get_add_eos(model.vocab):
            tokens.append(llama_cpp.llama_vocab_eos(model.vocab))
        return model.with_bos(tokens) if add_special else tokens

    def _marked(self, mark: str, value: Any) -> Any:
        if isinstance(value, str):
            return self._beginning.sub(lambda found: found[0] + mark, value)
        if isinstance(value, Mapping):
            return {self._marked(mark, key): self._marked(mark, item) for key, item in value.items()}
        return [self._marked(mark, item) for item in value] if isinstance(value, list) else value

    def _between(self, before: str, text: str, after: str) -> list[int]:
        """The tokens of plain text between two control tokens, as libllama would make them there."""
        tokenize = functools.partial(self._model.tokenize, add_special=False)
        if self._attributes.get(before, 0) & llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP:
            text = text.lstrip(" \t\n\r\v\f")
        if self._attributes.get(after, 0) & llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP:
            text = text.rstrip(" \t\n\r\v\f")
        # libllama finds an added word in any text, so the text is cut inside it.
        cuts = [0, *(found.start() + 1 for found in self._added.finditer(text)), None]
        first, *rest = (text[start:end] for start, end in itertools.pairwise(cuts))
        # Some tokenizers put a space before a text's start, and some after each control token too.
        as_at_start = not before or tokenize(f"{before}a")[1:] == tokenize("a")
        tokens = tokenize(first, parse_special=False) if as_at_start else self._going_on(first)
        return tokens + [token for part in rest for token in self._going_on(part)]

    def _going_on(self, text: str) -> list[int]:
        """Without the space that some tokenizers put first."""
        tokenize = functools.partial(self._model.tokenize, add_special=False, parse_special=False)
        line_break, tokens = tokenize("\n"), tokenize(f"\n{text}")
        return tokens[len(line_break) :] if tokens[: len(line_break)] == line_break else tokenize(text)
