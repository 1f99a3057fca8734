"""Decoding Workbench: which way of decoding is better on this model and machine, and how sure can you be?

>>> result = workbench.run({"prompts": ["Once upon a time"], "sweep": {"beam_width": [1, 4]}})
>>> print(result.compare())
"""

import importlib
from typing import TYPE_CHECKING, Any

from workbench.shadowing import refuse_shadowed_packages

if TYPE_CHECKING:
    from experiments.decoding.branch import Branch, NoCandidates
    from experiments.decoding.method import Method
    from experiments.decoding.tasks import gather
    from experiments.engine.settings import ModelName
    from experiments.errors import InputError, WorkbenchError
    from experiments.metrics.metric import Metric, Output
    from experiments.sampling.base import Candidates, Sampler, Step, TopK
    from experiments.schema import setting
    from storage.errors import StorageError
    from workbench.api import dry_run, import_bundle, load, models, replay, resume, run, score
    from workbench.result import Result

__all__ = [
    "Branch",
    "Candidates",
    "InputError",
    "Method",
    "Metric",
    "ModelName",
    "NoCandidates",
    "Output",
    "Result",
    "Sampler",
    "Step",
    "StorageError",
    "TopK",
    "WorkbenchError",
    "dry_run",
    "gather",
    "import_bundle",
    "load",
    "models",
    "replay",
    "resume",
    "run",
    "score",
    "setting",
]

# Imported on first use: the command line and every worker with a plug-in import this package too.
_HOMES = {
    "experiments.decoding.branch": ("Branch", "NoCandidates"),
    "experiments.decoding.method": ("Method",),
    "experiments.decoding.tasks": ("gather",),
    "experiments.engine.settings": ("ModelName",),
    "experiments.metrics.metric": ("Metric", "Output"),
    "experiments.errors": ("InputError", "WorkbenchError"),
    "experiments.sampling.base": ("Candidates", "Sampler", "Step", "TopK"),
    "experiments.schema": ("setting",),
    "storage.errors": ("StorageError",),
    "workbench.api": ("dry_run", "import_bundle", "load", "models", "replay", "resume", "run", "score"),
    "workbench.result": ("Result",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


refuse_shadowed_packages()
