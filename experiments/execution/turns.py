"""A job's units, with the machine offered to others between them."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby
from time import monotonic

from experiments.execution import locks
from experiments.execution.work import Work
from experiments.execution.workers import PAUSE_AFTER_S

RETURN_SHARE = 0.1
"""Reloading and warming up may take this much of a study's turn. A dearer return makes its turns longer."""

_seconds_per_token: dict[str, float] = {}
"""From this process's last unit of each kind, over the tokens that it was allowed."""


def taking_turns(units: Iterable[Work], warm_up: Callable[[Work], None]) -> Iterator[Work]:
    """The same units in the same order. `warm_up` comes before a timed one, if others have run meanwhile."""
    turn = locks.current_turn()
    if turn is None:
        yield from units
        return
    warmed_at, begun = turn.returns, False
    for neighbours in _neighbours(units):
        for place, work in enumerate(neighbours):
            unit_s = _seconds(work)
            pair_s = None if unit_s is None else unit_s * (len(neighbours) - place)
            if work.kind not in ("single", "round"):
                unit_s = min(unit_s or PAUSE_AFTER_S, PAUSE_AFTER_S)
            if begun:
                turn.give_way(unit_s, pair_s, paired=place > 0)
            else:
                turn.begin(unit_s, pair_s)
            begun = True
            # A round warms its workers itself, and a batch is not timed.
            if warmed_at != turn.returns and work.kind == "single":
                started, warmed_at = monotonic(), turn.returns
                warm_up(work)
                turn.length_s = max(locks.TURN_S, (monotonic() - started) / RETURN_SHARE)
            started = monotonic()
            yield work
            _seconds_per_token[_kind_of(work)] = (monotonic() - started) / _tokens(work)


def _neighbours(units: Iterable[Work]) -> Iterator[list[Work]]:
    """The shortest runs of units that part no configuration from those that it is compared with."""
    for _, grouped in groupby(units, lambda work: (work.kind, work.block, _case(work)[0])):
        block = list(grouped)
        left: Counter[Hashable] = Counter(map(_case, block))
        run: list[Work] = []
        begun: set[Hashable] = set()
        for work in block:
            run.append(work)
            begun.add(case := _case(work))
            left[case] -= 1
            if not any(left[each] for each in begun):
                yield run
                run, begun = [], set()


def _case(work: Work) -> tuple[Hashable, ...]:
    key = work.conversations[0].trials[0][1]
    return (key.repeat, key.prompt_index, key.seed) if work.kind == "single" else (key.repeat,)


def _kind_of(work: Work) -> str:
    return json.dumps([work.kind, work.preflight.hashes])


def _tokens(work: Work) -> int:
    return work.settings["max_tokens"] * sum(len(talk.trials) for talk in work.conversations) or 1


def _seconds(work: Work) -> float | None:
    pace = _seconds_per_token.get(_kind_of(work))
    return None if pace is None else pace * _tokens(work)
