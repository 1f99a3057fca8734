"""What a method stores with its trial, held to what the database and bundles can take."""

import functools
import json
import math
import numbers
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from experiments import limits
from experiments.decoding.records import TreeNode
from experiments.errors import TrialError
from experiments.metrics.columns import RESERVED
from experiments.metrics.measures import at_k
from experiments.metrics.metric import METRICS
from storage.records import Speculation

_SPECULATION_COLUMNS = {"accept_rate", "tokens_per_step", "draft_ms", "verify_ms"}
_SHOWN: dict[str, Any] = {"tree": list[TreeNode], "speculation": Speculation}
"""Data that the Inspector draws, if a method keeps it under this name."""


class MethodLog:
    def __init__(self) -> None:
        self.measures: dict[str, float | None] = {}
        self.notes: list[str] = []
        self.data: dict[str, Any] = {}
        self._size = 0

    def record(self, name: str, value: float | None) -> None:
        if name not in self.measures:
            if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII)):
                raise TrialError(
                    f"a column's name is a letter, then letters, digits or underscores: {name!r:.80}"
                )
            limits.METHOD_COLUMNS.check(len(self.measures) + 1, "what it records")
        if value is not None:
            value = value.item() if getattr(value, "ndim", None) == 0 else value  # type: ignore[attr-defined]
            if not (isinstance(value, numbers.Real) and math.isfinite(value)):
                raise TrialError(f"{name} should be a finite number, got {value!r:.60}")
        self.measures[name] = None if value is None else float(value)

    def columns(self) -> dict[str, float | None]:
        for name in self.measures.keys() - _SPECULATION_COLUMNS:
            if name in RESERVED or name in METRICS.all() or at_k(name):
                raise TrialError(f"it records {name}, which is a column already: give it another name")
        return self.measures

    def note(self, text: str) -> None:
        self.notes.append(str(text).encode(errors="replace").decode())
        self._size += len(self.notes[-1]) + 1
        limits.METHOD_DATA.check(self._size, "what it notes")

    def keep(self, name: str, data: Any) -> None:
        self.data[str(name)] = data

    def shown(self, name: str) -> Any:
        """Takes it out of the rest."""
        try:
            return _adapter(name).validate_python(self.data.pop(name)) if name in self.data else None
        except ValidationError:
            raise TrialError(
                f"it keeps {name}, which the Inspector draws and needs in its own form: give it another name"
            ) from None

    def rest(self) -> dict[str, Any]:
        try:
            text = json.dumps(self.data, allow_nan=False, default=lambda array: array.tolist())
        except (AttributeError, TypeError, ValueError) as error:
            raise TrialError(f"what it keeps is not JSON data: {error}") from None
        limits.METHOD_DATA.check(len(text), "what it keeps")
        return dict(json.loads(text))


@functools.cache
def _adapter(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_SHOWN[name])
