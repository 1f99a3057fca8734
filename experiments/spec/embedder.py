"""The `embedder` of an experiment."""

from typing import Annotated, Any, Self

from pydantic import WithJsonSchema

from experiments.schema import Schema, setting

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"


class EmbedderSettings(Schema):
    model: Annotated[str, WithJsonSchema({"type": "string", "format": "embedder"})] = setting(
        DEFAULT_EMBEDDER, "A hub id or a folder, with ONNX weights.", min_length=1, max_length=4096
    )
    revision: str | None = setting(None, "A hub branch, tag or commit.")

    @classmethod
    def given(cls, value: Any) -> Self | None:
        """From true, false, a name or a mapping. A command line and a form give true as text."""
        mapping = as_mapping(value)
        return None if mapping is None else cls.parse(mapping, "embedder")


def as_mapping(value: Any) -> Any:
    if isinstance(value, bool | str):
        return {"true": {}, "false": None}.get(str(value).lower(), {"model": value})
    return value
