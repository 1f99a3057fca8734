"""The configurations of stored experiments, under the names that a study gives them."""

from collections.abc import Collection, Sequence

from experiments.analysis.study import Config
from experiments.errors import InputError, suggestion
from experiments.history import store
from storage.database import Database


def chosen_configs(
    db: Database, experiment_ids: Sequence[int], only: Collection[str] = ()
) -> dict[tuple[int, int], Config]:
    """By experiment and position; all, if `only` is empty. With several experiments, names gain an id."""
    found = {}
    for number in experiment_ids:
        prefix = f"#{number} " if len(experiment_ids) > 1 else ""
        for position, config in enumerate(store.config_records(db, number)):
            baseline = config.baseline and prefix + config.baseline
            found[number, position] = Config(
                prefix + config.name, prefix + config.family, config.point, config.settings, baseline
            )
    names = [config.name for config in found.values()]
    for name in only:
        if name not in names:
            raise InputError(f"unknown configuration {name!r}: {suggestion(name, names)}")
    return {key: config for key, config in found.items() if not only or config.name in only}
