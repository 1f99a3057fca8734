"""The form that adds prompts, seeds, sweep values or a configuration to a stored experiment."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.history import searches, store
from experiments.jobs.extend import plan_addition
from experiments.presets import catalog
from experiments.spec import documents
from experiments.spec.expansion import expand
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.guesses import Unmapped
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.readers import no_files, read_prompts, resolve
from experiments.spec.prompts.source import PromptSource
from experiments.spec.tuning_plan import body_of
from storage import growth
from storage.database import Database
from storage.records import ExperimentRecord
from workbench.ui.kit import uploads
from workbench.ui.kit.panel import Fields, Reply, blame, macros
from workbench.ui.settings.seeds import parse_seeds, seeds_text
from workbench.ui.shell import Shell

STATE = ("grow", "to", "file")
"""`grow` opens the form. With `to` it names what an offer asks more of."""


def form(db: Database, record: ExperimentRecord, stored: Experiment, fields: Fields) -> str:
    first = _offered(stored, fields)
    # Once an extension is stored the key is another, and so the form is empty. A refused one stays as typed.
    draft = f"extend-{record.uuid}-{len(growth.extensions_of(db, record.id))}"
    sets = {name: name for name in catalog.prompt_sets()}
    told = _outlook(db, record, stored, first)
    return macros("history/extending").form(
        record, stored, seeds_text(stored.seeds), sets, first, draft, told
    )


def preview(shell: Shell, fields: Fields) -> Reply:
    record = store.find(shell.db, fields["id"])
    return Reply({"outlook": _outlook(shell.db, record, store.experiment_of(shell.db, record), fields)})


def described(db: Database, record: ExperimentRecord, stored: Experiment, fields: Fields) -> Experiment:
    """The stored experiment with all that the form adds, as its file would be after the same edits."""
    search = searches.search_of(db, record)
    seen = store.experiment_of(db, search).prompts if search else ()
    keys: dict[str, Any] = {"prompts": (*stored.prompts, *_prompts(stored, seen, fields))}
    with blame("seeds"):
        keys["seeds"] = tuple(dict.fromkeys([*stored.seeds, *parse_seeds(fields["seeds"])]))
    for key in ("repeats", "latency_sample"):
        keys[key] = getattr(stored, key) if fields.whole(key) is None else fields.whole(key)
        if keys[key] < getattr(stored, key):
            with blame(key):
                raise InputError(f"it has {getattr(stored, key):,} already, and an extension only adds")
    keys["sweep"] = {
        axis: _values(old, fields, f"axis_{at}") for at, (axis, old) in enumerate(stored.sweep.items())
    }
    if (name := fields["new_name"].strip()) or fields["new_settings"].strip():
        configs = stored.configs or {"default": {}}
        with blame("new_name"):
            if not name or name in configs:
                raise InputError(f"there is a configuration {name!r} already" if name else "give it a name")
        with blame("new_settings"):
            keys["configs"] = configs | {name: overrides(fields["new_settings"])}
            expand(_checked(stored.model_copy(update={"configs": keys["configs"]})))
    return _checked(stored.model_copy(update=keys))


def overrides(text: str) -> dict[str, Any]:
    found = documents.parse(text) or {}
    if not isinstance(found, dict):
        raise InputError("write each override as NAME: VALUE on a line of its own, as in rope: numpy")
    return {str(name): value for name, value in found.items()}


def _checked(experiment: Experiment) -> Experiment:
    return Experiment.parse(dict(experiment))


def _offered(stored: Experiment, fields: Fields) -> Fields:
    """The form's first values. What has been typed since comes back from the browser's draft."""
    first, total = Fields({name: fields[name] for name in STATE}), fields.whole("to")
    if total and fields["grow"] == "seeds" and total > len(stored.seeds):
        start = max(stored.seeds) + 1
        return first.but(seeds=f"{start}-{start + total - len(stored.seeds) - 1}")
    if total and fields["grow"] in ("repeats", "latency_sample"):
        return first.but(**{fields["grow"]: total})
    return first.but(most=total) if total and fields["grow"] == "prompts" else first


def _outlook(db: Database, record: ExperimentRecord, stored: Experiment, fields: Fields) -> str:
    draw = macros("history/extending")
    try:
        addition = plan_addition(db, record, described(db, record, stored, fields))
    except InputError as error:
        return draw.outlook(record, 0, [str(error)])
    warnings = addition.warnings if addition.trials else []
    if (most := fields.whole("most")) and (has := len(addition.extension.experiment.prompts)) < most:
        warnings = [*warnings, f"that makes {has:,} prompts, and {most:,} are asked for"]
    return draw.outlook(record, len(addition.trials), warnings)


def _prompts(stored: Experiment, seen: Sequence[Prompt], fields: Fields) -> list[Prompt]:
    """Those that are new, so a file may hold the stored ones too, and those that its search has `seen`."""
    with blame("prompts"):
        lines = enumerate(fields["prompts"].split("\n"), 1)
        offered = [Prompt.parse(line, f"line {number}") for number, line in lines if line.strip()]
    with blame("prompt_file"):
        offered += _read_as_stored(stored, uploads.find(fields["file"])) if fields["file"] else []
    with blame("set"):
        offered += read_prompts(catalog.prompt_set_file(fields["set"])) if fields["set"] else []
    known = set(map(body_of, (*stored.prompts, *seen)))
    examples = {shot.text for prompt in stored.prompts for shot in prompt.shots}
    new = [prompt for prompt in offered if body_of(prompt) not in known and prompt.text not in examples]
    most = fields.whole("most")
    return new if most is None else new[: max(most - len(stored.prompts), 0)]


def _read_as_stored(stored: Experiment, path: Path) -> list[Prompt]:
    """By the stored mapping, or by the usual names if the file lacks the mapping's fields."""
    for mapping in (stored.mapping, {}):
        keys = PromptSource.parse({**mapping, "file": path.name})
        with suppress(Unmapped):
            return resolve(keys, no_files, Listener()).prompts(path, mode=stored.mode)
    raise InputError(
        f"{path.name} has neither the fields that this experiment's prompts came from, nor one named prompt: "
        "extend it under Experiment, where you can choose the fields"
    )


def _values(stored: Sequence[Any], fields: Fields, name: str) -> list[Any]:
    with blame(name):
        values = list(stored)
        typed = documents.parse(f"[{fields[name]}]")
        if not isinstance(typed, list):
            raise InputError("write the values with commas between")
        for value in typed:
            values += [] if value in values else [value]
        return values
