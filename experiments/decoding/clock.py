"""The clock of one generation."""

from time import perf_counter

from experiments.decoding.records import Timing


class Clock:
    """Runs from `start` to `stop` around each forward pass, so that scoring and streaming stay off it.

    A step ends whenever the trial's longest branch has grown.
    """

    def __init__(self) -> None:
        self.model_ms = 0.0
        """The part of the time that was spent in forward passes."""
        self.sampling_ms = 0.0
        """The part that was spent in the method and its sampler chain. The rest is scheduling."""
        self.step_ms: list[float] = []
        self._prefill_ms = self._total_ms = self._step_began_ms = self._started = 0.0

    def start(self) -> None:
        self._started = perf_counter()

    def read_ms(self) -> float:
        """While it runs."""
        return self._total_ms + (perf_counter() - self._started) * 1e3

    def stop(self, longest: int) -> None:
        """A step that gave several tokens counts as that many, of equal length."""
        self._total_ms = self.read_ms()
        if (tokens := longest - len(self.step_ms)) > 0:
            if not self.step_ms:
                self._prefill_ms = self.model_ms
            self.step_ms += [(self._total_ms - self._step_began_ms) / tokens] * tokens
            self._step_began_ms = self._total_ms

    def timing(self) -> Timing:
        """What a method did after its longest branch had stopped growing is part of the last step."""
        steps = [*self.step_ms[:-1], self.step_ms[-1] + self._total_ms - self._step_began_ms]
        return Timing(self._prefill_ms, steps, self.sampling_ms)
