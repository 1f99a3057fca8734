"""A request in the form of OpenAI's completions API, and the experiment that it stands for."""

import json
import secrets
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from experiments.errors import InputError, suggestion
from experiments.sampling.settings import SamplingSettings
from experiments.schema import Schema, setting
from experiments.spec import documents
from experiments.spec.experiment import Experiment
from experiments.spec.settings import Settings, with_overrides

DEFAULT_MAX_TOKENS = 16
MOST_CHOICES = 2048
_NAMED_BY_CHARACTERS = 60


class _StreamOptions(Schema):
    key_noun: ClassVar[str] = "option"

    include_usage: bool = setting(False, "End the stream with a chunk that holds the usage.")
    include_obfuscation: Literal[False] = setting(False, "Chunks are never padded.")


class CompletionRequest(Schema):
    """OpenAI's fields, but for model, max_tokens and stop: those are settings under the same names."""

    prompt: tuple[str, ...] = setting(help="One text or several.", min_length=1)
    temperature: float | None = setting(None, "0 is greedy.", ge=0, le=100)
    top_p: float = setting(1.0, "The probability to keep.", ge=0, le=1)
    frequency_penalty: float = setting(0.0, "For each time a token was generated.", ge=-2, le=2)
    presence_penalty: float = setting(0.0, "Once, if a token was generated.", ge=-2, le=2)
    logit_bias: dict[Annotated[int, Field(ge=0)], Annotated[float, Field(ge=-100, le=100)]] = setting(
        {}, "What to add, by token id."
    )
    seed: StrictInt | None = setting(None, "Of the first choice; the next has one more.")
    n: StrictInt = setting(1, "Choices for each prompt.", ge=1, le=128)
    best_of: StrictInt | None = setting(None, "Outputs to pick the n likeliest from.", ge=1, le=128)
    logprobs: StrictInt | None = setting(None, "Alternatives to list for each token.", ge=0, le=5)
    echo: bool = setting(False, "Start each choice with its prompt.")
    suffix: str = setting("", "Text that follows the completion.")
    stream: bool = setting(False, "Answer with server-sent events.")
    stream_options: _StreamOptions | None = setting(None, "What a stream holds besides text.")
    user: str = setting("", "Stored in the experiment's notes.", max_length=1000)
    settings: dict[str, Any] = setting({}, "Every other field of the request.")

    @classmethod
    def of(cls, body: bytes) -> Self:
        try:
            fields = documents.shallow(json.loads(body))
            json.dumps(fields, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            raise InputError(f"the body is not valid JSON text: {error}") from None
        if not isinstance(fields, dict):
            raise InputError("the body must be a JSON object")
        own = cls.model_fields.keys() - {"settings"}
        for name in fields:
            if name not in FIELDS and not name.startswith("samplers."):
                raise InputError(f"unknown field {name!r:.60}: {suggestion(name, FIELDS)}")
        given = {name: value for name, value in fields.items() if value is not None}
        settings = {name: given.pop(name) for name in list(given) if name not in own}
        return cls.parse(given | {"settings": settings})

    @field_validator("prompt", mode="before")
    @classmethod
    def _texts(cls, value: Any) -> Any:
        if isinstance(value, list) and any(isinstance(item, int | list) for item in value):
            raise ValueError("token ids are not supported; send text")
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _can_be_honoured(self) -> Self:
        if self.suffix:
            raise ValueError("suffix: filling in the middle is not supported")
        if self.echo and self.logprobs is not None:
            raise ValueError("echo: the prompt's own logprobs are not computed, so leave out one of the two")
        if self.stream_options and not self.stream:
            raise ValueError("stream_options: needs stream")
        if self.candidates < self.n:
            raise ValueError(f"best_of: should be at least n ({self.n}), got {self.best_of}")
        if self.candidates > self.n and self.stream:
            raise ValueError("best_of: the best is known only at the end, so it cannot be streamed")
        if len(self.prompt) * self.candidates > MOST_CHOICES:
            raise ValueError(f"prompt: one request generates at most {MOST_CHOICES:,} outputs")
        return self

    @property
    def candidates(self) -> int:
        return self.best_of or self.n

    def experiment(self) -> tuple[Experiment, Settings]:
        """Each output is a trial with a seed of its own. A beam search gives all n choices in one trial."""
        template = "chat" if "system" in self.settings else "raw"
        base = {"template": template, "max_tokens": DEFAULT_MAX_TOKENS} | self.settings
        base["samplers"] = self._chain()
        settings = Settings.parse(with_overrides({}, base))
        if settings.strategy.is_search:
            self._check_beams(settings)
        first = secrets.randbelow(2**31) if self.seed is None else self.seed
        count = 1 if settings.strategy.is_search else self.candidates
        described = {
            "name": f"Completion: {' '.join(self.prompt[0].split())[:_NAMED_BY_CHARACTERS]}",
            "prompts": self.prompt,
            "seeds": [(first + step) % 2**63 for step in range(count)],
            "base": base,
        }
        return Experiment.parse(described), settings

    def _check_beams(self, settings: Settings) -> None:
        if self.candidates > self.n:
            raise InputError("best_of: a beam search keeps the best itself; raise beam_width instead")
        if self.n > (kept := settings.strategy.outputs):
            raise InputError(f"n: the choices are the search's best beams, and it keeps {kept}")
        if self.n > 1 and self.logprobs is not None:
            raise InputError("logprobs: they are stored for the best beam only, so n must be 1")

    def _chain(self) -> list[dict[str, Any]]:
        """Biases and penalties, the filters of `samplers`, temperature and top-p, and the selector."""
        searches = Settings.parse(
            with_overrides({}, self.settings | {"samplers": "greedy"})
        ).strategy.is_search
        usual = "greedy" if searches and self.temperature is None else "sample"
        given = SamplingSettings.parse({"samplers": self.settings.get("samplers", [{"type": usual}])})
        *filters, selector = given.model_dump(mode="json")["samplers"]
        before: dict[str, dict[str, Any]] = {}
        after: dict[str, dict[str, Any]] = {}
        if self.logit_bias:
            bias = {str(token): amount for token, amount in self.logit_bias.items()}
            before["logit_bias"] = {"type": "logit_bias", "bias": bias}
        if self.frequency_penalty or self.presence_penalty:
            amounts = {"frequency": self.frequency_penalty, "presence": self.presence_penalty}
            field = "frequency_penalty" if self.frequency_penalty else "presence_penalty"
            before[field] = {
                "type": "penalties",
                "repeat": 1,
                "last_n": -1,
                "include_prompt": False,
            } | amounts
        if self.temperature == 0 and selector["type"] in ("sample", "greedy"):
            selector = {"type": "greedy"}
        elif self.temperature not in (None, 1):
            if selector["type"] == "greedy":
                raise InputError("temperature: it would do nothing, since samplers ends in greedy")
            after["temperature"] = {"type": "temperature", "t": self.temperature}
        if self.top_p < 1:
            after["top_p"] = {"type": "top_p", "p": self.top_p}
        for field, stage in (before | after).items():
            if any(own["type"] == stage["type"] for own in filters):
                raise InputError(f"{field}: samplers has a {stage['type']} stage too; give one of the two")
        return [*before.values(), *filters, *after.values(), selector]


FIELDS = (CompletionRequest.model_fields.keys() - {"settings"}) | Settings.model_fields.keys()
