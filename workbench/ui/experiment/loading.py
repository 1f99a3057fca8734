"""Where an experiment in the form comes from: a preset, a stored one, the Playground, or a file's text."""

import io
from collections.abc import Mapping
from typing import NamedTuple

from experiments.history import store
from experiments.presets import catalog
from experiments.spec import documents, files
from experiments.spec.experiment import Experiment
from storage.database import Database
from workbench.exporting import Selection, export
from workbench.ui.experiment import prompts
from workbench.ui.experiment.form import Form, to_form
from workbench.ui.experiment.prompts import Upload


class Loaded(NamedTuple):
    form: Form
    upload: Upload | None
    message: str


def from_params(db: Database, params: Mapping[str, str]) -> Loaded | None:
    if params.get("preset"):
        name = params["preset"]
        return _loaded(files.load(catalog.preset_file(name)), f"Preset {name}: {catalog.presets()[name]}")
    if params.get("clone"):
        number = store.find(db, params["clone"]).id
        export(Selection(db, [number]), file := io.BytesIO(), "yaml")
        return from_text(file.getvalue().decode(), f"a copy of experiment {number}", None)
    if params.get("draft"):
        return from_text(params["draft"], "the Playground's columns", None)
    return None


def from_text(text: str, source: str, upload: Upload | None, name: str | None = None) -> Loaded:
    """A browser may not read the prompt file that an experiment names, so that comes by `upload`."""
    data = documents.parse(text)
    if isinstance(data, dict) and name:
        data = {"name": name} | data
    listed = data.get("prompts") if isinstance(data, dict) else None
    if not (isinstance(listed, dict) and list(listed) == ["file"]):
        return _loaded(files.from_data(data, None), f"Loaded {source}.")
    form, _ = to_form(files.from_data(data | {"prompts": ["-"]}, None))
    form.setup["prompts"] = {"source": "file", "typed": []}
    if upload and upload.name == str(listed["file"]).rpartition("/")[2]:
        form.setup["prompts"]["file"] = prompts.preview(*upload)
        return Loaded(form, upload, f"Loaded {source}.")
    return Loaded(form, None, f"Loaded {source}. Its prompts are in {listed['file']}: upload that file too.")


def _loaded(experiment: Experiment, message: str) -> Loaded:
    return Loaded(*to_form(experiment), message)
