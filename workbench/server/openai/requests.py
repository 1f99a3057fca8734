"""What OpenAI's two kinds of request share, and the experiment that a request stands for."""

import json
import secrets
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, StrictInt, model_validator

from experiments.errors import InputError, suggestion
from experiments.sampling.foreign import imported
from experiments.sampling.settings import SamplingSettings
from experiments.schema import Schema, setting
from experiments.spec import documents
from experiments.spec.experiment import Experiment
from experiments.spec.model_chains import fetch_for, with_model_chain
from experiments.spec.settings import Settings, with_overrides

MOST_CHOICES = 2048
ANY_SEED = -1
"""As in llama.cpp's server."""
_NAMED_BY_CHARACTERS = 60
_HARMLESS = """
    service_tier safety_identifier prompt_cache_key prompt_cache_retention prediction parallel_tool_calls
    cache_prompt id_slot timings_per_token return_progress
"""
"""Fields of OpenAI's and llama.cpp's about billing, caching and reporting, which change no output."""


class _StreamOptions(Schema):
    key_noun: ClassVar[str] = "option"

    include_usage: bool = setting(False, "End the stream with a chunk that holds the usage.")
    include_obfuscation: bool = setting(False, "Chunks are never padded.")


class _ResponseFormat(Schema):
    key_noun: ClassVar[str] = "key"

    type: Literal["text", "json_object", "json_schema"] = setting(help="What the answer must be.")
    json_schema: dict[Literal["name", "description", "schema", "strict"], JsonValue] | None = setting(
        None, "Its schema is always enforced, and never shown to the model."
    )

    @model_validator(mode="after")
    def _has_its_schema(self) -> Self:
        if (self.type == "json_schema") != isinstance((self.json_schema or {}).get("schema"), dict):
            raise ValueError("type json_schema, and no other, takes json_schema: {name, schema}")
        return self

    @property
    def schema_wanted(self) -> JsonValue:
        if self.type == "json_schema" and self.json_schema:
            return self.json_schema["schema"]
        return {"type": "object"} if self.type == "json_object" else None


