"""A method's coroutines, run in a fixed order with no event loop."""

import inspect
import traceback
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from typing import Any, TypeVar

from experiments import limits
from experiments.decoding.cache import Cursor
from experiments.decoding.logprobs import Row
from experiments.errors import Cancelled, TrialError

T = TypeVar("T")
Job = Coroutine[Any, Any, Any]


class Fatal(BaseException):
    """Ends a trial, whatever its method catches."""


class Wait:
    """A branch's wait for the logits that follow each of its tokens from index `first` on."""

    __slots__ = ("charged", "cursor", "first", "kept", "suspect", "take", "task", "tokens")
    task: "Task"

    def __init__(
        self, cursor: Cursor, tokens: list[int], first: int, take: Callable[[int, Row], None]
    ) -> None:
        self.cursor, self.tokens, self.first, self.take = cursor, tokens, first, take
        self.kept = self.charged = cursor.reach(tokens, first)
        """How many of the tokens need no evaluating, and how many its trial has paid for."""
        self.suspect = False
        """It was in a pass that failed, and runs alone to show whose fault that was."""

    def __await__(self) -> Generator["Wait", None, None]:
        yield self


class _Gathering:
    def __init__(self, jobs: tuple[Job, ...]) -> None:
        self.jobs, self.left = jobs, len(jobs)
        self.results: list[Any] = [None] * len(jobs)
        self.error: Exception | None = None


@types.coroutine
def _suspend(gathering: _Gathering) -> Generator[_Gathering, None, None]:
    yield gathering


async def gather(*coroutines: Coroutine[Any, Any, T]) -> list[T]:
    """Run these side by side, so that their branches share forward passes. Returns their results in order."""
    for each in coroutines:
        if not inspect.iscoroutine(each):
            raise TrialError(f"gather takes coroutines, as in gather(*calls), and got {type(each).__name__}")
    if not coroutines:
        return []
    await _suspend(gathering := _Gathering(coroutines))
    if gathering.error:
        raise gathering.error
    return gathering.results


class Task:
    __slots__ = ("coroutine", "gathering", "owner", "parent", "place", "waited")

    def __init__(self, coroutine: Job, owner: "Tasks", parent: "Task | None" = None, place: int = 0) -> None:
        self.coroutine, self.owner, self.parent, self.place = coroutine, owner, parent, place
        self.gathering: _Gathering | None = None
        self.waited: int = parent.waited if parent else 0
        """The waits, one after another, that led to where it is."""


class Tasks:
    """One trial's coroutines."""

    def __init__(self, trial: Any, coroutine: Job, max_tokens: int) -> None:
        self.trial = trial
        self.root = Task(coroutine, self)
        self.result: Any = None
        self.done = False
        self._open = {self.root: None}
        self._most_waits = limits.METHOD_WAITS.most * max(max_tokens, 4)

    def resume(self, task: Task) -> list[Wait]:
        """Run it, and all that this sets going, as far as they get. Raises what the method does not catch."""
        waits, ready = [], deque([task])
        while ready:
            task = ready.popleft()
            try:
                asked = task.coroutine.send(None)
            except StopIteration as end:
                self._finish(task, end.value, None, ready)
            except Exception as error:
                if task.parent is None or isinstance(error, Cancelled):
                    raise
                self._finish(task, None, error, ready)
            else:
                if type(asked) is Wait:
                    task.waited += 1
                    if task.waited > self._most_waits:
                        _refuse(task, f"it has not ended after {self._most_waits:,} forward passes in a row")
                    asked.task = task
                    waits.append(asked)
                elif type(asked) is _Gathering:
                    task.gathering = asked
                    children = [Task(job, self, task, place) for place, job in enumerate(asked.jobs)]
                    self._open |= dict.fromkeys(children)
                    ready += children
                else:
                    _refuse(task, "it awaited something that is neither a branch's nor workbench.gather")
        return waits

    def _finish(self, task: Task, result: Any, error: Exception | None, ready: deque[Task]) -> None:
        del self._open[task]
        if (parent := task.parent) is None:
            self.result, self.done = result, True
            return
        gathering = parent.gathering
        assert gathering is not None
        gathering.results[task.place], gathering.error = result, gathering.error or error
        gathering.left -= 1
        parent.waited = max(parent.waited, task.waited)
        if not gathering.left:
            parent.gathering = None
            ready.append(parent)

    def close(self) -> None:
        self.done, self.result = True, None
        while self._open:
            with suppress(Exception, SystemExit, Fatal):
                self._open.popitem()[0].coroutine.close()


def _refuse(task: Task, cause: str) -> None:
    """The error is raised inside the coroutine, so that it gets the line that the method is at."""
    with suppress(StopIteration):
        task.coroutine.throw(Fatal(cause))
    raise Fatal(cause)


def place_of(error: BaseException, file: str) -> str | None:
    """The innermost line of this file that the error came through."""
    lines = [
        line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file
    ]
    return f"{file}, line {lines[-1]}" if lines else None
