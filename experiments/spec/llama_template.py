"""What llama.cpp must be told so that it fills in a chat template as a trial did."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from experiments.decoding.prompting import Messages
from experiments.decoding.thoughts import declared_markers, template_inputs, thinking_switch
from experiments.engine import chat_template
from experiments.spec.settings import Settings


@dataclass(frozen=True)
class _Template:
    chat_template: str

    def render_chat(self, messages: Messages, variables: Mapping[str, Any] | None = None) -> str:
        return chat_template.render(self.chat_template, messages, "", "", variables)


def for_llama_cpp(settings: Settings, source: str | None, messages: Messages) -> tuple[Settings, list[str]]:
    """The settings with `thinking` spelled out as template_args, and sentences on what still differs.

    Under `thinking: auto` we leave the template's switch unset, and llama.cpp turns it on. `source` is the
    template, or None if the model is not on this machine.
    """
    if settings.template == "raw" or source == "":
        return settings, []
    if source is None:
        unknown = "thinking: llama.cpp turns it on, and the model is not here to tell if the trial did"
        return settings, [unknown] if settings.thinking == "auto" else []
    template, lost = _Template(source), []
    variables, ending = template_inputs(template, settings)
    rendered = template.render_chat(messages, variables)
    switches = dict.fromkeys(filter(None, (thinking_switch(template), ("enable_thinking", True, False))))
    for name, *values in (switch for switch in switches if switch[0] not in variables):
        same = [
            each for each in values if template.render_chat(messages, variables | {name: each}) == rendered
        ]
        if len(same) == 1:
            variables = variables | {name: same[0]}
        elif not same and name == "enable_thinking":
            lost.append(f"thinking: auto left {name} unset, and llama.cpp always sets it")
    if ending:
        lost.append(f"thinking: off began the reply with {ending}, which llama.cpp does not")
    if settings.stop and declared_markers(template):
        lost.append("stop: llama.cpp stops inside a thought too")
    if "strftime_now" in source:
        lost.append(f"the template's date was {chat_template.TEMPLATE_DATE:%Y-%m-%d}, and will be today's")
    tags = re.findall(r"<[^<>\s]{1,40}>|\[/?[A-Z_]+\]", str([messages, variables]))
    if typed := [tag for tag in tags if (tag in source and "think" not in tag) or tag.startswith("<|")]:
        lost.append(f"{typed[0]} was text in the prompt, and llama.cpp may read it as a control token")
    return settings.model_copy(update={"thinking": "auto", "template_args": variables}), lost
