"""From messages to prompt tokens, and how much room a sequence gets."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from experiments.decoding.settings import DecodingSettings
from experiments.decoding.thoughts import template_inputs
from experiments.errors import InputError

if TYPE_CHECKING:
    from experiments.engine.model import Model

Messages = Sequence[Mapping[str, str]]

TOKEN_IDS = "token ids"
"""The role of a lone message that is a prompt's ids, with spaces between them."""


def uses_chat(model: "Model", settings: DecodingSettings) -> bool:
    return settings.template == "chat" or (settings.template == "auto" and model.chat_template is not None)


def as_text(messages: Messages) -> Messages:
    """These messages make no control tokens even in a raw prompt."""
    return [{**message, "as_text": "yes"} for message in messages]


def replies_as_text(messages: Messages) -> list[Mapping[str, str]]:
    """For a scripted conversation, whose replies the model wrote. Its examples are the user's."""
    return [
        as_text([each])[0] if each["role"] == "assistant" and "then" not in each else each
        for each in messages
    ]


def raw_text(messages: Messages, typed: Callable[[str], str] = str) -> str:
    """Without a chat template, each message is followed by its `then`, or else by a line break."""
    texts = [typed(each["content"]) if "as_text" in each else each["content"] for each in messages]
    earlier = (text + message.get("then", "\n") for text, message in zip(texts, messages[:-1], strict=False))
    return "".join(earlier) + texts[-1]


def for_chat(settings: DecodingSettings, messages: Messages) -> Messages:
    """The messages as the chat template gets them."""
    own = [{key: each[key] for key in each if key not in ("then", "as_text")} for each in messages]
    if settings.system is not None and own[0]["role"] != "system":
        return [{"role": "system", "content": settings.system}, *own]
    return own


def prompt_text(model: "Model", settings: DecodingSettings, messages: Messages) -> str:
    """What `prompt_tokens` tokenises."""
    if not uses_chat(model, settings):
        return raw_text(messages)
    variables, ending = template_inputs(model, settings)
    return model.render_chat(for_chat(settings, messages), variables) + ending


def prompt_tokens(model: "Model", settings: DecodingSettings, messages: Messages) -> list[int]:
    if messages[-1]["role"] == TOKEN_IDS:
        if uses_chat(model, settings) or settings.chat_only:
            raise InputError("a prompt of token ids cannot go through a chat template: set template: raw")
        tokens = list(map(int, messages[-1]["content"].split()))
        model.piece(max(tokens))  # It refuses one that the vocabulary lacks.
    elif uses_chat(model, settings):
        messages = for_chat(settings, messages)
        if settings.heal:
            raise InputError("heal acts on the end of a raw prompt: set template: raw, or heal: false")
        variables, ending = template_inputs(model, settings)
        tokens = model.tokenize_chat(messages, variables) + model.tokenize(ending, add_special=False)
    elif settings.chat_only:
        raise InputError(f"{settings.chat_only[0]} needs a chat template, and this model has none")
    elif any("as_text" in message for message in messages):
        tokens = model.control_text.tokenize(lambda typed: raw_text(messages, typed), add_special=True)
    else:
        tokens = model.tokenize(raw_text(messages))
    if not tokens:
        raise InputError("the prompt is empty once it is tokenised")
    return tokens


def fit(
    model: "Model", settings: DecodingSettings, messages: Messages, limit: int, may_forget: bool
) -> tuple[list[int], int]:
    """The prompt's tokens, and how many exchanges were dropped to make it fit in `limit` tokens.

    A scripted conversation forgets its oldest exchanges, whole, until a full reply has room. Its system
    message, its few-shot examples and its newest turn always stay. Any other prompt is never cut.
    """
    limit -= settings.depth
    kept = [message for message in messages[:1] if message["role"] == "system"]
    kept += [message for message in messages if "then" in message]
    rest = messages[len(kept) :]
    if may_forget:
        rest = replies_as_text(rest)
    tokens = prompt_tokens(model, settings, [*kept, *rest])
    dropped = 0
    while may_forget and len(tokens) + settings.max_tokens > limit and len(rest) > 2 * dropped + 2:
        dropped += 1
        tokens = prompt_tokens(model, settings, [*kept, *rest[2 * dropped :]])
    if len(tokens) >= limit:
        after = f" after a depth of {settings.depth:,}" if settings.depth else ""
        raise InputError(
            f"the prompt has {len(tokens):,} tokens and the context holds {max(limit, 0):,}{after}: "
            "shorten the prompt or raise context"
        )
    return tokens, dropped
