"""POST /v1/chat/completions: its request and its answer."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import JsonValue, StrictBool, StrictInt, field_validator, model_validator

from experiments.decoding.partial_text import SplitText
from experiments.decoding.token_scores import ScoredToken, Wanted, offsets
from experiments.errors import InputError
from experiments.schema import setting
from experiments.spec.prompts.prompt import Message
from workbench.server.access.admitting_queue import AdmittingQueue
from workbench.server.openai.call import Call, Output, usage
from workbench.server.openai.requests import GenerationRequest

DEFAULT_MAX_TOKENS = 4096
"""OpenAI's is the whole context, whose cache can be larger than the model."""

_ABOUT_EARLIER_ANSWERS = (
    "reasoning_content",
    "reasoning",
    "parsed",
    "refusal",
    "annotations",
    "cache_control",
)
"""What clients send back with a reply that they got. Earlier thoughts are no part of a new prompt."""


class ChatRequest(GenerationRequest):
    noun: ClassVar[str] = "Chat"

    messages: tuple[Message, ...] = setting(help="The conversation so far.", min_length=1)
    max_completion_tokens: StrictInt | None = setting(None, "Another name for max_tokens.", ge=1)
    logprobs: StrictBool = setting(False, "List each token's log-probability.")
    top_logprobs: StrictInt | None = setting(None, "Alternatives to list for each token.", ge=0, le=20)
    reasoning_effort: str | None = setting(None, "For the chat template. none switches thinking off.")
    chat_template_kwargs: dict[str, JsonValue] = setting({}, "Another name for template_args.")
    metadata: dict[str, str] = setting({}, "Stored in the experiment's notes.", max_length=16)
    store: bool = setting(True, "Every call is stored.")
    tools: tuple[Any, ...] = setting((), "Not supported.")
    modalities: tuple[Literal["text"], ...] = setting(("text",), "Only text is generated.")
    verbosity: Literal["medium"] = setting("medium", "The model is told nothing of it.")
    tool_choice: Literal["none", "auto"] = setting("none", "Without tools, both mean the same.")

    @field_validator("messages", mode="before")
    @classmethod
    def _as_ours(cls, value: Any) -> Any:
        return [_message(each) for each in value] if isinstance(value, list) else value

    @model_validator(mode="after")
    def _can_be_honoured(self) -> Self:
        if self.tools:
            raise ValueError("tools: calling tools is not supported; response_format gives JSON")
        if self.top_logprobs and not self.logprobs:
            raise ValueError("top_logprobs: needs logprobs")
        if self.max_completion_tokens not in (
            None,
            self.settings.get("max_tokens", self.max_completion_tokens),
        ):
            raise ValueError("max_completion_tokens: max_tokens says otherwise; give one of the two")
        if self.chat_template_kwargs and "template_args" in self.settings:
            raise ValueError("chat_template_kwargs: it is template_args; give one of the two")
        if "system" in self.settings and self.messages[0].role == "system":
            raise ValueError("system: messages has a system message too; give one of the two")
        if not any(message.content.strip() for message in self.messages):
            raise ValueError("messages: all of them are empty")
        return self

    def prompts(self) -> list[Any]:
        last = self.messages[-1]
        return [{"messages": self.messages, "any_last_role": last.role != "user" or not last.content.strip()}]

    def given(self) -> dict[str, Any]:
        given = {"template": "chat", "max_tokens": self.max_completion_tokens or DEFAULT_MAX_TOKENS}
        given |= {"template_args": self.chat_template_kwargs} if self.chat_template_kwargs else {}
        given |= self.settings
        if self.reasoning_effort == "none":
            if given.setdefault("thinking", "off") not in ("off", False):
                raise InputError("reasoning_effort: none contradicts thinking; give one of the two")
        elif self.reasoning_effort and isinstance(arguments := given.get("template_args", {}), dict):
            given["template_args"] = arguments | {"reasoning_effort": self.reasoning_effort}
        return given

    @property
    def alternatives(self) -> int | None:
        return (self.top_logprobs or 0) if self.logprobs else None

    @property
    def notes(self) -> str:
        lines = [super().notes, *(f"{key}: {value}" for key, value in self.metadata.items())]
        return "\n".join(filter(None, lines))


