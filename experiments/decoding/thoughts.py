"""How a reasoning model marks its thoughts, and how its chat template switches them on and off."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from experiments.decoding.records import Thought
from experiments.decoding.settings import DecodingSettings
from experiments.engine.chat_template import variables_of
from experiments.errors import InputError, suggestion

LONGEST_MARKER = 120
_SPACE = re.compile(r"\s*")
_AFTER_A_QUOTE = re.compile(r"""(^|[\s(:])[`'"]$""")
_IN_A_SENTENCE = re.compile(r"[^\W\d] $|[,(] ?$")


class Templated(Protocol):
    """A model, or its chat template alone."""

    @property
    def chat_template(self) -> str | None: ...

    def render_chat(
        self, messages: Sequence[Mapping[str, str]], variables: Mapping[str, Any] | None
    ) -> str: ...

    def __hash__(self) -> int: ...


class Part(NamedTuple):
    """A stretch of an output between two markers."""

    thinking: bool
    start: int = 0
    """Where its text begins. It is 0 until a marker has come."""
    after_mention: int = 0
    """Where the search for markers goes on, after a tag that the text only speaks of."""
    mentioned: bool = False
    """The text has spoken of the opening tag, so the next closing tag is no marker either."""


@dataclass(frozen=True)
class Markers:
    opening: str
    closing: str
    openings: str = ""
    closings: str = ""
    """Patterns for every spelling of the two, where there are several."""
    skipping: str = ""
    """What begins an answer that has no thought before it, where that is marked too."""
    ending: str = ""
    """What ends an answer, where that is no end token."""

    @functools.cached_property
    def pattern(self) -> re.Pattern[str]:
        opening, closing = self.openings or re.escape(self.opening), self.closings or re.escape(self.closing)
        return re.compile(f"(?P<opening>{opening})|{closing}")

    def at_end(self, prompt: str) -> bool | None:
        """True if the prompt ends by opening a thought, False if by closing one, and otherwise None."""
        found = list(self.pattern.finditer(prompt := prompt.rstrip()))
        return bool(found[-1]["opening"]) if found and found[-1].end() == len(prompt) else None

    def may_begin(self, text: str, start: int) -> bool:
        """Whether all that the text has from `start` on may yet grow into a marker."""
        rest = text[start : start + LONGEST_MARKER]
        if self.ending and rest.startswith("<|") and len(rest) < LONGEST_MARKER:
            return True
        return self.opening.lstrip().startswith(rest) or self.skipping.lstrip().startswith(rest)

    def scan(self, text: str, part: Part, searched: int, once: bool) -> Iterator[tuple[str | None, Part]]:
        """For each marker that ends after `searched`: the text of the part that it ends, and the next part.

        A tag that the text only speaks of ends nothing, and gives None. `once`: an answer runs to the end.
        """
        while found := self.pattern.search(
            text, max(part.start, part.after_mention, searched - LONGEST_MARKER)
        ):
            opens, before = bool(found["opening"]), text[part.start : found.start()]
            if once and not part.thinking and before.strip():
                return
            quoted = _AFTER_A_QUOTE.search(before[-2:]) and (opens or not part.thinking)
            unmarked = not (part.start or part.thinking or self.ending)
            in_prose = unmarked and (_IN_A_SENTENCE.search(before[-2:]) if opens else part.mentioned)
            if in_prose or quoted:
                part = part._replace(after_mention=found.end(), mentioned=opens)
                yield None, part
            else:
                part = Part(opens, found.end())
                yield before, part

    def split(self, text: str, opened: bool, once: bool = False) -> Thought | None:
        """None for a text without markers. `opened`: the prompt ended inside a thought.

        All that comes before a closing marker is a thought, whether or not it was opened.
        """
        thoughts: list[str] = []
        answers: list[str] = []
        part = Part(opened)
        for ended, following in self.scan(text, part, 0, once):
            if ended is not None:
                # But a tag that is only repeated after the answer does not make a thought of it.
                stray = part.start and not text[following.start :].strip()
                is_thought = part.thinking or not (following.thinking or stray)
                (thoughts if is_thought else answers).append(ended)
            part = following
        if not (part.start or opened or (self.ending and self.ending in text)):
            return None
        (thoughts if part.thinking else answers).append(text[part.start :])
        answer = ""
        for each in answers:
            if each := (each.partition(self.ending)[0] if self.ending else each).lstrip():
                answer += f"\n\n{each}" if answer[-1:].strip() else each
        reasoning = "\n\n".join(filter(None, map(str.strip, thoughts)))
        return Thought(reasoning, None if part.thinking and not answer else answer)


def first_word(text: str, part: Part) -> int:
    """Where the part's text begins, without the white space before it."""
    return _SPACE.match(text, part.start).end()  # type: ignore[union-attr]


def _messages(thought: str, answer: str, end: str, header: str, answers: str = "") -> Markers:
    """A format in which a thought and an answer are two messages. llm-jp puts a space after each token."""

    def spaced(text: str) -> str:
        return re.escape(text.lstrip()).replace(r"\|>", r"\|>\s*").removesuffix(r"\s*")

    between = rf"({spaced(end)}\s*)?({spaced(header)}\s*)?"
    closings = between + (answers or spaced(answer))
    return Markers(thought, end + header + answer, between + spaced(thought), closings, answer, end)


THINK_TAGS = Markers("<think>", "</think>")
_MARKERS = {  # by what gives them away in a template
    "<|channel|>analysis": _messages(
        "<|channel|>analysis<|message|>",
        "<|channel|>final<|message|>",
        "<|end|>",
        "<|start|>assistant",
        r"<\|channel\|>\s*final.{0,40}?<\|message\|>",
    ),
    "<|content_thinking|>": _messages(
        "<|content_thinking|>", "<|content_text|>", "<|end_message|>", "<|message_model|>"
    ),
    "<|begin|>assistant": _messages("<|think|>", "<|content|>", "<|end|>", "<|begin|>assistant"),
    "to=self": _messages(
        " to=self<|message|>",
        " to=user<|message|>",
        "<|eom|>",
        "<|start|>assistant",
        r"(to=user|^\s*|(?<=assistant))<\|message\|>",
    ),
    "<|end_of_msg|>": Markers(
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|><|open|>response<|sep|>",
        closings=r"(<\|close\|>think<\|sep\|>\s*)?<\|open\|>response<\|sep\|>|<\|close\|>think<\|sep\|>(?=\s*[^<\s])",
        ending="<|close|>",
    ),
    **{
        f"<ifm|{tag}>": Markers(f"<ifm|{tag}>", f"</ifm|{tag}>", r"<ifm\|think\w*>", r"</ifm\|think\w*>")
        for tag in ("think", "think_fast", "think_faster")
    },
    "<|channel>thought": Markers("<|channel>thought", "<channel|>"),
    **{
        closing: Markers(opening, closing)
        for opening, closing in (
            ("<seed:think>", "</seed:think>"),
            ("<mm:think>", "</mm:think>"),
            ("<|START_THINKING|>", "<|END_THINKING|>"),
            ("<|inner_prefix|>", "<|inner_suffix|>"),
            ("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
            ("[THINK]", "[/THINK]"),
            ("◁think▷", "◁/think▷"),
        )
    },
    ":opensource": Markers("<think:opensource>", "</think:opensource>"),
    "think>": THINK_TAGS,
}

_SWITCHES: tuple[tuple[str, Any, Any], ...] = (  # a variable, and its values for on and off
    ("enable_thinking", True, False),
    ("thinking", True, False),
    ("thinking_mode", "thinking", "chat"),
    ("thinking_mode", "enabled", "disabled"),
    ("thinking_budget", -1, 0),
    ("reasoning_effort", "high", "no_think"),
    ("reasoning_effort", "high", "none"),
)


def declared_markers(model: Templated, prompt: str = "") -> Markers | None:
    """Of several that the template names, those whose opening the prompt ends with."""
    named = [markers for sign, markers in _MARKERS.items() if sign in (model.chat_template or "")]
    return max(named, key=lambda markers: prompt.rstrip().endswith(markers.opening), default=None)


def template_inputs(model: Templated, settings: DecodingSettings) -> tuple[dict[str, Any], str]:
    """The chat template's variables, and text to follow it. What could not act is refused."""
    known = variables_of(model.chat_template or "") if settings.template_args else frozenset()
    for name in settings.template_args.keys() - known:
        raise InputError(
            f"template_args: this model's chat template never reads {name!r}: {suggestion(name, known)}"
        )
    if settings.thinking == "auto":
        return settings.template_args, ""
    markers = declared_markers(model)
    if (switch := thinking_switch(model)) is None:
        if markers and markers.skipping:
            # gpt-oss's template sets only an effort, but a reply that starts as an answer has no thought.
            return settings.template_args, markers.skipping if settings.thinking == "off" else ""
        raise InputError(
            f"thinking: {settings.thinking} cannot act: this model's chat template has no switch for thinking"
        )
    name, on, off = switch
    if name in settings.template_args:
        raise InputError(f"thinking sets the template's {name}, and so does template_args: leave one out")
    return settings.template_args | {name: on if settings.thinking == "on" else off}, ""


@functools.lru_cache(maxsize=1)
def thinking_switch(model: Templated) -> tuple[str, Any, Any] | None:
    """The first that changes the prompt. Many templates mention a variable that they then ignore."""
    source, probe = model.chat_template or "", [{"role": "user", "content": "Hello"}]
    for name, on, off in _SWITCHES:
        if name in variables_of(source) and (
            not isinstance(off, str) or re.search(f"['\"]{off}['\"]", source)
        ):
            with suppress(InputError):
                if model.render_chat(probe, {name: on}) != model.render_chat(probe, {name: off}):
                    return name, on, off
    return None
