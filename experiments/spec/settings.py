"""Every setting of one configuration, composed from the parts that own them."""

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from pydantic import model_validator

from experiments.decoding.method import JUDGE, MAIN, METHODS, Method, parse_method
from experiments.decoding.settings import DecodingSettings
from experiments.engine.settings import UNQUANTISED, ContextSettings, ModelSettings
from experiments.errors import InputError, one_line, suggestion
from experiments.methods.selection import method_of
from experiments.pinning.settings import PinningSettings
from experiments.rope.settings import RopeSettings
from experiments.schema import setting
from experiments.spec.judge import JudgeSettings
from experiments.spec.model_chains import with_model_chain

ADAPTER = "lora"
"""The role of a LoRA adapter among a trial's models. It has no context of its own."""


class Settings(PinningSettings, RopeSettings, DecodingSettings, ContextSettings, ModelSettings):
    method_judge: JudgeSettings | None = setting(
        None, "The judge that the method asks, as a name or {model, criteria}. Empty: the experiment's judge."
    )

    @model_validator(mode="after")
    def _cache_type_is_usable(self) -> Self:
        keys, values = self.named_cache_types()
        of_keys, of_values = "k_type" if self.k_type else "kv_type", "v_type" if self.v_type else "kv_type"
        if values not in (None, *UNQUANTISED) and self.flash_attention is False:
            raise ValueError(f"{of_values} {values} needs flash_attention: true")
        if "f32" in (keys, values) and self.attends_by_flash(is_f32=False):
            why = (
                "flash_attention"
                if self.flash_attention
                else f"{of_values} {values}: it needs flash attention"
            )
            name = of_keys if keys == "f32" else of_values
            raise ValueError(f"{name} f32 cannot act with {why}, which rounds the cache to f16")
        return self

    @model_validator(mode="after")
    def _adapter_is_named(self) -> Self:
        if self.lora is None and self.lora_scale != 1:
            raise ValueError(f"lora_scale is {self.lora_scale:g}, which cannot act without lora, an adapter")
        return self

    @model_validator(mode="after")
    def _suits_its_method(self) -> Self:
        decoder = self.decoder
        try:
            decoder.check(self)
            if operator.index(decoder.branches_at_once) < 1:
                raise ValueError("branches_at_once should be at least 1")
        except Exception as error:  # A user's method can raise anything.
            cause = str(error) if isinstance(error, ValueError) else one_line(error)
            raise ValueError(f"method {decoder.type}: {cause}" if self.method else cause) from None
        return self

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @property
    def decoder(self) -> Method:
        """The method that decodes its trials: `method`, or else beams, speculation or plain decoding."""
        return method_of(self)

    @property
    def ignores_seed(self) -> bool:
        """Whether every seed gives the same tokens."""
        return self.deterministic and not self.decoder.is_random

    @property
    def rewrites_text(self) -> bool:
        """Whether text that has been streamed may still change."""
        return self.method is not None or self.beam_width > 1

    def models(self) -> dict[str, ModelSettings]:
        """Every model that a trial loads, by role. Nothing else may load one."""
        adapter = {ADAPTER: ModelSettings(model=self.lora, revision=self.lora_revision)} if self.lora else {}
        models = {MAIN: self, **adapter, **self.decoder.other_models(self)}
        if (judge := self.method_judge) and self.decoder.uses_judge:
            revision = self.method_revision.get(judge.model, judge.revision)
            models[JUDGE] = ModelSettings.parse(judge.as_model() | {"revision": revision})
        return models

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
    settings = {name: revision for name, revision in named.items() if name in Settings.model_fields}
    further = {
        m["name"]: m["revision"]
        for role, m in models.items()
        if role.startswith(("method.", JUDGE)) and m["revision"]
    }
    return settings | {"method_revision": further} if further else settings


def with_overrides(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Apply overrides by name or dotted path. A list replaces a list, and an idle path is skipped."""
    result = dict(settings) | {name: value for name, value in overrides.items() if "." not in name}
    result = with_model_chain(result)
    for path, value in overrides.items():
        if "." not in path or not reaches(result, path):
            continue
        parameter = path.split(".")[-1]
        if path.startswith("method."):
            result["method"] = _method(result) | {parameter: value}
        else:
            positions = stages_at(result, path)
            result["samplers"] = [
                {**stage, parameter: value} if position in positions else stage
                for position, stage in enumerate(_stages(result))
            ]
    return result


def reaches(settings: Mapping[str, Any], path: str) -> bool:
    """Whether these settings have the method's parameter or the stage that a dotted path names."""
    if path.startswith("method."):
        return path.removeprefix("method.") in _parameters(settings)
    return bool(stages_at(settings, path))


def value_at(stored: Mapping[str, Any], path: str) -> Any:
    """The value of a setting, or of a dotted path that reaches these stored settings."""
    if "." not in path:
        return stored[path]
    owner = stored["method"] if path.startswith("method.") else stored["samplers"][stages_at(stored, path)[0]]
    return owner[path.split(".")[-1]]


def stages_at(settings: Mapping[str, Any], path: str) -> list[int]:
    """The positions of the stages that `samplers.TYPE.PARAMETER` or `samplers.INDEX.PARAMETER` reaches."""
    parts = path.split(".")
    if len(parts) != 3 or parts[0] != "samplers":
        raise InputError(
            f"{path!r} is not a setting: a dotted path is samplers.STAGE.PARAMETER or method.PARAMETER"
        )
    return [
        position
        for position, stage in enumerate(_stages(settings))
        if parts[1] in (stage["type"], str(position))
    ]


def not_reached(path: str, configs: Sequence[Mapping[str, Any]]) -> InputError:
    name = path.split(".")[1]
    if path.startswith("method."):
        present = {parameter for settings in configs for parameter in _parameters(settings)}
        return InputError(
            f"{path}: no configuration's method has the parameter {name!r}: {suggestion(name, present)}"
        )
    present = {stage["type"] for settings in configs for stage in _stages(settings)}
    return InputError(f"{path}: no configuration has the stage {name!r}: {suggestion(name, present)}")


def _method(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As it was written, since the value that a path sets may be one that it needs."""
    method = settings.get("method")
    if isinstance(method, str):
        return {"type": method}
    return dict(method) if isinstance(method, Mapping) else {}


def _parameters(settings: Mapping[str, Any]) -> Collection[str]:
    name = _method(settings).get("type")
    if isinstance(name, str) and (cls := METHODS.all().get(name)):
        return cls.model_fields.keys()
    parse_method(settings.get("method"))  # It names the fault, if there is one.
    return ()


def _stages(settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A model that has not been fetched yet counts as one that recommends nothing."""
    given = {"samplers": with_model_chain(settings, unknown={})["samplers"]} if "samplers" in settings else {}
    return DecodingSettings.parse(given).model_dump(mode="json")["samplers"]
