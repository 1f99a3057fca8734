"""The `tune` key of an experiment: what a search looks for, and where."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from experiments import limits
from experiments.errors import InputError
from experiments.schema import Schema, setting


class Range(Schema):
    """Whole numbers are drawn if the setting takes only those."""

    key_noun: ClassVar[str] = "key of a range"

    low: float = setting(help="The least value.")
    high: float = setting(help="The greatest value.")
    log: bool = setting(False, "Draw evenly over orders of magnitude.")

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low should be below high, got {self.low:g} and {self.high:g}")
        if max(-self.low, self.high) > 2**53:
            raise ValueError(f"low and high should be within ±2**53, got {self.low:g} and {self.high:g}")
        if self.log and self.low <= 0:
            raise ValueError(f"log needs a low above 0, got {self.low:g}")
        return self


class Bound(Schema):
    key_noun: ClassVar[str] = "key of a bound"

    metric: str = setting(help="A second metric, which the winning candidate must keep within limits.")
    at_most: float | None = setting(None, "Its greatest mean.")
    at_least: float | None = setting(None, "Its least mean.")

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.at_most is None and self.at_least is None:
            raise ValueError("give at_most or at_least")
        if self.at_most is not None and self.at_least is not None and self.at_least > self.at_most:
            raise ValueError(f"at_least, {self.at_least:g}, is above at_most, {self.at_most:g}")
        return self

    def excess(self, value: float) -> float:
        """How far past a limit the value is. At most 0 if it keeps the bound."""
        above = [] if self.at_most is None else [value - self.at_most]
        return max(above + ([] if self.at_least is None else [self.at_least - value]))

    def __str__(self) -> str:
        ends = {"at least": self.at_least, "at most": self.at_most}
        return f"{self.metric} " + " and ".join(f"{end} {v:g}" for end, v in ends.items() if v is not None)


def _axis(value: Any) -> Any:
    """Pydantic's own refusal would be that of the union's first member, whichever was meant."""
    if isinstance(value, Mapping | Range):
        try:
            return Range.parse(value)
        except InputError as error:
            raise ValueError(str(error)) from None
    if not isinstance(value, list) or len(value) < 2:
        raise ValueError(f"give {{low: A, high: B}} or a list of two or more choices, got {repr(value)[:60]}")
    if len(value) > limits.CONFIGURATIONS.most:
        raise ValueError(f"has {len(value):,} choices, and the limit is {limits.CONFIGURATIONS.most:,}")
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("choices must be text, finite numbers, or lists and mappings of them") from None
    for place, choice in enumerate(value):
        if choice in value[:place]:
            raise ValueError(f"lists {repr(choice)[:60]} twice")
    return value


Axis = Range | list[JsonValue]


class Tune(Schema):
    key_noun: ClassVar[str] = "key of tune"

    maximize: str | None = setting(None, "The metric whose highest mean wins.")
    minimize: str | None = setting(None, "The metric whose lowest mean wins.")
    bound: Bound | None = setting(None, "A limit on a second metric: {metric, at_most, at_least}.")
    budget: int = setting(20, "Candidates for each configuration that has something to tune.", ge=1)
    at_once: int = setting(5, "Candidates of each configuration that run together, as one batch.", ge=1)
    holdout: float = setting(0.5, "The share of prompts that the search never sees.", gt=0, lt=1)
    space: Annotated[dict[str, Annotated[Axis, BeforeValidator(_axis)]], Field(min_length=1)] = setting(
        help="For settings or samplers.STAGE.PARAMETER: {low, high, log}, or a list of choices."
    )

    @model_validator(mode="after")
    def _has_one_goal(self) -> Self:
        if (self.maximize is None) == (self.minimize is None):
            raise ValueError("give one of maximize and minimize, as in maximize: correct")
        if self.bound and self.bound.metric == self.metric:
            raise ValueError(f"bound: should name a second metric, and {self.metric} is the goal already")
        return self

    @property
    def metric(self) -> str:
        return self.maximize or self.minimize or ""

    @property
    def metrics(self) -> list[str]:
        """The goal's, then the bound's."""
        return [self.metric, *([self.bound.metric] if self.bound else [])]
