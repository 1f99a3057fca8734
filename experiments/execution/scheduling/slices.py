"""A job's units in time slices, between which other jobs may have the machine."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby

from experiments.execution.scheduling.hold import current_hold
from experiments.execution.work import Work

PAUSE_AFTER_S = 1.0
"""An untimed unit is paused for a short job after this long. A quicker one is finished instead."""

_seconds_per_token: dict[str, float] = {}
"""From this process's last unit of each kind, over the tokens that it was allowed."""


def in_slices(units: Iterable[Work], warm_up: Callable[[Work], None]) -> Iterator[Work]:
    """The same units in the same order. `warm_up` comes before a timed one, if others have run meanwhile."""
    hold = current_hold()
    if hold is None:
        yield from units
        return
    warmed_at, begun = hold.returns, False
    for neighbours in _neighbours(units):
        for place, work in enumerate(neighbours):
            unit_s = _seconds(work)
            pair_s = None if unit_s is None else unit_s * (len(neighbours) - place)
            if work.kind not in ("single", "round"):
                unit_s = min(unit_s or PAUSE_AFTER_S, PAUSE_AFTER_S)
            if begun:
                hold.give_way(unit_s, pair_s, paired=place > 0)
            else:
                hold.begin(unit_s, pair_s)
            begun = True
            # A round warms its workers itself, and a batch is not timed.
            if warmed_at != hold.returns and work.kind == "single":
                started, warmed_at = hold.clock_s(), hold.returns
                warm_up(work)
                hold.reloaded_in(hold.clock_s() - started)
            started = hold.clock_s()
            yield work
            _seconds_per_token[_kind_of(work)] = (hold.clock_s() - started) / _tokens(work)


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
