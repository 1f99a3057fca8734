"""Whether a configuration that goes on running has the users' classes that it began with."""

from collections.abc import Mapping

from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.spec.expansion import Configuration
from storage import environments, trials
from storage.database import Database


def check_plugins(
    db: Database, experiment_id: int, configs: Mapping[int, Configuration], listener: Listener
) -> None:
    """An edit may be the mending of a fault, so it gets a warning. A swap with a built-in is refused."""
    described = environments.of_experiment(db, experiment_id)
    for position, config in configs.items():
        first = next(trials.stream(db, experiment_id, trials.BULKY, config=position, status="ok"), None)
        if first is None:
            continue
        before = described[first.outcome.environment or ""].get("samplers", {})
        now = config.settings.plugin_hashes
        for name in before.keys() - now.keys():
            raise InputError(
                f"{config.name} began with a user's own {name}, and only the built-in one is here: define "
                "that class in this program first, or save it in plugins/ under WORKBENCH_HOME"
            )
        for name in now.keys() - before.keys():
            raise InputError(
                f"{config.name} began with the built-in {name}, which a plug-in now replaces: "
                "rename the plug-in"
            )
        for name in (name for name in now if now[name] != before[name]):
            listener.warning(
                f"the source of {name} has changed since {config.name} began, "
                "so its trials may mix two versions"
            )
