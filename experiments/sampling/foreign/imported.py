"""What every reader of another tool's settings is given, and what it returns."""

import difflib
import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from experiments.errors import InputError

Stage = dict[str, Any]

BANNED = -1000.0
"""The lowest logit bias."""

_NO_SAMPLER = re.compile(r"\w+_(token_ids?|model|urls?)|(openrouter|nanogpt|stream|spaces_between)\w*")
"""Keys that name a token, a model or a server, or say how text is sent."""


@dataclass
class Imported:
    tool: str
    samplers: list[Stage]
    settings: dict[str, Any] = field(default_factory=dict)
    """What it turns on besides the chain, such as `beam_width`."""
    notes: list[str] = field(default_factory=list)
    """A sentence for each thing that was passed over, or that acts differently here."""
    flags: str = ""
    """llama.cpp's sampling flags alone. A model's defaults can make another chain of them than `samplers`."""


class Values:
    """A preset's values. It knows which were read, so that none is passed over in silence."""

    def __init__(self, data: Mapping[Any, Any], names: Mapping[str, str] | None = None) -> None:
        """`names` gives the usual key for each other spelling."""
        self._given: dict[str, tuple[str, Any]] = {}
        self._asked: set[str] = set()
        for written, value in data.items():
            key = (names or {}).get(str(written), str(written))
            if value is None:
                continue
            if key in self._given and self._given[key][1] != value:
                raise InputError(f"{self._given[key][0]} and {written} are one setting, with two values")
            self._given[key] = written, value

    def __contains__(self, key: str) -> bool:
        return key in self._given

    def get(self, key: str, default: Any = None) -> Any:
        self._asked.add(key)
        return self._given[key][1] if key in self._given else default

    def wrong(self, key: str, wanted: str) -> InputError:
        written, value = self._given[key]
        return InputError(f"{written} should be {wanted}, got {value!r:.60}")

    def number(self, key: str, default: float) -> float:
        value = self.get(key, default)
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise self.wrong(key, "a number")
        return number

    def whole(self, key: str, default: int) -> int:
        if not (number := float(self.number(key, default))).is_integer():
            raise self.wrong(key, "a whole number")
        return int(number)

    def switch(self, key: str, default: bool = False) -> bool:
        """These tools read YAML 1.1, where yes and off are booleans."""
        word = str(self.get(key, default)).lower()
        if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            raise self.wrong(key, "true or false")
        return word in ("true", "yes", "on", "1")

    def items(self, key: str, kind: type) -> list[Any]:
        value = self.get(key) or []
        if not isinstance(value, list) or not all(type(item) is kind for item in value):
            raise self.wrong(key, "a list as that tool writes it")
        return value

    def rest(self, known: Iterable[str]) -> dict[str, Any]:
        """Once all else is read: the values of the other keys. A misspelt key is refused."""
        others, known = {}, {*self._asked, *known}
        for key, (written, value) in self._given.items():
            if key not in known and not _NO_SAMPLER.fullmatch(key):
                if meant := difflib.get_close_matches(key.lower(), sorted(self._asked), n=1, cutoff=0.85):
                    raise InputError(f"unknown setting {written!r}: did you mean {meant[0]!r}?")
                others[written] = value
        return others

    def refuse_the_rest(self, lacking: Mapping[str, Collection[Any]], ignored: Iterable[str]) -> None:
        """Once all else is read. `lacking` are the settings that we lack, each with its neutral values."""
        given = (
            self._given[key]
            for key in self._given
            if key in lacking and self._given[key][1] not in lacking[key]
        )
        # Tools gain samplers all the time, and save each of them, turned off, in every preset.
        unknown = ((written, value) for written, value in self.rest([*lacking, *ignored]).items() if value)
        active = [f"{written}: {json.dumps(value, default=str):.40}" for written, value in (*given, *unknown)]
        if active:
            raise InputError(
                f"it turns on what the workbench lacks ({', '.join(active[:8])}): remove that to run the rest"
            )


def stage(is_active: object, type: str, **parameters: Any) -> list[Stage]:
    return [{"type": type, **parameters}] if is_active else []


def cutoff(type: str, p: float, neutral: int) -> list[Stage]:
    """A stage whose one parameter is p. Every tool takes a value beyond the neutral one as off."""
    return stage(p < 1 if neutral else p > 0, type, p=p)


def top_k(k: int) -> list[Stage]:
    return stage(k > 0, "top_k", k=k)


def temperature(t: float) -> list[Stage]:
    return stage(t != 1, "temperature", t=t)


def xtc(p: float, threshold: float) -> list[Stage]:
    return stage(p > 0 and threshold <= 0.5, "xtc", p=p, threshold=threshold)


def penalties(last_n: int, repeat: float = 1.0, frequency: float = 0.0, presence: float = 0.0) -> list[Stage]:
    is_active = last_n and (repeat != 1 or frequency or presence)
    return stage(is_active, "penalties", repeat=repeat, frequency=frequency, presence=presence, last_n=last_n)


def mirostat(version: int, tau: float, eta: float) -> list[Stage]:
    if version not in (0, 1, 2):
        raise InputError(f"the Mirostat mode should be 0, 1 or 2, got {version}")
    return stage(version, "mirostat" if version == 1 else "mirostat_v2", tau=tau, eta=eta)


def changed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of our own settings that are not at their defaults."""
    defaults = {"beam_width": 1, "length_penalty": 1}
    shown = {name: value for name, value in settings.items() if value and value != defaults.get(name)}
    if "beam_width" not in shown:
        return {
            name: value for name, value in shown.items() if name not in ("length_penalty", "early_stopping")
        }
    return shown | ({"length_penalty": 0.0} if settings.get("length_penalty") == 0 else {})
