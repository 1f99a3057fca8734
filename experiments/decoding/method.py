"""A way of decoding. Defining a subclass registers it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

from experiments.engine.settings import MODEL_FORMAT, ModelSettings
from experiments.errors import InputError, TrialError
from experiments.plugins import is_built_in
from experiments.registry import Registry
from experiments.schema import Typed

if TYPE_CHECKING:
    from experiments.decoding.branch import Branch
    from experiments.decoding.settings import DecodingSettings
    from experiments.engine.model import Model

MAIN = "model"
"""The role of the model whose output is measured."""
JUDGE = "judge"
"""The role of the model that answers `Branch.rate`."""

METHODS: Registry["Method"] = Registry(
    "method", "experiments.methods", modules="best_of contrastive guidance ban power particles"
)


class Method(Typed):
    """A way of decoding: its parameters as fields, and `decode`. Its docstring's first line is its help."""

    is_random: ClassVar[bool] = True
    """It may use `branch.rng`. If it does not, all seeds of a greedy chain are decoded only once."""
    needs_clock: ClassVar[bool] = False
    """It changes only the time. It gets `branch.batch_costs`, and throughput mode refuses it."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        if taken := [name for name in cls.model_fields if name in vars(Method)]:
            raise InputError(
                f"{cls.__name__}: {taken[0]} is Method's own. Give the parameter another name, "
                "or write it with no annotation to override Method's"
            )
        # Plain decoding, beams and speculation are selected by settings of their own, and not by name.
        if not (is_built_in(cls) and "selected_by" in vars(cls)):
            METHODS.add_subclass(cls, "type")

    async def decode(self, branch: "Branch") -> "Branch | Sequence[Branch]":
        """Grow an output from this empty branch. Return the result, or a list of results, best first."""
        raise TrialError("it does not define async def decode(self, branch)")

    @property
    def branches_at_once(self) -> int:
        """How many branches it usually decodes at once. This sizes the cache, and is not a limit."""
        return 1

    @property
    def rollback(self) -> int:
        """How many prefetched guesses it may reject at once. A hybrid model keeps a snapshot for each."""
        return 0

    @property
    def uses_judge(self) -> bool:
        """Whether the experiment's judge is loaded for `branch.rate`. Set it to False to save that memory."""
        return not is_built_in(type(self))

    def check(self, settings: "DecodingSettings") -> None:
        """Raise ValueError, with the reason, for settings that it cannot be combined with."""

    def check_models(self, models: Mapping[str, Any]) -> None:
        """Raise InputError if it cannot work with these loaded models, which are given by role."""

    def for_prompt(self, prompt: str, columns: Mapping[str, Any]) -> Self:
        """Itself, or a copy made ready for one prompt. It runs off the clock, and in the dry run too."""
        return self

    def other_models(self, main: Any) -> dict[str, ModelSettings]:
        """By role, the models that its `ModelName` fields name. They are loaded like `main`, the settings."""
        placed = {"quant": main.quant, "gpu_layers": main.gpu_layers, "mmap": main.mmap}
        named: dict[str, str] = {}
        for field in naming_models(type(self)):
            if isinstance(given := getattr(self, field), str):
                named[f"method.{field}"] = given
            else:
                named |= {f"method.{field}.{place}": model for place, model in enumerate(given or ())}
        return {
            role: ModelSettings(model=model, revision=main.method_revision.get(model), **placed)
            for role, model in named.items()
        }


def naming_models(method: type[Method]) -> list[str]:
    """Its fields that hold a `ModelName`, or a list of them."""
    return [name for name, field in method.model_fields.items() if _names_a_model(field.rebuild_annotation())]


def _names_a_model(annotation: Any) -> bool:
    return any(part == MODEL_FORMAT or _names_a_model(part) for part in get_args(annotation))


_SELECTED_OTHERWISE = {"beam": "beam_width: 4", "speculative": "speculate: lookup"}


def parse_method(data: object) -> Method | None:
    """A method from its name or from `{type, ...parameters}`. None stands for plain decoding."""
    if data is None or isinstance(data, Method):
        return data
    if isinstance(data, str):
        data = {"type": data}
    if not isinstance(data, Mapping) or not isinstance(name := data.get("type"), str):
        raise InputError(f"a method is written NAME or {{type: NAME, ...parameters}}, got {data!r:.60}")
    if name not in METHODS.all():
        if data == {"type": "plain"}:
            return None
        if name in _SELECTED_OTHERWISE:
            raise InputError(f"{name} decoding has its own setting: write {_SELECTED_OTHERWISE[name]}")
    return METHODS.get(name).parse(data, name)


def refuse_other_vocabulary(main: "Model", other: "Model", setting: str) -> None:
    """Models of one family may pad their vocabularies to different sizes, with tokens that have no text."""
    sizes = f"{other.n_vocab:,} tokens against the main model's {main.n_vocab:,}"
    for token in range(max(main.n_vocab, other.n_vocab)):
        theirs, ours = (
            each.piece(token, special=True) if token < each.n_vocab else b"" for each in (other, main)
        )
        if theirs != ours:
            texts = [repr(piece.decode(errors="replace")) if piece else "missing" for piece in (theirs, ours)]
            raise InputError(
                f"{setting} has another vocabulary: {sizes}, and token {token} is {texts[0]} in it "
                f"and {texts[1]} in the main model"
            )
