"""A sampler chain at work on one sequence."""

import copy
import dataclasses
import functools
import math
import threading
from collections import Counter
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from experiments.engine.native_samplers import TokenArray
from experiments.errors import InputError, TrialError, WorkbenchError, one_line
from experiments.plugins import is_built_in
from experiments.sampling.base import Sampler
from experiments.sampling.candidates import Candidates, Logits, NoCandidates, all_ids
from experiments.sampling.history import History
from experiments.sampling.selectors import Greedy
from experiments.sampling.stage import Setup, Stage
from experiments.sampling.trace import StageTrace, Tracer

if TYPE_CHECKING:
    from experiments.engine.model import Model

RANDOM_SEED = 0xFFFFFFFF
"""libllama takes this to mean "draw a seed", so seeds are reduced below it."""


@functools.lru_cache(8)
def _buffers(n_vocab: int, thread: int) -> tuple[TokenArray, TokenArray]:
    """Nothing stays in them between calls, and a pair for each chain of a batch would never be in cache."""
    return TokenArray(n_vocab), TokenArray(n_vocab)


class Chain:
    """Turns logits into a token. The chains that a thread makes share buffers, so they belong to it.

    It runs just after a forward pass has swept the processor's caches, so each further function or NumPy
    operation on the usual path costs several microseconds.
    """

    def __init__(
        self,
        samplers: Sequence[Sampler],
        model: "Model",
        prompt: Sequence[int] | History,
        seed: int,
        context_size: int,
    ) -> None:
        self._samplers = tuple(samplers)
        self._model = model
        self._ids = all_ids(model.n_vocab)
        self._history = prompt if isinstance(prompt, History) else History(prompt)
        self.is_plain = len(samplers) == 1
        """There is a selector and no filter."""
        self._is_argmax = self.is_plain and type(samplers[0]) is Greedy
        setup = Setup(
            model, self._history, seed, context_size, *_buffers(model.n_vocab, threading.get_ident())
        )
        self._stages: list[Stage] = []
        self._seed_offsets: list[int] = []
        earlier: Counter[str] = Counter()
        for sampler in samplers:
            # Every stage gets the trial's seed, as in llama.cpp, but a second XTC must not echo the first.
            self._seed_offsets.append(earlier[sampler.type] * 0x9E3779B9)
            own_seed = (seed + self._seed_offsets[-1]) % RANDOM_SEED
            earlier[sampler.type] += 1
            try:
                self._stages.append(sampler.start(dataclasses.replace(setup, seed=own_seed)))
            except (Exception, SystemExit) as error:
                raise _blame(sampler, error) from error
        self._listeners = [
            i for i, stage in enumerate(self._stages) if type(stage).accept is not Stage.accept
        ]
        self.is_random = any(sampler.is_random for sampler in samplers)
        self.remembers = any(stage.remembers for stage in self._stages)

    def pick(self, logits: Logits) -> int:
        """Choose a token. `logits` is left as it is, and the token is not accepted yet."""
        if self._is_argmax:
            token = int(logits.argmax())
            _check_best(logits[token], None)
            return token
        candidates = self._begin(logits)
        for index in range(len(self._stages)):
            candidates = self._run(index, candidates)
        return candidates.ids.item(0)

    def filter(self, scores: Logits) -> Candidates:
        """What the filters leave of `scores`. It is the caller's to keep, and may hold -inf."""
        candidates = self._begin(scores)
        for index in range(len(self._stages) - 1):
            candidates = self._run(index, candidates)
        ids = self._ids if candidates.is_whole else candidates.ids.copy()
        logits = candidates.logits if candidates.logits.flags.owndata else candidates.logits.copy()
        return dataclasses.replace(candidates, ids=ids, logits=logits)

    def trace(self, logits: Logits) -> tuple[int, list[StageTrace]]:
        """As `pick`, and also what each stage did."""
        candidates, traces = self._trace(logits, len(self._stages))
        return int(candidates.ids[0]), traces

    def trace_filters(self, scores: Logits) -> list[StageTrace]:
        """What each stage of `filter` does."""
        return self._trace(scores, len(self._stages) - 1)[1]

    def accept(self, token: int, in_thought: bool = False) -> None:
        """Add a token to the sequence. `in_thought`: the next one will be part of a thought."""
        if not 0 <= token < len(self._ids):
            raise TrialError(f"token {token} is outside the model's vocabulary of {len(self._ids):,}")
        for index in self._listeners:
            self._stages[index].accept(int(token))
        self._history.append(token, in_thought)

    def fork(self) -> "Chain":
        """An independent chain with the same history, whose filters have the same random state."""
        twin = copy.copy(self)
        twin._history = self._history.fork()
        twin._stages = []
        for sampler, stage in zip(self._samplers, self._stages, strict=True):
            try:
                twin._stages.append(stage.fork())
            except Exception as error:
                raise _blame(sampler, error) from error
        return twin

    def reseed(self, seed: int) -> None:
        for stage, offset in zip(self._stages, self._seed_offsets, strict=True):
            stage.reseed((seed + offset) % RANDOM_SEED)

    def save(self) -> list[Any]:
        """What its stages remember of past draws, such as Mirostat's limit."""
        return [stage.save() for stage in self._stages]

    def restore(self, saved: list[Any]) -> None:
        for stage, own in zip(self._stages, saved, strict=True):
            stage.restore(own)

    def close(self) -> None:
        """Let go of libllama's samplers. Each is freed with the last fork that uses it."""
        self._stages.clear()

    def _begin(self, logits: Logits) -> Candidates:
        borrowed = logits.view()
        borrowed.setflags(write=False)
        _check_best(np.maximum.reduce(borrowed), None)
        return Candidates(self._ids, borrowed, False, True)

    def _run(self, index: int, candidates: Candidates) -> Candidates:
        """Run one stage. libllama aborts on an empty or NaN distribution, so none gets past here."""
        stage = self._stages[index]
        try:
            result = stage.apply(candidates, self._history)
        except (Exception, SystemExit) as error:
            raise _blame(self._samplers[index], error) from error
        # Logits that are still the caller's own were checked on the way in.
        if not stage.keeps_best_finite and result.logits.flags.writeable:
            best = result.logits.item(0) if result.is_sorted else result.logits.max(initial=-math.inf)
            _check_best(best, self._samplers[index])
        return result

    def _trace(self, logits: Logits, stages: int) -> tuple[Candidates, list[StageTrace]]:
        candidates = self._begin(logits)
        tracer, traces = Tracer(self._model, candidates), []
        for index, sampler in enumerate(self._samplers[:stages]):
            started = perf_counter()
            candidates = self._run(index, candidates)
            traces.append(tracer.after(sampler, candidates, (perf_counter() - started) * 1e6))
        return candidates, traces


def _name(sampler: Sampler) -> str:
    return (
        f"the sampler {sampler.type}" if is_built_in(type(sampler)) else f"the plug-in sampler {sampler.type}"
    )


def _blame(sampler: Sampler, error: BaseException) -> WorkbenchError:
    if isinstance(error, InputError):
        return InputError(f"{_name(sampler)}: {error}")
    kind = NoCandidates if isinstance(error, NoCandidates) else TrialError
    return kind(f"{_name(sampler)} failed: {one_line(error)}")


def _check_best(best: float, source: Sampler | None) -> None:
    """Refuse a distribution by its best logit, which is NaN if any logit is."""
    if math.isfinite(best):
        return
    if best == -math.inf:
        if source is None:
            raise NoCandidates("there are no candidates: every logit is -inf before the first sampler")
        raise NoCandidates(f"{_name(source)} left no candidates: it ruled out every token that reached it")
    culprit = "the model" if source is None else _name(source)
    raise TrialError(f"{culprit} produced a logit of {'NaN' if math.isnan(best) else '+inf'}")
