"""The one loop that generates. It gathers what all branches of all trials wait for into forward passes.

Branches that wait for the same tokens are one path, and are evaluated once. Neighbours in a batch change
rounding, so the schedule depends on the requests and their tokens alone, and never on a clock.
"""

import gc
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

from experiments.decoding.batch_costs import batch_costs
from experiments.decoding.cache import Cache, Cached, Cursor, common_length
from experiments.decoding.clock import Clock
from experiments.decoding.logprobs import Row, TokenScore
from experiments.decoding.method import JUDGE, MAIN
from experiments.decoding.records import Generation, Watcher
from experiments.decoding.settings import MOST_DRAFT_TOKENS
from experiments.decoding.tasks import Fatal, Task, Wait
from experiments.decoding.trial import Ending, Request, Trial
from experiments.decoding.watchdog import Watchdog
from experiments.errors import CacheFull, Cancelled, TrialError, WorkbenchError
from storage.records import Shared

if TYPE_CHECKING:
    from experiments.engine.context import Context

Contexts = Mapping[str, "Context"]
"""One for each model's role."""

_MOST_ROWS = MOST_DRAFT_TOKENS + 1
"""Of one path in one pass. Each is as large as the vocabulary."""
_MOST_COMEBACKS = 32
_COLLECT_EVERY = 256


def generate(contexts: Contexts, request: Request, watcher: Watcher) -> Generation:
    """One trial alone, on the clock. Raises CacheFull if its branches need larger contexts."""
    endings: list[Ending] = []
    stepper = _Stepper(contexts, contexts[MAIN].batch_size, watcher, Clock())
    stepper.run([replace(request, ended=endings.append)])
    if isinstance(endings[0], WorkbenchError):
        raise endings[0]
    return endings[0]


def generate_together(contexts: Contexts, requests: Sequence[Request], width: int, watcher: Watcher) -> None:
    """Decode up to `width` paths in a pass, until every request has ended. One that fails ends alone."""
    _Stepper(contexts, width, watcher, None).run(requests)


class _Path:
    """Waits that start from the same cached tokens, and agree on the next one."""

    __slots__ = ("cache", "cursors", "end", "waits")

    def __init__(self, waits: list[Wait]) -> None:
        self.waits, self.cursors = waits, [wait.cursor for wait in waits]
        self.cache = waits[0].cursor.cache
        self.end = 0
        """How many tokens its sequence holds after the pass that it is in."""

    @property
    def cached(self) -> Cached:
        return self.cursors[0].cached


def _paths(waits: Iterable[Wait]) -> list[_Path]:
    ways: dict[tuple[Cached, int, int], list[Wait]] = {}
    for wait in waits:
        if not wait.task.owner.done:
            ways.setdefault((wait.cursor.cached, wait.kept, wait.tokens[wait.kept]), []).append(wait)
    return list(map(_Path, ways.values()))


