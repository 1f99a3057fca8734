"""A way of decoding. Defining a subclass registers it, and no other code asks which one is in use."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from experiments.decoding.records import Generation, Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.plugins import is_built_in
from experiments.registry import Registry
from experiments.sampling.candidates import Logits
from storage.records import Evidence

if TYPE_CHECKING:
    from experiments.engine.context import Context
    from experiments.engine.model import Model

MAIN = "model"
"""The role of the model whose output is measured."""

Contexts = Mapping[str, "Context"]
"""One for each role."""


class Size(NamedTuple):
    cells: int
    sequences: int = 1


class Strategy(ABC):
    name: ClassVar[str]
    selected_by: ClassVar[str | None]
    """A setting, which selects it by differing from its default; or a stage, by being in the chain."""
    shares_batch: ClassVar[bool] = False
    """It is the plain token loop, so throughput mode may decode its trials together."""
    shares_prompt: ClassVar[bool] = False
    """It has `generate_from`, so throughput mode may evaluate its prompts together with others'."""
    is_search: ClassVar[bool] = False
    """It ranks several outputs by the log-probabilities that the filters leave, and may rewrite its text."""
    needs_clock: ClassVar[bool] = False
    """It changes nothing but the time, so throughput mode refuses it."""

    def __init_subclass__(cls) -> None:
        # A worker loads a plug-in only when the chain names one of its stages.
        if not is_built_in(cls) and cls.selected_by in (None, *DecodingSettings.model_fields):
            raise InputError(f"the strategy {cls.name} must be selected by a stage that its file defines")
        STRATEGIES.add(cls.name, cls)

    def __init__(self, settings: DecodingSettings) -> None:
        """Raises ValueError for settings that it cannot honour."""
        self.settings = settings
        self.precedent: Evidence | None = None
        """In a replay, what `precedent_in` found in the original."""

    @property
    def deterministic(self) -> bool:
        """Whether every seed gives the same tokens."""
        return self.settings.deterministic

    @property
    def outputs(self) -> int:
        """The most outputs that one trial gives."""
        return 1

    def other_models(self) -> dict[str, ModelSettings]:
        """By role. Each is admitted, hashed, counted in memory and given a context as the main one is."""
        return {}

    def check(self, models: Mapping[str, "Model"]) -> None:  # noqa: B027 (most can use any model)
        """Raise InputError if it cannot work with these."""

    def precedent_in(self, evidence: Evidence) -> Evidence | None:
        """What a trial decided from timings, which its replay must decide alike."""
        return None

    def size(self, prompt_length: int, new_tokens: int, capacity: int) -> Size:
        """What a context needs for one trial."""
        return Size(capacity)

    @abstractmethod
    def generate(
        self, contexts: Contexts, prompt: Sequence[int], seed: int, watcher: Watcher, capacity: int
    ) -> Generation:
        """One trial, whose sequences hold at most `capacity` tokens with the prompt. It clears the caches."""

    def generate_from(
        self,
        context: "Context",
        prompt: Sequence[int],
        logits: Logits,
        seed: int,
        watcher: Watcher,
        capacity: int,
    ) -> Generation:
        """The same, with the prompt in sequence 0 and the logits after it. Only its own sequences change."""
        raise NotImplementedError


STRATEGIES: Registry[Strategy] = Registry(
    "strategy", "experiments.decoding", modules="loop beams.strategy speculation.strategy"
)


def strategy_of(settings: DecodingSettings) -> Strategy:
    known = STRATEGIES.all()
    chosen = [cls for cls in known.values() if cls.selected_by and _is_set(settings, cls.selected_by)]
    if len(chosen) > 1:
        first, second = (f"{cls.selected_by} selects {cls.name} decoding" for cls in chosen[:2])
        raise ValueError(f"{first} and {second}, and a trial is decoded in one way: leave one out")
    return (chosen[0] if chosen else known["plain"])(settings)


def _is_set(settings: DecodingSettings, name: str) -> bool:
    if name in DecodingSettings.model_fields:
        return bool(getattr(settings, name) != DecodingSettings.model_fields[name].default)
    return any(stage.type == name for stage in settings.samplers)