def _message(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    if given.get("role") in ("tool", "function") or given.get("tool_calls"):
        raise ValueError("calling tools is not supported")
    message = {key: value for key, value in given.items() if value and key not in _ABOUT_EARLIER_ANSWERS}
    if message.get("role") == "developer":
        message["role"] = "system"
    if isinstance(parts := message.get("content"), list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("only text can be sent, and no image, sound or file")
        message["content"] = "\n".join(map(str, texts))
    return {"content": ""} | message


class Chat:
    """Making it queues the job."""

    def __init__(self, queue: AdmittingQueue, body: bytes, addressed: Mapping[str, str]) -> None:
        self.request = request = ChatRequest.of(body, addressed)
        wanted = None if request.alternatives is None else Wanted(request.alternatives)
        self.call = Call(queue, request, wanted, request.stream)
        self._sent: dict[int, tuple[str, str]] = {}

    def messages(self) -> Iterator[dict[str, Any]]:
        """The chunks of a stream, or else the one whole answer."""
        kind = "chat.completion.chunk" if self.request.stream else "chat.completion"
        head = {"id": f"chatcmpl-{self.call.uuid}", "object": kind} | self.call.head
        for index, text in self.call.growing():
            if isinstance(text, SplitText):
                yield from self._deltas(head, index, text.reasoning, text.answer)
        (outputs,) = self.call.outputs()
        choices = [
            {
                "index": index,
                "logprobs": _logprobs(output),
                "finish_reason": output.finish_reason,
                "trial": output.trial.id,
            }
            for index, output in enumerate(outputs)
        ]
        if not self.request.stream:
            for choice, output in zip(choices, outputs, strict=True):
                thought = {} if output.reasoning is None else {"reasoning_content": output.reasoning}
                choice["message"] = {"role": "assistant", "content": output.answer, "refusal": None} | thought
            yield head | {"choices": choices, "usage": _usage(outputs)}
            return
        for index, output in enumerate(outputs):
            yield from self._deltas(head, index, output.reasoning or "", output.answer)
            yield head | {"choices": [choices[index] | {"delta": {}}]}
        if self.request.sends_usage_chunk:
            yield head | {"choices": [], "usage": _usage(outputs)}

    def _deltas(self, head: dict[str, Any], index: int, *parts: str) -> Iterator[dict[str, Any]]:
        """What is new of a choice's reasoning and content, each in a chunk of its own."""
        deltas = [] if index in self._sent else [{"role": "assistant", "content": ""}]
        before, (reasoning, content) = self._sent.get(index, ("", "")), parts
        self._sent[index] = reasoning, content
        for name, part, sent in zip(("reasoning_content", "content"), parts, before, strict=True):
            # A lone closing tag has shown that what was sent was a thought. The answer follows it whole.
            if fresh := part.removeprefix(sent) if part.startswith(sent) else f"\n\n{part}":
                deltas.append({name: fresh})
        for delta in deltas:
            yield head | {
                "choices": [{"index": index, "delta": delta, "logprobs": None, "finish_reason": None}]
            }


def _logprobs(output: Output) -> dict[str, Any] | None:
    """The tokens of the content, and apart from them those of the thought. An end token is neither."""
    if output.scores is None:
        return None
    tokens, end = output.scores.output, len(output.text)
    starts, answer_at = offsets(tokens), end - len(output.answer)
    found: dict[str, Any] = {"content": [], "refusal": None}
    for token, start, after in zip(tokens, starts, starts[1:], strict=False):
        if start < end:
            listed = _entry(token) | {"top_logprobs": list(map(_entry, token.rivals))}
            is_content = start >= answer_at or after > answer_at
            found.setdefault("content" if is_content else "reasoning_content", []).append(listed)
    return found


def _entry(token: ScoredToken) -> dict[str, Any]:
    return {"token": token.text, "logprob": token.logprob, "bytes": list(token.piece)}


def _usage(outputs: list[Output]) -> dict[str, Any]:
    measures = {output.trial.id: output.trial.outcome.measures or {} for output in outputs}
    thought = sum(int(each.get("reasoning_tokens") or 0) for each in measures.values())
    return usage([outputs]) | {"completion_tokens_details": {"reasoning_tokens": thought}}
