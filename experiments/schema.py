"""The base of every settings model. Forms, validation, sweeps and the reference all read these fields."""

from collections.abc import Hashable, Mapping
from enum import StrEnum
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticUndefined

from experiments.errors import InputError, suggestion

_NUMBERS = (int, float, int | None, float | None)


class Scope(StrEnum):
    """What the worker must rebuild when a setting changes, costliest first."""

    PROCESS = "process"
    MODEL = "model"
    CONTEXT = "context"
    TRIAL = "trial"


def setting(
    default: Any = PydanticUndefined, help: str = "", *, scope: Scope = Scope.TRIAL, **bounds: Any
) -> Any:
    """A field with its default, one line of help, and pydantic's bounds (`ge`, `le`, `max_length`...)."""
    return Field(default, description=help, json_schema_extra={"scope": scope.value}, **bounds)


class Schema(BaseModel):
    """Immutable, and strict about its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    key_noun: ClassVar[str] = "setting"

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys_and_booleans(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key, value in data.items():
                if key not in cls.model_fields:
                    raise ValueError(f"unknown {cls.key_noun} {key!r}: {cls.instead_of(key, data)}")
                # Pydantic would take true for 1.
                if isinstance(value, bool) and cls.model_fields[key].annotation in _NUMBERS:
                    raise ValueError(f"{key}: should be a number, got {str(value).lower()}")
        return data

    @classmethod
    def instead_of(cls, key: Any, data: Mapping[Any, Any]) -> str:
        """What to write in place of an unknown key of `data`."""
        return suggestion(key, cls.model_fields)

    @classmethod
    def parse(cls, data: Any, where: str = "") -> Self:
        """Validate `data`, or raise an InputError that names the first value at fault."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            cause = _explain(error.errors()[0])
            raise InputError(f"{where}: {cause}" if where else cause) from None

    def __hash__(self) -> int:
        """Pydantic's own fails on a setting that is a mapping."""
        return hash(tuple(value for value in vars(self).values() if isinstance(value, Hashable)))

    def in_scope(self, scope: Scope) -> dict[str, Any]:
        """The values of the settings that have this scope."""
        return {
            name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if field.json_schema_extra == {"scope": scope.value}
        }


class Typed(Schema):
    """A sampler or a method. It is written {type: NAME, ...parameters}, and its fields are the parameters."""

    type: ClassVar[str]
    """Its name. By default the class's name in snake case, unless that starts with `_`."""
    key_noun: ClassVar[str] = "parameter"

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "type" in cls.model_fields:
            raise InputError(
                f'{cls.__name__}: write type = "name" with no annotation, as it is not a parameter'
            )

    @model_validator(mode="before")
    @classmethod
    def _own_type_is_no_parameter(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("type") == cls.type:
            return {key: value for key, value in data.items() if key != "type"}
        return data

    @model_serializer(mode="wrap")
    def _dump_with_type(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"type": self.type} | dump(self)

    def __hash__(self) -> int:
        return hash(self.type)


def _explain(error: ErrorDetails) -> str:
    # Members of a union add their type to the location, which means nothing to a user.
    path = ".".join(str(part) for part in error["loc"] if "[" not in str(part))
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        cause = "is required"
    elif error["type"] == "string_too_short" and not error["input"]:
        cause = "should not be empty"
    else:
        received = repr(error["input"])
        received = received if len(received) <= 60 else received[:57] + "..."
        cause = f"{error['msg'].removeprefix('Input ').partition(', unable to ')[0]}, got {received}"
    return f"{path}: {cause}" if path else cause
