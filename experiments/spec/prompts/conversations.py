"""Conversations as data sets hold them: OpenAI's role and content, or ShareGPT's from and value."""

from typing import Any

from experiments.errors import InputError
from experiments.spec.prompts.records import name_of

_ROLES = {
    "system": "system",
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "bot", "model"), "assistant"),
}


def is_conversation(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and (
        first.keys() >= {"role", "content"} or first.keys() >= {"from", "value"}
    )


def ends_in_reply(value: Any) -> bool:
    last = value[-1] if is_conversation(value) and isinstance(value[-1], dict) else {}
    return _ROLES.get(name_of(str(last.get("role") or last.get("from")))) == "assistant"


def as_messages(value: Any, where: str) -> Any:
    """Up to the user's last message, which the model answers in place of the recorded reply."""
    if not isinstance(value, list):
        return value
    messages = [_message(item, f"{where}: message {number}") for number, item in enumerate(value, 1)]
    while messages and messages[-1]["role"] != "user":
        messages.pop()
    if not messages:
        raise InputError(f"{where}: the user says nothing in this conversation")
    return messages


def as_turns(value: Any, where: str) -> tuple[Any, bool]:
    """What the user says, and whether a system message had to be left out."""
    if not (isinstance(value, list) and any(isinstance(item, dict) for item in value)):
        return value, False
    messages = as_messages(value, where)
    turns = [message["content"] for message in messages if message["role"] == "user"]
    return turns, any(message["role"] == "system" and message["content"] for message in messages)


def _message(item: Any, where: str) -> dict[str, Any]:
    named = {name_of(key): value for key, value in item.items()} if isinstance(item, dict) else {}
    for speaker, said in (("role", "content"), ("from", "value"), ("role", "text")):
        if speaker in named and said in named:
            role = name_of(str(named[speaker]))
            if role not in _ROLES:
                raise InputError(f"{where}: {role[:40]!r} is none of the speakers {', '.join(_ROLES)}")
            return {"role": _ROLES[role], "content": named[said]}
    raise InputError(f"{where} needs role and content, or from and value; got {item!r:.60}")
