"""The clock of one generation."""

from time import perf_counter

from experiments.decoding.records import Timing


class Clock:
    """Runs from `start` to `stop` once a step, so that scoring and streaming between steps stay off it.

    A step is the model's forward pass, then `decoded`, then the choice of tokens.
    """

    def __init__(self) -> None:
        self._model_ms: list[float] = []
        self._step_ms: list[float] = []
        self._started = 0.0

    def start(self) -> None:
        self._started = perf_counter()

    def decoded(self) -> None:
        self._model_ms.append((perf_counter() - self._started) * 1e3)

    def stop(self, tokens: int = 1) -> None:
        """A step that gave several tokens counts as that many, of equal length."""
        self._step_ms += [(perf_counter() - self._started) * 1e3 / tokens] * tokens

    def timing(self) -> Timing:
        return Timing(self._model_ms[0], self._step_ms, sum(self._step_ms) - sum(self._model_ms))