@contextmanager
def _no_collections() -> Iterator[None]:
    """A dropped branch frees its cells, which changes rounding. So garbage is collected at fixed points."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Stepper:
    def __init__(self, contexts: Contexts, width: int, watcher: Watcher, clock: Clock | None) -> None:
        self._contexts, self._width, self._watcher, self._clock = contexts, width, watcher, clock
        self._caches: dict[str, Cache] = {}
        self._paths: list[_Path] = []
        """Depth first. Attention spans every cell in use, so the first run to their ends before the rest."""
        self._trials: list[Trial] = []
        self._unscored: list[TokenScore] = []
        self._watchdog = Watchdog(watcher)
        self._someone_failed = self._has_suspects = False
        self._pushed_out: set[Cached] = set()
        self._comebacks = 0
        """How often tokens that were given up for lack of cells had to be evaluated again."""
        self._failed: list[Shared] = []
        self._succeeded: Shared | None = None

    def run(self, requests: Sequence[Request]) -> None:
        first, contexts = requests[0], self._contexts
        # Before the caches are in use, since measuring clears them.
        timed = contexts.items() if self._clock and first.method.needs_clock else ()
        costs = {role: batch_costs(context, first.settings, self._watcher) for role, context in timed}
        # The judge reads text, with its own vocabulary.
        self._caches = {
            role: Cache(each, (each if role == JUDGE else contexts[MAIN]).model.n_vocab)
            for role, each in contexts.items()
        }
        has_methods = any(request.settings.method is not None for request in requests)
        try:
            with _no_collections(), self._watchdog.armed() if has_methods else nullcontext():
                if self._clock:
                    trial = Trial(first, self._caches, self._unscored)
                    trial.costs = {self._caches[role]: own for role, own in costs.items()}
                    self._run_timed(trial, self._clock)
                else:
                    self._run_together(requests)
        finally:
            for trial in self._trials:
                trial.close()
            for cache in self._caches.values():
                cache.keep_rows()

    def _run_together(self, requests: Sequence[Request]) -> None:
        start = self._caches[MAIN].start
        self._arrange({None: [wait for request in requests for wait in self._admit(request, start.copy())]})
        for passes in itertools.count(1):
            if not self._paths:
                break
            self._step()
            self._between(passes)
            self._watcher.step()
        # A failed trial stores no evidence, and others may have used what was evaluated for it.
        for work in self._failed if self._succeeded else ():
            assert self._succeeded is not None
            self._succeeded["prompt_tokens_evaluated"] += work["prompt_tokens_evaluated"]
            self._succeeded["steps_evaluated"] += work["steps_evaluated"]

    def _run_timed(self, trial: Trial, clock: Clock) -> None:
        watcher, trial.clock = self._watcher, clock
        for role, cache in self._caches.items():
            if trial.settings.depth and role != JUDGE:
                cache.fill(trial.guide.tokens[: min(trial.settings.depth, cache.longest - 1)])
        trial.begin(self._caches[MAIN].start.copy())
        self._trials.append(trial)
        clock.start()
        self._arrange({None: self._resume(trial.tasks.root)})
        clock.stop(0)
        for passes in itertools.count(1):
            if not self._paths:
                break
            was_empty, trial.leader = not clock.step_ms, None
            clock.start()
            self._step()
            clock.stop(trial.longest)
            if was_empty and trial.longest:
                watcher.prefilled()
            self._between(passes)
            if watcher.step() and (text := trial.leading_text()) is not None:
                watcher.show(text)
        if trial in self._trials:
            self._conclude(trial)

    def _settle(self) -> None:
        for score in self._unscored:
            score.settled()
        self._unscored.clear()

    def _between(self, passes: int) -> None:
        self._settle()
        if not passes % _COLLECT_EVERY:
            gc.collect(1)

    # Trials

    def _admit(self, request: Request | None, cursor: Cursor) -> list[Wait]:
        """`cursor` is where the turn before ended. A template may rewrite that turn."""
        if request is None:
            return []
        try:
            trial = Trial(request, self._caches, self._unscored)
            model, cached = trial.model, cursor.cached.tokens
            cursor.agreed = common_length([cached, trial.guide.tokens[:-1]])
            if cursor.agreed < len(cached) and (not model.can_take_back or model.sliding_window):
                cursor = cursor.cache.start.copy()
            trial.begin(cursor)
        except WorkbenchError as error:
            request.ended(error)
            return []
        self._trials.append(trial)
        return self._resume(trial.tasks.root)

    def _resume(self, task: Task) -> list[Wait]:
        tasks, trial = task.owner, task.owner.trial
        if tasks.done:
            return []
        try:
            with self._watchdog:
                began = perf_counter()
                waits = tasks.resume(task)
                if self._clock:
                    self._clock.sampling_ms += (perf_counter() - began) * 1e3
        except Cancelled:
            raise
        except (Exception, SystemExit, Fatal) as error:
            self._end(trial, trial.blame(error))
            return []
        # A timed trial's result is put together once its clock has stopped.
        return self._conclude(trial) if tasks.done and not self._clock else waits

    def _conclude(self, trial: Trial) -> list[Wait]:
        try:
            generation, cursor = trial.result()
        except Exception as error:  # It reads what a user's method has left.
            self._end(trial, trial.blame(error))
            return []
        if not self._clock:
            generation.evidence["shared"] = self._succeeded = trial.work
        return self._admit(self._end(trial, generation), cursor)

    def _end(self, trial: Trial, ending: Ending) -> Request | None:
        with self._watchdog:
            trial.close()
        self._trials.remove(trial)
        if isinstance(ending, WorkbenchError):
            self._failed.append(trial.work)
            self._someone_failed = True
        return trial.request.ended(ending)

    # Passes

    def _step(self) -> None:
        suspect = self._has_suspects and next(
            (p for p in self._paths if any(w.suspect for w in p.waits)), None
        )
        self._has_suspects = bool(suspect)
        queue = [suspect] if suspect else self._paths
        cache, chosen = queue[0].cache, list[_Path]()
        tokens: list[int] = []
        positions: list[int] = []
        slots: list[int] = []
        wanted: list[bool] = []
        for path in queue:
            if len(chosen) == self._width or not (room := cache.context.batch_size - len(tokens)):
                break
            if path.cache is not cache:
                continue
            victim = None
            if not cache.is_at_hand(path.cursors) and (victim := self._victim(cache, chosen)) is None:
                break
            cached = self._seat(path, victim)
            start, first = len(cached.tokens), min(wait.first for wait in path.waits)
            end = min(start + room, first + _MOST_ROWS)
            ahead = [wait.tokens[start:end] for wait in path.waits]
            run = ahead[0] if len(ahead) == 1 else ahead[0][: common_length(ahead)]
            path.end = start + len(run)
            chosen.append(path)
            tokens += run
            positions += range(start, path.end)
            slots += [cached.slot or 0] * len(run)
            wanted += [index >= first for index in range(start, path.end)]
        try:
            rows = iter(self._decode(cache, chosen, tokens, positions, slots, wanted))
        except CacheFull:
            raise
        except TrialError as error:
            self._isolate(cache, chosen, error)
            return
        for path in chosen:
            self._deliver(path, rows)
        del rows  # Each is freed as soon as its branches have chosen.
        self._arrange({path: self._go_on(path) for path in chosen}, chosen)

    def _decode(self, cache: Cache, chosen: list[_Path], *batch: Any) -> list[Row]:
        while True:
            began = perf_counter()
            try:
                return cache.decode(*batch)
            except CacheFull:
                # Where branches keep pushing each other out, a larger context is the quicker way.
                if self._comebacks > _MOST_COMEBACKS or (victim := self._victim(cache, chosen)) is None:
                    raise
                cache.evict([victim])
                self._pushed_out.add(victim)
            finally:
                if self._clock:
                    self._clock.model_ms += (perf_counter() - began) * 1e3

    def _seat(self, path: _Path, victim: Cached | None = None) -> Cached:
        first, was_pushed_out = path.waits[0], path.cached in self._pushed_out
        cached = path.cache.seat(path.cursors, first.tokens, first.kept, victim)
        if was_pushed_out and len(cached.tokens) < first.kept:
            self._comebacks += 1
        return cached

    def _victim(self, cache: Cache, chosen: list[_Path]) -> Cached | None:
        """The sequence that has been idle longest, or else the one that is needed last."""
        needed = {path.cached: place for place, path in reversed(list(enumerate(self._paths)))}
        busy = {path.cached for path in chosen}
        others = (cached for cached in cache.seated if cached not in busy)
        return min(others, key=lambda c: (1, -needed[c]) if c in needed else (0, c.used), default=None)

    def _deliver(self, path: _Path, rows: Iterator[Row]) -> None:
        cached, waits, end = path.cached, path.waits, path.end
        start, leader = len(cached.tokens), waits[0].task.owner.trial
        cached.tokens += waits[0].tokens[start:end]
        for index in range(max(start, min(wait.first for wait in waits)), end):
            row = next(rows)
            for wait in waits:
                if index >= wait.first:
                    wait.take(index, row)
        # Each trial pays once for what it needed, whoever else needed it, and whatever the cache had lost.
        charged: dict[Trial, int] = {}
        for wait in waits:
            trial = wait.task.owner.trial
            charged[trial] = max(charged.get(trial, 0), end - max(wait.charged, trial.settings.depth))
            wait.kept, wait.first, wait.charged = end, max(wait.first, end), max(wait.charged, end)
        for trial, count in charged.items():
            trial.evaluated[path.cache] += count
        if path.cache is self._caches[MAIN]:
            of_prompt = max(0, min(end, leader.work["prompt_tokens"]) - start)
            leader.work["prompt_tokens_evaluated"] += of_prompt
            leader.work["steps_evaluated"] += end - start - of_prompt

    def _go_on(self, path: _Path) -> list[Wait]:
        waits: list[Wait] = []
        for wait in path.waits:
            waits += [wait] if wait.kept < len(wait.tokens) else self._resume(wait.task)
        if not self._clock:
            self._settle()  # While the row is still in the processor's cache.
        return waits

    def _arrange(self, following: Mapping[_Path | None, list[Wait]], spent: Iterable[_Path] = ()) -> None:
        """Put each path's successors in its place, and fork the cache for as many as have room."""
        fresh = {path: _paths(waits) for path, waits in following.items()}
        for path in spent:
            # These would keep the cells of branches that their methods have dropped.
            path.waits, path.cursors = [], []
        arranged = fresh.get(None, [])
        for path in self._paths:
            if path in fresh:
                arranged += fresh[path]
            else:
                arranged += _paths(path.waits) if self._someone_failed else [path]
        self._paths, self._someone_failed = arranged, False
        for cache in self._caches.values():
            cache.sweep()
        for paths in fresh.values():
            for path in reversed(paths):
                if path.waits[0].kept < len(path.cached.tokens) and path.cache.is_at_hand(path.cursors):
                    self._seat(path)

    def _isolate(self, cache: Cache, chosen: list[_Path], error: TrialError) -> None:
        """A NaN spreads through a batch. So each path of a failed pass runs again alone, on a clean cache."""
        cache.wipe()
        for wait in (wait for path in chosen for wait in path.waits):
            if wait.task.owner.done:
                continue
            if wait.suspect or self._clock:
                self._end(wait.task.owner.trial, TrialError(str(error)))
            wait.suspect = self._has_suspects = True
        self._arrange({})
