"""Every setting of one configuration, composed from the parts that own them."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import model_validator

from experiments.decoding.settings import DecodingSettings
from experiments.decoding.strategy import MAIN, Strategy, strategy_of
from experiments.engine.settings import ContextSettings, ModelSettings
from experiments.errors import InputError, suggestion
from experiments.pinning.settings import PinningSettings
from experiments.rope.settings import RopeSettings


class Settings(PinningSettings, RopeSettings, DecodingSettings, ContextSettings, ModelSettings):
    @model_validator(mode="after")
    def _cache_type_is_usable(self) -> Self:
        if self.kv_type in ("q8_0", "q4_0") and self.flash_attention is False:
            raise ValueError(f"kv_type {self.kv_type} needs flash_attention: true")
        if self.kv_type == "f32" and self.flash_attention:
            raise ValueError("kv_type f32 cannot act with flash_attention, which rounds the cache to f16")
        return self

    @model_validator(mode="after")
    def _suits_its_strategy(self) -> Self:
        strategy_of(self)
        return self

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @property
    def strategy(self) -> Strategy:
        return strategy_of(self)

    @property
    def plugin_classes(self) -> dict[str, type]:
        return super().plugin_classes | {"strategy": type(self.strategy)}

    def models(self) -> dict[str, ModelSettings]:
        """Every model that a trial loads, by role. Nothing else may load one."""
        return {MAIN: self, **self.strategy.other_models()}

    def loads(self) -> list[dict[str, Any]]:
        """The same as plain settings, for admission. The main model's also name the kernel."""
        return [model.model_dump(mode="json") for model in self.models().values()]

    def worker_environment(self) -> dict[str, str]:
        return self.pinning_environment() | self.rope_environment()


def with_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, with those that are newer than they are. It needs none of their plug-ins."""
    return Settings().stored() | dict(stored)


def revision_setting(role: str) -> str:
    return "revision" if role == MAIN else f"{role}_revision"


def revisions(models: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The settings that hold these models, by role, to the hub revisions that they were found at."""
    named = {revision_setting(role): model["revision"] for role, model in models.items()}
    return {name: revision for name, revision in named.items() if name in Settings.model_fields}


def with_overrides(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Apply overrides by name or dotted path. A list replaces a list; a missing stage is passed over."""
    result = dict(settings) | {name: value for name, value in overrides.items() if "." not in name}
    for path, value in overrides.items():
        if "." in path and (positions := stages_at(result, path)):
            parameter = path.split(".")[2]
            result["samplers"] = [
                {**stage, parameter: value} if position in positions else stage
                for position, stage in enumerate(_stages(result))
            ]
    return result


def stages_at(settings: Mapping[str, Any], path: str) -> list[int]:
    """The positions of the stages that `samplers.TYPE.PARAMETER` or `samplers.INDEX.PARAMETER` reaches."""
    parts = path.split(".")
    if len(parts) != 3 or parts[0] != "samplers":
        raise InputError(f"{path!r} is not a setting: a dotted path is samplers.STAGE.PARAMETER")
    return [
        position
        for position, stage in enumerate(_stages(settings))
        if parts[1] in (stage["type"], str(position))
    ]


def missing_stage(path: str, chains: Sequence[Mapping[str, Any]]) -> InputError:
    present = {stage["type"] for settings in chains for stage in _stages(settings)}
    name = path.split(".")[1]
    return InputError(f"{path}: no configuration has the stage {name!r}: {suggestion(name, present)}")


def _stages(settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    given = {"samplers": settings["samplers"]} if "samplers" in settings else {}
    return DecodingSettings.parse(given).model_dump(mode="json")["samplers"]