class GenerationRequest(Schema):
    """OpenAI's fields, but for model, max_tokens and stop: those are settings under the same names."""

    noun: ClassVar[str]

    temperature: float | None = setting(None, "0 is greedy.", ge=0, le=100)
    top_p: float = setting(1.0, "The probability to keep.", ge=0, le=1)
    top_k: StrictInt = setting(0, "As in llama.cpp. 0 or less keeps all.")
    min_p: float = setting(0.0, "As in llama.cpp.", ge=0, le=1)
    repeat_penalty: float = setting(1.0, "As in llama.cpp: it sees the prompt too.", gt=0)
    repeat_last_n: StrictInt = setting(64, "The window of repeat_penalty. -1 is the whole context.", ge=-1)
    frequency_penalty: float = setting(0.0, "For each time a token was generated.", ge=-2, le=2)
    presence_penalty: float = setting(0.0, "Once, if a token was generated.", ge=-2, le=2)
    logit_bias: dict[Annotated[int, Field(ge=0)], Annotated[float, Field(ge=-100, le=100)]] = setting(
        {}, "What to add, by token id."
    )
    response_format: _ResponseFormat | None = setting(None, "JSON, with or without a schema.")
    seed: StrictInt = setting(ANY_SEED, "Of the first choice; the next has one more. -1 draws one.")
    n: StrictInt = setting(1, "Choices for each prompt.", ge=1, le=128)
    stream: bool = setting(False, "Answer with server-sent events.")
    stream_options: _StreamOptions | None = setting(None, "What a stream holds besides text.")
    user: str = setting("", "Stored in the experiment's notes.", max_length=1000)
    settings: dict[str, Any] = setting({}, "Every other field of the request.")

    @classmethod
    def fields(cls) -> set[str]:
        return (cls.model_fields.keys() - {"settings"}) | Settings.model_fields.keys()

    @classmethod
    def of(cls, body: bytes, addressed: Mapping[str, str]) -> Self:
        """`addressed` are fields from the address, for clients that let their user add none to the body."""
        try:
            fields = documents.shallow(json.loads(body))
            json.dumps(fields, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            raise InputError(f"the body is not valid JSON text: {error}") from None
        if not isinstance(fields, dict):
            raise InputError("the body must be a JSON object")
        known, given = cls.fields(), {name: value for name, value in fields.items() if value is not None}
        for name in addressed.keys() - given.keys():
            try:
                given[name] = documents.shallow(json.loads(addressed[name]))
            except (ValueError, RecursionError):
                given[name] = addressed[name]
        for name in _HARMLESS.split():
            given.pop(name, None)
        for name in given:
            if name not in known and not name.startswith(("samplers.", "method.")):
                raise InputError(f"unknown field {name!r:.60}: {suggestion(name, known)}")
        settings = {name: given.pop(name) for name in list(given) if name not in cls.model_fields}
        return cls.parse(given | {"settings": settings})

    @model_validator(mode="after")
    def _options_have_a_stream(self) -> Self:
        if self.stream_options and not self.stream:
            raise ValueError("stream_options: needs stream")
        return self

    def prompts(self) -> list[Any]:
        """As in an experiment file."""
        raise NotImplementedError

    def given(self) -> dict[str, Any]:
        """Its settings, with this API's defaults and without a chain."""
        raise NotImplementedError

    @property
    def candidates(self) -> int:
        """Outputs to generate for each prompt."""
        return self.n

    @property
    def alternatives(self) -> int | None:
        """How many to list beside each token. None if no log-probability is wanted."""
        raise NotImplementedError

    @property
    def notes(self) -> str:
        return f"user: {self.user}" if self.user else ""

    @property
    def sends_usage_chunk(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    def experiment(self) -> tuple[Experiment, Settings]:
        """Each output is a trial with a seed of its own. A beam search gives all n choices in one trial."""
        base = self.given() | {"samplers": self._chain()}
        settings = Settings.parse(with_overrides({}, base))
        if settings.beam_width > 1:
            self._check_beams(settings)
        first = secrets.randbelow(2**31) if self.seed == ANY_SEED else self.seed
        count = 1 if settings.beam_width > 1 else self.candidates
        seeds = [(first + step) % 2**63 for step in range(count)]
        experiment = Experiment.parse({"prompts": self.prompts(), "seeds": seeds, "base": base})
        start = " ".join(experiment.prompts[0].label.split())[:_NAMED_BY_CHARACTERS]
        return experiment.model_copy(update={"name": f"{self.noun}: {start}".strip()}), settings

    def _check_beams(self, settings: Settings) -> None:
        if self.candidates > self.n:
            raise InputError("best_of: a beam search keeps the best itself; raise beam_width instead")
        if self.n > (kept := min(settings.beam_width, settings.n_best or settings.beam_width)):
            raise InputError(f"n: the choices are the search's best beams, and it keeps {kept}")
        if self.n > 1 and self.alternatives is not None:
            raise InputError("logprobs: they are stored for the best beam only, so n must be 1")

    def _chain(self) -> list[dict[str, Any]]:
        """The format, biases and penalties, the filters of `samplers`, temperature, top-p, the selector."""
        searches = Settings.parse({"beam_width": self.given().get("beam_width", 1)}).beam_width > 1
        usual = "greedy" if searches and self.temperature is None else "sample"
        fetch_for([self.settings.get("samplers")], self.settings, lambda *_: None)
        chain = with_model_chain(self.settings).get("samplers", [{"type": usual}])
        given = SamplingSettings.parse({"samplers": chain})
        *filters, selector = given.model_dump(mode="json")["samplers"]
        before: dict[str, dict[str, Any]] = {}
        after: dict[str, dict[str, Any]] = {}
        if self.response_format and (schema := self.response_format.schema_wanted) is not None:
            before["response_format"] = {"type": "json_schema", "schema": schema}
        if self.logit_bias:
            bias = {str(token): amount for token, amount in self.logit_bias.items()}
            before["logit_bias"] = {"type": "logit_bias", "bias": bias}
        for stage in imported.penalties(self.repeat_last_n, self.repeat_penalty):
            before["repeat_penalty"] = stage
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
        if self.top_k > 0 or self.min_p:
            cuts = {"top_k": imported.top_k(self.top_k), "top_p": imported.cutoff("top_p", self.top_p, 1)}
            cuts["min_p"] = imported.cutoff("min_p", self.min_p, 0)
            # These are llama.cpp's fields, so they bring its order, in which temperature is last.
            after = {name: stage for name, own in cuts.items() for stage in own} | after
        for field, stage in (before | after).items():
            if any(own["type"] == stage["type"] for own in filters):
                raise InputError(f"{field}: samplers has a {stage['type']} stage too; give one of the two")
        return [*before.values(), *filters, *after.values(), selector]
