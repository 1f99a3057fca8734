"""The sampler chain as a setting."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import FieldSerializationInfo, field_serializer, field_validator

from experiments import limits, registry
from experiments.errors import InputError, suggestion
from experiments.plugins import source_hash
from experiments.sampling.base import SAMPLERS, TOP_KS, Sampler
from experiments.sampling.chains import NAMED_CHAINS
from experiments.sampling.constraints import Constraint
from experiments.sampling.foreign import hints, llama
from experiments.sampling.json_schema import JsonSchema
from experiments.sampling.selectors import Greedy, Sample
from experiments.sampling.top_k import TopKFilter
from experiments.schema import Schema, setting


def parse_stage(data: object) -> Sampler:
    """A stage from `{type, ...parameters}`, or an InputError."""
    if isinstance(data, Sampler):
        return data
    if not isinstance(data, Mapping) or "type" not in data:
        raise InputError(f"a stage is written {{type: NAME, ...parameters}}, got {data!r:.60}")
    return SAMPLERS.get(data["type"]).parse(data, data["type"])


def _from_flags(text: str) -> list[dict[str, Any]]:
    try:
        flags = llama.from_flags(text)
    except InputError as error:
        raise ValueError(str(error)) from None
    if flags.settings:
        raise ValueError("--ignore-eos is no part of a chain: write ignore_eos: true beside samplers")
    return flags.samplers


class SamplingSettings(Schema):
    samplers: tuple[Sampler, ...] = setting(
        (Greedy(),),
        "Filters in order, then one selector (sample, if none is given); or the name of a starting chain, "
        "llama.cpp's flags, or {file: PATH} for another tool's preset.",
    )

    @classmethod
    def instead_of(cls, key: Any, data: Mapping[Any, Any]) -> str:
        line = hints.line_for(key, data)
        return f"write {line}" if line else super().instead_of(key, data)

    @field_validator("samplers", mode="before")
    @classmethod
    def _parse_chain(cls, value: Any) -> tuple[Sampler, ...]:
        if isinstance(value, str) and llama.looks_like_flags(value):
            value = _from_flags(value)
        elif isinstance(value, Mapping) and "file" in value:
            raise ValueError("{file: PATH} is read only from an experiment file: here, give the stages")
        elif isinstance(value, str):
            if value.lower().endswith((".yaml", ".yml", ".json", ".txt")):
                raise ValueError(f"another tool's preset is written {{file: {value:.200}}}")
            if value not in NAMED_CHAINS:
                raise ValueError(f"unknown starting chain {value!r}: {suggestion(value, NAMED_CHAINS)}")
            value = NAMED_CHAINS[value]
        if not isinstance(value, list | tuple):
            raise ValueError(f"should be a list of stages, such as [{{type: greedy}}], got {value!r:.60}")
        most = limits.CHAIN.most
        try:
            # One look at the plug-ins' files serves the whole chain.
            with registry.holding(registry.in_use()):
                stages = tuple(parse_stage(stage) for stage in value[: most + 1])
        except InputError as error:
            raise ValueError(str(error)) from None
        selectors = [stage.type for stage in stages if stage.is_selector]
        # The selector is not counted: a chain is stored with one, whether or not it was given one.
        if len(value) - bool(selectors) > most:
            raise ValueError(
                f"a chain has at most {most} stages before its selector, got {len(value)} in all"
            )
        if len(selectors) > 1:
            raise ValueError(
                f"a chain has one selector, and this has {len(selectors)}: {', '.join(selectors)}"
            )
        if selectors and not stages[-1].is_selector:
            raise ValueError(f"the selector {selectors[0]} must come last, and {stages[-1].type} follows it")
        if selectors:
            return stages
        if not (last := parse_stage({"type": Sample.type})).is_selector:
            raise ValueError("a plug-in named sample replaces the selector, so it needs is_selector = True")
        return (*stages, last)

    @field_serializer("samplers")
    def _dump_chain(self, stages: tuple[Sampler, ...], info: FieldSerializationInfo) -> list[dict[str, Any]]:
        return [stage.model_dump(mode=info.mode, exclude_defaults=info.exclude_defaults) for stage in stages]

    def for_prompt(self, columns: Mapping[str, Any]) -> Self:
        """With what the stages take from a prompt's columns filled in. Itself, if they take nothing."""
        if not self.reads_columns:
            return self
        bound = (
            stage.for_prompt(columns) if isinstance(stage, JsonSchema) else stage for stage in self.samplers
        )
        return self.model_copy(update={"samplers": tuple(bound)})

    @property
    def reads_columns(self) -> bool:
        return any(isinstance(stage, JsonSchema) and stage.column for stage in self.samplers)

    @property
    def selector(self) -> Sampler:
        return self.samplers[-1]

    @property
    def constraints(self) -> list[str]:
        """The stages that hold the output to a form."""
        return [stage.type for stage in self.samplers if isinstance(stage, Constraint)]

    @property
    def deterministic(self) -> bool:
        """Whether every seed gives the same tokens."""
        deciding = (stage for stage in self.samplers if stage.is_random or stage.leaves_one)
        return not next(deciding, self.selector).is_random

    @property
    def plugin_classes(self) -> dict[str, type]:
        """The registered classes that a trial uses. A user's are hashed, and sent to the workers."""
        classes: dict[str, type] = {stage.type: type(stage) for stage in self.samplers}
        for stage in self.samplers:
            if isinstance(stage, TopKFilter):
                classes[f"top_k.{stage.impl}"] = TOP_KS.get(stage.impl)
        return classes

    @property
    def plugin_hashes(self) -> dict[str, str]:
        return {name: digest for name, cls in self.plugin_classes.items() if (digest := source_hash(cls))}
