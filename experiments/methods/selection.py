"""Which method a configuration's settings select."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from experiments.decoding.method import MAIN, Method
from experiments.decoding.records import Generation, Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.stepper import generate
from experiments.decoding.trial import Request
from experiments.methods.beam.method import Beam
from experiments.methods.plain import Plain
from experiments.methods.speculative.method import Speculative

if TYPE_CHECKING:
    from experiments.engine.context import Context

_PLAIN = Plain()


def method_of(settings: DecodingSettings) -> Method:
    """Raises ValueError if they select two."""
    chosen: dict[str, Method] = {"method": settings.method} if settings.method else {}
    for cls in (Beam, Speculative):
        if getattr(settings, cls.selected_by) != DecodingSettings.model_fields[cls.selected_by].default:
            chosen[cls.selected_by] = cls.model_construct(
                **{n: getattr(settings, n) for n in cls.model_fields}
            )
    if len(chosen) > 1:
        first, second, *_ = (f"{name} selects {method.type} decoding" for name, method in chosen.items())
        raise ValueError(f"{first} and {second}, and a trial is decoded in one way: leave one out")
    return next(iter(chosen.values()), _PLAIN)


def generate_alone(
    context: "Context",
    settings: DecodingSettings,
    prompt: Sequence[int],
    seed: int,
    watcher: Watcher,
    capacity: int,
) -> Generation:
    """One timed trial on one model, outside any worker."""
    return generate({MAIN: context}, Request(method_of(settings), settings, prompt, seed, capacity), watcher)
