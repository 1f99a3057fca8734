"""Which experiments and configurations a panel shows, as fields that are short enough for an address.

A configuration is written as its experiment's id and its position there: `7.0` is the first of experiment 7.
"""

import functools
from collections.abc import Sequence

from experiments.errors import InputError
from experiments.history import store
from experiments.history.configs import chosen_configs
from storage.database import Database
from workbench.exporting import Selection
from workbench.ui.kit.panel import Fields

FIELDS = ("ids", "only", "baseline", "margin")
NONE_OF = ".none"
"""After an experiment's id in `only`: of its configurations, none but those that are listed too."""


def config_names(db: Database, ids: Sequence[int]) -> dict[str, str]:
    return {f"{number}.{at}": config.name for (number, at), config in chosen_configs(db, ids).items()}


def chosen_ids(db: Database, fields: Fields) -> list[int]:
    return list(dict.fromkeys(store.find(db, each).id for each in fields.many("ids")))


def selection_of(db: Database, fields: Fields) -> Selection:
    """An experiment none of whose configurations is in `only` is taken whole, unless `NONE_OF` says not."""
    if not (ids := chosen_ids(db, fields)):
        raise InputError("choose at least one experiment")
    names = config_names(db, ids)
    for key in (*fields.many("only"), *fields.many("baseline")):
        if key not in names and not key.endswith(NONE_OF) and key.partition(".")[0] in map(str, ids):
            raise InputError(f"there is no configuration {key[:40]}")
    ticked = [key for key in fields.many("only") if key in names]
    narrowed = {key.partition(".")[0] for key in fields.many("only")}
    kept = {*ticked, fields["baseline"]}
    only = [name for key, name in names.items() if key in kept or key.partition(".")[0] not in narrowed]
    if names and not only:
        raise InputError("choose at least one configuration")
    baseline = names.get(fields["baseline"])
    return Selection(db, ids, only if len(only) < len(names) else (), baseline, _margin(fields["margin"]))


def _margin(percent: str) -> float | None:
    if not percent:
        return None
    try:
        if 0 < float(percent) < 100:
            return float(percent) / 100
    except ValueError:
        pass
    raise InputError(f"the margin must be a percentage above 0 and below 100, got {percent[:40]!r}")


def fields_of(selection: Selection) -> Fields:
    names = config_names(selection.db, selection.ids)
    chosen = set(selection.only)
    only = [key for key, name in names.items() if name in chosen]
    present = {key.partition(".")[0] for key in only}
    only += [f"{number}{NONE_OF}" for number in selection.ids if only and str(number) not in present]
    return Fields(
        ids=",".join(map(str, selection.ids)),
        only=",".join(only),
        baseline=next((key for key, name in names.items() if name == selection.baseline), ""),
        margin=f"{100 * selection.margin:g}" if selection.margin else "",
    )


def on_screen(db: Database, fields: Fields) -> Selection:
    """The trials are read once for each value of `loaded`, so that a view's parts agree and are quick."""
    return _loaded(db, tuple((name, fields[name]) for name in ("loaded", *FIELDS)))


@functools.lru_cache(maxsize=4)
def _loaded(db: Database, fields: tuple[tuple[str, str], ...]) -> Selection:
    return selection_of(db, Fields(fields))
