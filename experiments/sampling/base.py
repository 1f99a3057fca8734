"""What a sampler or a top-k implementation subclasses. Defining the subclass registers it."""

import copy
import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from experiments.errors import InputError, TrialError
from experiments.registry import Registry
from experiments.sampling.candidates import Candidates, Ids, Logits, Positions
from experiments.sampling.history import History
from experiments.sampling.stage import Setup, Stage
from experiments.schema import Typed

SAMPLERS: Registry["Sampler"] = Registry(
    "sampler",
    "experiments.sampling",
    modules="top_k truncation top_h reshaping repetition dry constraints json_schema selectors chains",
)
TOP_KS: Registry["TopK"] = Registry("top-k implementation", "experiments.sampling", modules="top_k")


class Step:
    """What a sampler may know besides the candidates. Each beam has its own."""

    def __init__(self, setup: Setup, history: History, memory: dict[str, Any], sampler: "Sampler") -> None:
        self._setup, self._history, self._sampler = setup, history, sampler
        self._rng: np.random.Generator | None = None
        self.memory = memory
        """Kept from step to step, and copied when a beam forks."""

    def tokens(self, include_prompt: bool = True) -> Ids:
        """The sequence so far."""
        return self._history.tokens(include_prompt)

    def piece(self, token: int) -> bytes:
        """The text of a token."""
        if not 0 <= token < self._setup.model.n_vocab:
            raise TrialError(f"there is no token {token}")
        return self._setup.model.piece(int(token), special=True)

    @property
    def rng(self) -> np.random.Generator:
        """Random numbers that depend only on the trial's seed, the stage and the position."""
        if not self._sampler.is_random:
            raise TrialError("a sampler that uses step.rng must declare is_random = True")
        if self._rng is None:
            stream = [self._setup.seed, len(self.tokens()), *self._sampler.type.encode()]
            self._rng = np.random.default_rng(stream)
        return self._rng


class Sampler(Typed):
    """One stage of a chain: its parameters as fields, and `apply`. Its docstring's first line is its help."""

    is_selector: ClassVar[bool] = False
    """It ends a chain, and returns exactly one candidate."""
    is_random: ClassVar[bool] = False
    """Its result depends on the seed."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        required = [name for name, field in cls.model_fields.items() if field.is_required()]
        if required and not cls.__name__.startswith("_"):
            raise InputError(
                f"{cls.__name__}.{required[0]} needs a default, for the chain editor to start from"
            )
        SAMPLERS.add_subclass(cls, "type")

    def apply(self, candidates: Candidates, step: Step) -> Candidates:
        """The candidates that remain, with their new logits. Every logit given is finite."""
        raise TrialError("it does not define apply(self, candidates, step)")

    def start(self, setup: Setup) -> Stage:
        """The state of this sampler for one sequence. Samplers that libllama runs override it."""
        return _PythonStage(self, setup)

    @property
    def leaves_one(self) -> bool:
        """Whether only the best candidate can survive it."""
        return False


class TopK:
    """One way to find the k largest logits, for the `impl` of `top_k` and for `workbench bench topk`."""

    name: ClassVar[str]
    """By default the class's name in snake case, unless that starts with `_`."""

    def __init_subclass__(cls) -> None:
        TOP_KS.add_subclass(cls, "name")

    def select(self, logits: Logits, k: int) -> Positions:
        """The positions of the k largest logits, largest first. `logits` is read-only and has k or more."""
        raise TrialError("it does not define select(self, logits, k)")


class _PythonStage(Stage):
    """Runs `Sampler.apply`, and holds its result to the contract before libllama can see it."""

    remembers = True

    def __init__(self, sampler: Sampler, setup: Setup) -> None:
        self._sampler, self._setup = sampler, setup
        self._memory: dict[str, Any] = {}

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        given = candidates.above(-np.inf).writable()
        ids, is_whole = given.ids.view(), given.is_whole
        ids.flags.writeable = False
        step = Step(self._setup, history, self._memory, self._sampler)
        result = self._sampler.apply(Candidates(ids, given.logits, is_whole=is_whole), step)
        if not isinstance(result, Candidates):
            returned = "nothing" if result is None else f"a {type(result).__name__}"
            raise TrialError(f"it returned {returned}, where Candidates were expected")
        kept, logits = np.asarray(result.ids), np.require(result.logits, np.float32, "W")
        if kept.ndim != 1 or kept.shape != logits.shape:
            raise TrialError(f"it returned ids of shape {kept.shape} with logits of shape {logits.shape}")
        if self._sampler.is_selector and len(kept) != 1:
            raise TrialError(f"a selector returns one candidate, and it returned {len(kept)}")
        if kept is ids:
            return Candidates(given.ids, logits, is_whole=is_whole)
        if len(kept) and not self._is_subset(kept, ids, is_whole):
            raise TrialError("it returned a token twice, or one that was not among its candidates")
        return Candidates(kept.astype(np.int32, copy=False), logits)

    def _is_subset(self, kept: Ids, given: Ids, is_whole: bool) -> bool:
        n_vocab = self._setup.model.n_vocab
        if kept.dtype.kind not in "iu" or kept.min() < 0 or kept.max() >= n_vocab:
            return False
        marked = np.zeros(n_vocab, bool)
        marked[kept] = True
        return np.count_nonzero(marked if is_whole else marked[given]) == len(kept)

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._memory = copy.deepcopy(self._memory) if self._memory else {}
        return twin

    def reseed(self, seed: int) -> None:
        self._setup = dataclasses.replace(self._setup, seed=seed)

    def save(self) -> dict[str, Any]:
        return copy.deepcopy(self._memory)

    def restore(self, saved: dict[str, Any]) -> None:
        self._memory = copy.deepcopy(saved)
