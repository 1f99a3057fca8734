"""The Machine tab: where threads would run, where they did, and what this machine offers."""

from experiments.errors import InputError, one_line
from experiments.history import store
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import POLICIES, PinningSettings
from experiments.pinning.topology import read_topology
from storage import experiments
from workbench import checkup
from workbench.charts.text import shorten
from workbench.ui.kit.machine_map import machine_map_html
from workbench.ui.kit.panel import Actions, Fields, Reply, macros
from workbench.ui.kit.privacy import unless_it_has_a_path
from workbench.ui.machine.observed import observations
from workbench.ui.shell import Shell

LISTED = 200


def _open(shell: Shell, fields: Fields) -> Reply:
    helps = {name: field.description for name, field in PinningSettings.model_fields.items()}
    policies = {policy: policy for policy in POLICIES}
    page = macros("machine/tab").page(fields, helps, policies, _planned(fields), _observed(shell, fields))
    return Reply({"all": page})


def _address(fields: Fields) -> dict[str, str]:
    return {name: fields[name] for name in (*PinningSettings.model_fields, "experiment", "config")}


def _findings(*_: object) -> Reply:
    found = [each._replace(detail=unless_it_has_a_path(each.detail)) for each in checkup.findings()]
    return Reply({"all": macros("machine/tab").findings(found)})


def _planned(fields: Fields) -> str:
    topology, plan, problem = read_topology(), None, ""
    given = {name: text for name in PinningSettings.model_fields if (text := fields[name].strip())}
    try:
        plan = make_plan(topology, PinningSettings.parse(given))
    except InputError as error:
        problem = one_line(error)
    thread_cpus = [placement.thread_cpus for placement in plan.placements] if plan else []
    return macros("machine/tab").plan(machine_map_html(topology, thread_cpus), plan, problem)


def _observed(shell: Shell, fields: Fields) -> str:
    db, configs, seen, problem = shell.db, {}, [], ""
    records = [record for record in store.search(db, limit=LISTED) if record.ok]
    try:
        if wanted := fields["experiment"] or (records and records[0].id):
            records.append(record := store.find(db, wanted))
            stored = experiments.configurations(db, record.id)
            configs = {f"{record.id}.{at}": shorten(config.name, 70) for at, config in enumerate(stored)}
            position = int(fields["config"].partition(".")[2]) if fields["config"] in configs else 0
            seen = observations(db, record.id, position) if configs else []
            fields = fields.but(experiment=record.id)
    except InputError as error:
        problem = one_line(error)
    names = {record.id: f"#{record.id} {shorten(record.name, 60)}" for record in records}
    return macros("machine/tab").observed(fields, names, configs, seen, problem)


PANELS: dict[str, Actions] = {
    "machine": {
        "open": _open,
        "plan": lambda _, fields: Reply({"plan": _planned(fields)}, address=_address(fields)),
        "observe": lambda shell, fields: Reply(
            {"observed": _observed(shell, fields)}, address=_address(fields)
        ),
    },
    # A panel of its own, so that the maps do not wait for the probes.
    "findings": {"open": _findings},
}
