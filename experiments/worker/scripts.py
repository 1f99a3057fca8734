"""A conversation inside a shared group, where each turn's prompt follows from the reply before it."""

from experiments.decoding.records import Generation
from experiments.decoding.trial import Ending, Request
from experiments.engine.model import Model
from experiments.errors import InputError
from experiments.spec.settings import Settings
from experiments.worker import sizing
from experiments.worker.messages import Case
from experiments.worker.requests import request_of
from experiments.worker.sizing import Fitted


class Script:
    """A prompt and seed under one configuration, as far as it has got."""

    def __init__(self, model: Model, settings: Settings, cases: list[Case]) -> None:
        self._model, self.settings, self.cases = model, settings, cases
        self.results: list[tuple[Fitted, Ending]] = []
        self._case = cases[0]
        self.next = sizing.fit_case(model, settings, self._case)
        self.waiting = True
        """Its next turn needs a run of the stepper to itself."""
        self._reach = 0

    def reserve(self) -> int:
        """The cells to keep for the prompts of later turns, which may have to start afresh."""
        model, settings = self._model, self.settings
        if len(self.results) + 1 == len(self.cases):
            return 0
        last = sizing.fit_case(model, settings, self.cases[-1])
        self._reach = sizing.last_prompt_length(model, settings, last, len(self.cases))
        return self._reach

    def request(self) -> Request:
        self.waiting = False
        request = request_of(self._model, self.settings, self._case, self.next)
        request.ended = self._ended
        return request

    def _ended(self, ending: Ending) -> Request | None:
        model, before = self._model, self.next
        self.results.append((before, ending))
        replies = [result for _, result in self.results if isinstance(result, Generation)]
        if len(replies) < len(self.results) or len(replies) == len(self.cases):
            return None
        try:
            self._case = self.cases[len(replies)].after(replies)
            self.next = sizing.fit_case(model, self.settings, self._case)
        except InputError as error:
            self.results.append((before, error))
            return None
        # A reply can take more tokens when it is read back than it did to write.
        outgrown = self.settings.depth + len(self.next.tokens) > self._reach
        self.waiting = outgrown or model.rope_regime(self.next.capacity) != model.rope_regime(before.capacity)
        return None if self.waiting else self.request()
