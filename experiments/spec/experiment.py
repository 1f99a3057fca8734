"""An experiment, as its file describes it."""

import math
import re
import secrets
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    SerializerFunctionWrapHandler,
    StringConstraints,
    field_validator,
    model_serializer,
    model_validator,
)

from experiments import limits
from experiments.sampling.foreign import hints
from experiments.schema import Schema, setting
from experiments.spec import likelihood
from experiments.spec.embedder import EmbedderSettings, as_mapping
from experiments.spec.judge import JudgeSettings
from experiments.spec.prompts.prompt import Prompt, shots_gathered, shots_shared_out
from experiments.spec.prompts.source import MappingKey
from experiments.spec.settings import Settings
from experiments.spec.tuning import Tune


def _whole(value: Any) -> Any:
    """Other programs write 1 as 1.0 or "1". A float from 2**53 up has lost digits, and true is no number."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return int(value) if isinstance(value, str) and re.fullmatch(r"[0-9]{1,19}", value.strip()) else value


def _finite(value: Any, path: str = "") -> Any:
    """Pydantic's own refusal would name every member of the JSON union on the way."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{path.lstrip('.')}: should be a finite number, got {value}".lstrip(": "))
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _finite(item, f"{path}.{key}")
    return value


Seed = Annotated[int, Field(ge=0, lt=2**63, strict=True), BeforeValidator(_whole)]
Value = Annotated[JsonValue, BeforeValidator(lambda value: _finite(value))]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Overrides = dict[str, Value]


class Arrivals(Schema):
    rate: float = setting(help="Mean requests a second.", ge=0.001, le=1e6)
    seed: Seed = setting(0, "Seeds the arrival times, which every configuration shares.")


class Experiment(Schema):
    key_noun: ClassVar[str] = "key"

    name: Name = setting("Untitled", "Shown in History and on charts.")
    prompts: tuple[Prompt, ...] = setting(
        help="A list of prompts, {file: PATH}, {task: NAME} or {set: NAME}.", min_length=1
    )
    mapping: dict[MappingKey, Value] = setting(
        {},
        "How the prompts' file was read. It is filled in for you, and the page reads an added file by it.",
        exclude_if=lambda mapping: not mapping,
    )
    seeds: tuple[Seed, ...] = setting(
        help="Each prompt runs once for each. Default: one drawn seed.",
        default_factory=lambda: (secrets.randbelow(2**31),),
        min_length=1,
    )
    repeats: int = setting(1, "Timing repeats of each prompt and seed; rounds, for several workers.", ge=1)
    base: Overrides = setting({}, "Settings that every configuration starts from.")
    configs: dict[Name, Overrides] = setting({}, "Named overrides of the base. The first is the baseline.")
    sweep: dict[str, Annotated[list[Value], Field(min_length=1)]] = setting(
        {}, "Values for settings or for samplers.STAGE.PARAMETER, crossed with the configurations."
    )
    tune: Tune | None = setting(
        None, "Search for each configuration's best settings, and compare those on held-out prompts."
    )
    mode: Literal["latency", "throughput", "likelihood"] = setting(
        "latency",
        "latency times one trial at a time; throughput batches trials, for quality only; "
        "likelihood scores each prompt's own text.",
    )
    batch: int = setting(32, "In throughput mode, the sequences that are decoded together.", ge=1, le=128)
    share: bool = setting(
        True, "In throughput mode, evaluate equal prefixes once, across configurations, prompts and seeds."
    )
    latency_sample: int = setting(
        0,
        "In throughput and likelihood mode, how many pairs of prompt and seed also run one at a time, timed.",
        ge=0,
    )
    arrivals: Arrivals | None = setting(
        None, "Poisson arrivals, as a rate or {rate, seed}. Empty: requests come back to back."
    )
    judge: JudgeSettings | None = setting(
        None, "A second model that scores each output: a name, or {model, quant, revision, criteria, prefer}."
    )
    embedder: EmbedderSettings | None = setting(
        None,
        "A sentence-embedding model that scores each output's meaning: true, a name, or {model, revision}.",
    )
    drift: bool = setting(
        True, "Compare each external RoPE backend's logits with native ones, off the clock."
    )
    primary: tuple[Name, ...] = setting(
        (), "The metrics that the study is about. Empty: a few are chosen from its design.", max_length=8
    )
    run_code: bool = setting(False, "Allow the tests check, which runs each output's code in a sandbox.")
    margin: float | None = setting(
        None, "Differences within this share of the baseline count as none.", gt=0, lt=1
    )
    order_seed: Seed = setting(0, "Seeds the order of trials, and what `sample` and `tune` draw.")
    stall_timeout_s: float = setting(600, "A trial that makes no progress for this long is failed.", gt=0)

    @property
    def rating_columns(self) -> list[str]:
        """Those that its judge's questions fill."""
        return list(self.judge.questions) if self.judge else []

    @classmethod
    def instead_of(cls, key: Any, data: Mapping[Any, Any]) -> str:
        if line := hints.line_for(key, data):
            return f"write base: {{{line}}}"
        return (
            "it is a setting: put it under base"
            if key in Settings.model_fields
            else super().instead_of(key, data)
        )

    @classmethod
    def stored(cls, definition: Mapping[str, Any], where: str = "") -> Self:
        """As the database or a bundle has it. The first release stored no `share`, and shared nothing."""
        unshared = {"share": False} if definition.get("mode") == "throughput" else {}
        return cls.parse(unshared | dict(definition), where)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, data: Any) -> Any:
        if data is None:
            raise ValueError("it is empty: an experiment needs at least prompts")
        if not isinstance(data, Mapping):
            raise ValueError(f"an experiment is a mapping with at least prompts, got {repr(data)[:60]}")
        # In YAML a key with nothing after it is null, which means the same as leaving it out.
        return shots_shared_out(
            {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}
        )

    @model_serializer(mode="wrap")
    def _examples_once(self, dump: SerializerFunctionWrapHandler) -> Any:
        return shots_gathered(dump(self))

    @field_validator("name", mode="before")
    @classmethod
    def _numeric_name(cls, value: Any) -> Any:
        return str(value) if type(value) in (int, float) else value

    @field_validator("prompts", "seeds", "primary", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            # Before each of them is validated.
            limits.TRIALS.check(len(value), "the experiment")
        return [value] if isinstance(value, str | int | float) else value

    @field_validator("configs", mode="before")
    @classmethod
    def _empty_overrides(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        if len({str(name).strip() for name in value}) < len(value):
            raise ValueError("two configurations have the same name")
        return {str(name): {} if overrides is None else overrides for name, overrides in value.items()}

    @field_validator("arrivals", mode="before")
    @classmethod
    def _bare_rate(cls, value: Any) -> Any:
        return {"rate": value} if isinstance(value, int | float) else value

    @field_validator("embedder", mode="before")
    @classmethod
    def _bare_embedder(cls, value: Any) -> Any:
        return as_mapping(value)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: a seed is listed twice; use repeats to time the same output again")
        if self.mode == "likelihood":
            likelihood.refuse_unless_scorable(self)
        if self.mode == "latency":
            if self.latency_sample:
                raise ValueError(
                    "latency_sample needs mode: throughput or likelihood; latency mode times every trial"
                )
        elif self.arrivals is not None:
            raise ValueError("arrivals need mode: latency")
        elif self.repeats > 1 and not self.latency_sample:
            raise ValueError(
                f"repeats are for timing, and {self.mode} mode times nothing without latency_sample"
            )
        return self
