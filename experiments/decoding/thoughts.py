"""How a reasoning model marks its thoughts, and how its chat template switches them on and off."""

import functools
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from experiments.decoding.records import Thought
from experiments.decoding.settings import DecodingSettings
from experiments.engine.chat_template import variables_of
from experiments.errors import InputError, suggestion

if TYPE_CHECKING:
    from experiments.engine.model import Model

_FINAL_CHANNEL = "<|channel|>final<|message|>"


class Markers(NamedTuple):
    opening: str
    closing: str
    pattern: str = ""
    """Every spelling of the closing, where there are several."""
    skipping: str = ""
    """What begins an answer that has no thought before it, where that is marked too."""

    @property
    def closed(self) -> re.Pattern[str]:
        return re.compile(self.pattern or re.escape(self.closing))

    def split(self, text: str, opened: bool) -> Thought | None:
        """None for a text without thoughts. `opened`: the prompt ended inside one."""
        start = text.lstrip()
        closing = self.closed.search(start)
        if not (opened or start.startswith(self.opening) or (self.skipping and closing)):
            return None
        reasoning = start[: closing.start() if closing else None].removeprefix(self.opening).strip()
        return Thought(reasoning, start[closing.end() :].lstrip() if closing else None)


THINK_TAGS = Markers("<think>", "</think>")
_MARKERS = {  # by what gives them away in a template
    "<|channel|>analysis": Markers(
        "<|channel|>analysis<|message|>",
        f"<|end|><|start|>assistant{_FINAL_CHANNEL}",
        r"(<\|end\|>\s*<\|start\|>assistant)?<\|channel\|>final.{0,40}?<\|message\|>",
        _FINAL_CHANNEL,
    ),
    "<|channel>thought": Markers("<|channel>thought", "<channel|>"),
    **{
        closing: Markers(opening, closing)
        for opening, closing in (
            ("<seed:think>", "</seed:think>"),
            ("<mm:think>", "</mm:think>"),
            ("<|START_THINKING|>", "<|END_THINKING|>"),
            ("<|inner_prefix|>", "<|inner_suffix|>"),
            ("<ifm|think>", "</ifm|think>"),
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


def declared_markers(model: "Model") -> Markers | None:
    return next((markers for sign, markers in _MARKERS.items() if sign in (model.chat_template or "")), None)


def template_inputs(model: "Model", settings: DecodingSettings) -> tuple[dict[str, Any], str]:
    """The chat template's variables, and text to follow it. What could not act is refused."""
    known = variables_of(model.chat_template or "") if settings.template_args else frozenset()
    for name in settings.template_args.keys() - known:
        raise InputError(
            f"template_args: this model's chat template never reads {name!r}: {suggestion(name, known)}"
        )
    if settings.thinking == "auto":
        return settings.template_args, ""
    markers = declared_markers(model)
    if markers and markers.skipping:
        # gpt-oss's template sets only an effort, but a reply that starts in the final channel has no thought.
        return settings.template_args, markers.skipping if settings.thinking == "off" else ""
    if (switch := _switch(model)) is None:
        raise InputError(
            f"thinking: {settings.thinking} cannot act: this model's chat template has no switch for thinking"
        )
    name, on, off = switch
    if name in settings.template_args:
        raise InputError(f"thinking sets the template's {name}, and so does template_args: leave one out")
    return settings.template_args | {name: on if settings.thinking == "on" else off}, ""


@functools.lru_cache(maxsize=1)
def _switch(model: "Model") -> tuple[str, Any, Any] | None:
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
