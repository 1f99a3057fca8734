"""The next candidates of one method. They follow from the seed and the scores so far, and from nothing else.

So Optuna keeps no state between batches, and a search that was killed goes on as it would have.
"""

import hashlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from experiments.analysis.candidates import Candidate
from experiments.errors import InputError
from experiments.spec.expansion import Configuration
from experiments.spec.tuning import Range, Tune
from experiments.spec.tuning_plan import Method

DRAWS = 12
"""For each candidate. A draw is lost if it was tried before, or if its values do not go together."""
LISTED = 10_000
"""The most points of a space without fractions that are gone through once drawing finds nothing new."""

optuna.logging.set_verbosity(optuna.logging.ERROR)


def propose(method: Method, tune: Tune, seed: int, earlier: Sequence[Candidate]) -> list[Configuration]:
    """Empty once the budget is spent, or everything in the space has been tried."""
    wanted = min(tune.at_once, tune.budget - len(earlier))
    if wanted <= 0:
        return []
    tried = [candidate.point for candidate in earlier]
    found: list[Configuration] = []
    for point in itertools.chain(_drawn(method, tune, seed, earlier, wanted * DRAWS), _listed(method)):
        if point not in tried:
            tried.append(point)
            with suppress(InputError):
                found.append(method.candidate(point))
            if len(found) == wanted:
                break
    return found


def _drawn(
    method: Method, tune: Tune, seed: int, earlier: Sequence[Candidate], most: int
) -> Iterator[dict[str, Any]]:
    # Methods get the same random numbers, so that luck in the draws favours none.
    digest = hashlib.sha256(f"{seed} {len(earlier)}".encode()).digest()
    sampler = optuna.samplers.TPESampler(
        seed=int.from_bytes(digest[:4], "big"),
        n_startup_trials=min(max(tune.budget // 3, 2), 10),
        multivariate=True,
        constant_liar=True,
    )
    study = optuna.create_study(direction="maximize" if tune.maximize else "minimize", sampler=sampler)
    distributions = {path: _distribution(method, path) for path in method.space}
    for candidate in earlier:
        study.add_trial(_told(method, candidate, distributions))
    for _ in range(most):
        yield {path: _value(method, path, drawn) for path, drawn in study.ask(distributions).params.items()}


def _told(
    method: Method, candidate: Candidate, distributions: dict[str, BaseDistribution]
) -> optuna.trial.FrozenTrial:
    params = {
        path: candidate.point[path] if isinstance(axis, Range) else axis.index(candidate.point[path])
        for path, axis in method.space.items()
        if path in candidate.point
    }
    distributions = {path: distributions[path] for path in params}
    if candidate.score is None:
        return optuna.trial.create_trial(state=TrialState.FAIL, params=params, distributions=distributions)
    return optuna.trial.create_trial(
        params=params,
        distributions=distributions,
        value=candidate.score,
        constraints={"bound": candidate.excess, "degenerates": float(candidate.degenerates)},
    )


def _distribution(method: Method, path: str) -> BaseDistribution:
    axis = method.space[path]
    if not isinstance(axis, Range):
        # By position, since a choice may be a list or a mapping.
        return CategoricalDistribution(range(len(axis)))
    if path in method.whole:
        return IntDistribution(int(axis.low), int(axis.high), axis.log)
    return FloatDistribution(axis.low, axis.high, axis.log)


def _value(method: Method, path: str, drawn: Any) -> Any:
    """A fraction keeps about three digits: people will read it, and type it into other tools."""
    axis = method.space[path]
    if not isinstance(axis, Range):
        return axis[drawn]
    if path in method.whole:
        return drawn
    scale = min(axis.high - axis.low, drawn) if axis.log else axis.high - axis.low
    return min(max(round(drawn, 2 - math.floor(math.log10(scale))), axis.low), axis.high)


def _listed(method: Method) -> Iterator[dict[str, Any]]:
    axes: list[Iterable[Any]] = []
    for path, axis in method.space.items():
        if not isinstance(axis, Range):
            axes.append(axis)
        elif path in method.whole:
            axes.append(range(int(axis.low), int(axis.high) + 1)[:LISTED])
        else:
            return
    for values in itertools.islice(itertools.product(*axes), LISTED):
        yield dict(zip(method.space, values, strict=True))
