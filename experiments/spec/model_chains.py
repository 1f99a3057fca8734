"""Chains that depend on the model: `samplers: model`, and llama.cpp's flags, whose defaults the model sets.

They are written out when an experiment is planned, so a stored configuration holds its stages.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from experiments.engine.files.recommended import fetch_sampling, recommended_sampling
from experiments.engine.files.store import Progress
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.sampling.base import SAMPLERS
from experiments.sampling.chains import ModelChain
from experiments.sampling.foreign import llama, ollama

if TYPE_CHECKING:
    from experiments.spec.experiment import Experiment


Admit = Callable[[Mapping[str, Any]], None]

_admit: ContextVar[Admit] = ContextVar("admit", default=lambda settings: None)


@contextmanager
def admitting(admit: Admit) -> Iterator[None]:
    """A server's check of a model must pass before any file of that model is read."""
    token = _admit.set(admit)
    try:
        yield
    finally:
        _admit.reset(token)


def with_model_chain(settings: Mapping[str, Any], unknown: dict[str, Any] | None = None) -> dict[str, Any]:
    """With the chain written out. `unknown` stands for the values of a model that is not on this machine."""
    if (parts := _parts(settings.get("samplers"))) is None:
        return dict(settings)
    named = _named(settings)
    known = recommended_sampling(named.model, named.revision)
    if (values := unknown if known is None else known) is None:
        return dict(settings)
    before, flags = parts
    try:
        if flags:
            found = llama.from_flags(flags, values)
        elif values.get("ollama"):
            found = ollama.from_parameters(values["ollama"])
        else:
            found = llama.from_flags("", {"penalty_repeat": values.get("repetition_penalty")} | values)
    except InputError as error:
        raise InputError(f"samplers: {error}" if flags else f"samplers: {named.model}: {error}") from None
    if "ignore_eos" in found.settings:
        raise InputError(
            "samplers: --ignore-eos is no part of a chain: write ignore_eos: true beside samplers"
        )
    return {**settings, "samplers": [*before, *found.samplers]}


def fetch_model_chains(experiment: "Experiment", progress: Progress) -> None:
    """Bring what these chains need from the hub. Checking a form makes no request, so starting a job does."""
    axes: dict[str, Any] = experiment.sweep | (experiment.tune.space if experiment.tune else {})
    for own in experiment.configs.values() or [{}]:
        settings = experiment.base | own
        chains, models, revisions = (
            axes[key] if isinstance(axes.get(key), list) else [settings.get(key)]
            for key in ("samplers", "model", "revision")
        )
        for model, revision in itertools.product(models, revisions):
            fetch_for(chains, {"model": model, "revision": revision}, progress)


def fetch_for(chains: Iterable[object], settings: Mapping[str, Any], progress: Progress) -> None:
    if any(map(_parts, chains)):
        named = _named(settings)
        fetch_sampling(named.model, named.revision, progress)


def _named(settings: Mapping[str, Any]) -> ModelSettings:
    named = ModelSettings.parse({key: settings[key] for key in ("model", "revision") if settings.get(key)})
    _admit.get()(named.model_dump())
    return named


def _parts(chain: object) -> tuple[list[Any], str] | None:
    """The stages that come first, and the flags. None for a chain that is the same on every model."""
    if isinstance(chain, str) and llama.looks_like_flags(chain):
        return [], chain
    match [{"type": chain}] if isinstance(chain, str) else chain:
        case [*before, {"type": ModelChain.type} as last] if SAMPLERS.get(ModelChain.type) is ModelChain:
            return before, ModelChain.parse(last, ModelChain.type).flags
    return None
