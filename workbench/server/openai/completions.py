"""POST /v1/completions: its request and its answer."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from pydantic import StrictInt, field_validator, model_validator

from experiments.decoding.token_scores import Wanted, offsets
from experiments.schema import setting
from workbench.server.access.admitting_queue import AdmittingQueue
from workbench.server.openai.call import Call, Output, likeliest, usage
from workbench.server.openai.requests import MOST_CHOICES, GenerationRequest

DEFAULT_MAX_TOKENS = 16


class CompletionRequest(GenerationRequest):
    noun: ClassVar[str] = "Completion"

    prompt: tuple[Any, ...] = setting(help="A text or token ids, or several of either.", min_length=1)
    best_of: StrictInt | None = setting(None, "Outputs to pick the n likeliest from.", ge=1, le=128)
    logprobs: StrictInt | None = setting(None, "Alternatives to list for each token.", ge=0, le=5)
    echo: bool = setting(False, "Start each choice with its prompt.")
    suffix: str = setting("", "Text that follows the completion.")

    @field_validator("prompt", mode="before")
    @classmethod
    def _several(cls, value: Any) -> Any:
        is_one = isinstance(value, str) or (isinstance(value, list) and value and type(value[0]) is int)
        prompts = [value] if is_one else value
        if not isinstance(prompts, list) or not all(isinstance(each, str | list) for each in prompts):
            raise ValueError("should be a text, a list of token ids, or a list of either")
        return prompts

    @model_validator(mode="after")
    def _can_be_honoured(self) -> Self:
        if self.suffix:
            raise ValueError("suffix: filling in the middle is not supported")
        if self.scores_prompt and (self.given()["template"] != "raw" or self.settings.get("heal")):
            raise ValueError("echo: with logprobs it needs the prompt as it is, so no chat template or heal")
        if self.candidates < self.n:
            raise ValueError(f"best_of: should be at least n ({self.n}), got {self.best_of}")
        if self.candidates > self.n and self.stream:
            raise ValueError("best_of: the best is known only at the end, so it cannot be streamed")
        if len(self.prompt) * self.candidates > MOST_CHOICES:
            raise ValueError(f"prompt: one request generates at most {MOST_CHOICES:,} outputs")
        return self

    def prompts(self) -> list[Any]:
        return [each if isinstance(each, str) else {"tokens": each} for each in self.prompt]

    def given(self) -> dict[str, Any]:
        template = "chat" if "system" in self.settings else "raw"
        given = {"template": template, "max_tokens": DEFAULT_MAX_TOKENS} | self.settings
        # A trial has at least one token, which the answer then leaves out.
        return given | {"max_tokens": 1} if self.only_echoes else given

    @property
    def candidates(self) -> int:
        return self.best_of or self.n

    @property
    def alternatives(self) -> int | None:
        return self.logprobs

    @property
    def scores_prompt(self) -> bool:
        return self.echo and self.logprobs is not None

    @property
    def only_echoes(self) -> bool:
        return self.echo and self.settings.get("max_tokens") == 0


class Completion:
    """Making it queues the job."""

    def __init__(self, queue: AdmittingQueue, body: bytes, addressed: Mapping[str, str]) -> None:
        self.request = request = CompletionRequest.of(body, addressed)
        # Only the worker can spell out token ids, and it does so last.
        spells = request.echo and not all(isinstance(each, str) for each in request.prompt)
        wanted = Wanted(request.logprobs or 0, request.scores_prompt)
        streams = request.stream and not spells and not request.only_echoes
        self.call = Call(queue, request, wanted if spells or request.logprobs is not None else None, streams)

    def messages(self) -> Iterator[dict[str, Any]]:
        """The chunks of a stream, or else the one whole answer."""
        request, call = self.request, self.call
        head = {"id": f"cmpl-{call.uuid}", "object": "text_completion"} | call.head
        sent: defaultdict[int, int] = defaultdict(int)
        for index, text in call.growing():
            whole = request.prompt[index // request.n] + text if request.echo else text
            if text and (fresh := whole[sent[index] :]):
                sent[index] += len(fresh)
                part = {"index": index, "text": fresh, "logprobs": None, "finish_reason": None}
                yield head | {"choices": [part]}
        outputs = call.outputs()
        if request.only_echoes:
            outputs = [
                [replace(each, text="", tokens=0, finish_reason="length") for each in own] for own in outputs
            ]
        choices = [
            self._choice(prompt * request.n + rank, output)
            for prompt, own in enumerate(outputs)
            for rank, output in enumerate(likeliest(own, request.n))
        ]
        if not request.stream:
            yield head | {"choices": choices, "usage": usage(outputs)}
            return
        for choice in choices:
            yield head | {"choices": [choice | {"text": choice["text"][sent[choice["index"]] :]}]}
        if request.sends_usage_chunk:
            yield head | {"choices": [], "usage": usage(outputs)}

    def _choice(self, index: int, output: Output) -> dict[str, Any]:
        prompt = self.request.prompt[output.trial.key.prompt_index]
        if not isinstance(prompt, str):
            prompt = output.scores.prompt_text if output.scores else ""
        return {
            "index": index,
            "text": prompt + output.text if self.request.echo else output.text,
            "logprobs": None if self.request.logprobs is None else self._logprobs(output, len(prompt)),
            "finish_reason": output.finish_reason,
            "trial": output.trial.id,
        }

    def _logprobs(self, output: Output, prompt_length: int) -> dict[str, Any]:
        assert output.scores is not None
        tokens = output.scores.output[: output.tokens]
        starts = [prompt_length + offset for offset in offsets(tokens)[:-1]]
        if self.request.echo:
            # Counted from the end: a tokenizer may put BOS, or a space, before the text.
            *before, end = offsets(output.scores.prompt)
            starts = [max(0, prompt_length - end + offset) for offset in before] + starts
            tokens = output.scores.prompt + tokens
        return {
            "tokens": [token.text for token in tokens],
            "token_logprobs": [token.logprob for token in tokens],
            "top_logprobs": [
                None
                if token.logprob is None
                else {each.text: each.logprob for each in (*token.rivals, token)}
                for token in tokens
            ],
            "text_offset": starts,
        }
