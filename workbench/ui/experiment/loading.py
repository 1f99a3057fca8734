"""Where an experiment in the form comes from: a preset, a stored one, the Playground, or a file's text."""

from collections.abc import Mapping
from typing import NamedTuple

from experiments.errors import InputError
from experiments.history import cloning, store
from experiments.jobs.extend import why_not_extendable
from experiments.presets import catalog
from experiments.spec import documents, files
from experiments.spec.prompts.source import PromptSource
from experiments.spec.text_files import read_text
from storage.database import Database
from workbench.ui.experiment import prompts
from workbench.ui.experiment.form import Form, extend, to_form


class Loaded(NamedTuple):
    form: Form
    message: str
    is_stored: bool = False
    """Whether it can be loaded again, as a preset can."""


def from_params(db: Database, params: Mapping[str, str]) -> Loaded | None:
    if name := params.get("preset"):
        form = from_text(read_text(catalog.preset_file(name)), name, {}, name).form
        return Loaded(form, f"Preset {name}: {catalog.presets()[name]}", is_stored=True)
    if number := params.get("clone") or params.get("extend"):
        record = store.find(db, number)
        experiment = cloning.clone(db, record)
        listed = prompts.of_list(experiment.prompts, f"experiment-{record.id}-prompts")
        form = to_form(experiment, listed)
        if params.get("clone"):
            return Loaded(form, f"Loaded a copy of experiment {record.id}.", is_stored=True)
        if refusal := why_not_extendable(db, record):
            raise InputError(refusal)
        extend(form, record.id)
        told = f"Loaded experiment {record.id}. Add prompts, seeds or configurations to it."
        return Loaded(form, told, is_stored=True)
    if params.get("draft"):
        return from_text(params["draft"], "the Playground's columns", {})
    return None


def from_text(text: str, source: str, uploaded: Mapping[str, str], name: str | None = None) -> Loaded:
    """`uploaded` has the form's uploads so far, which stand in for the files that the text names."""
    data = documents.parse(text)
    if isinstance(data, dict) and name:
        data = {"name": name} | data
    if not (isinstance(data, dict) and isinstance(keys := data.get("prompts"), dict)):
        return Loaded(to_form(files.from_data(data, None)), f"Loaded {source}.")
    PromptSource.parse(keys, "prompts")
    experiment = files.from_data(data | {"prompts": ["-"]}, None)
    listed = prompts.with_examples(prompts.of_source(keys, uploaded), data.get("shots"))
    lacking = [file for file in prompts.files_named(keys) if file not in listed["uploads"]]
    rest = f" It reads {' and '.join(lacking)}: upload {'those files' if lacking[1:] else 'that file'} too."
    return Loaded(to_form(experiment, listed), f"Loaded {source}.{rest if lacking else ''}")
