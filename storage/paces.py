"""How fast this machine has generated, for estimates."""

from typing import Any, NamedTuple

from sqlalchemy import func, select

from storage.database import Database
from storage.tables import configs, environments, trials

_CONFIGURATIONS = 2000
_TRIALS = 30


class Timing(NamedTuple):
    step_ms: float
    prefill_ms: float
    prompt_tokens: int


def configurations(db: Database, model: str) -> list[tuple[int, int, dict[str, Any]]]:
    """The newest that name this model: each with its experiment, its position and its settings."""
    query = (
        select(configs.c.experiment_id, configs.c.position, configs.c.settings)
        .where(configs.c.settings["model"].as_string() == model)
        .order_by(configs.c.experiment_id.desc(), configs.c.position)
        .limit(_CONFIGURATIONS)
    )
    with db.read() as connection:
        return [(row.experiment_id, row.position, row.settings) for row in connection.execute(query)]


def timings(db: Database, experiment_id: int, config: int, machine: str) -> list[Timing]:
    """Of some timed trials of one configuration that ran on this machine."""
    step_ms, prefill_ms = (trials.c.measures[name].as_float() for name in ("ms_per_token", "prefill_ms"))
    here = select(environments.c.digest).where(environments.c.data[("machine", "id")].as_string() == machine)
    query = select(step_ms, prefill_ms, func.json_array_length(trials.c.prompt_token_ids)).where(
        trials.c.experiment_id == experiment_id,
        trials.c.config == config,
        trials.c.timed,
        trials.c.environment.in_(here),
        step_ms > 0,
        prefill_ms >= 0,
        trials.c.prompt_token_ids.is_not(None),
    )
    with db.read() as connection:
        return [Timing(*row) for row in connection.execute(query.limit(_TRIALS))]
