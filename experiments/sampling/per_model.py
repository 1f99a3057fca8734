"""What is dear to build for a model and is then shared by all its chains."""

import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

if TYPE_CHECKING:
    from experiments.engine.model import Model

P = ParamSpec("P")
T = TypeVar("T")

KEPT = 256
"""For each model. A batch holds fewer trials than this, so none of them builds anything twice."""


def per_model(build: Callable[Concatenate["Model", P], T]) -> Callable[Concatenate["Model", P], T]:
    """Cache a function of a model and hashable arguments, without keeping the model alive."""
    caches: weakref.WeakKeyDictionary[Model, Callable[..., T]] = weakref.WeakKeyDictionary()

    def cached(model: "Model", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        if model not in caches:
            alive = weakref.ref(model)
            caches[model] = functools.lru_cache(KEPT)(lambda *a, **k: build(alive(), *a, **k))  # type: ignore[arg-type]
        return caches[model](*arguments, **keywords)

    return cached
