"""The experiment that one page is building. All here follows from its form, so none of it can be lost."""

import json
import re
import threading
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from experiments.errors import EXPECTED, InputError, one_line
from experiments.jobs import estimate
from experiments.jobs.estimate import Estimate
from experiments.jobs.outline import Outline, outline
from experiments.spec import documents, files
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from storage.database import Database
from workbench.ui.experiment import prompts, reading
from workbench.ui.experiment.activity import Activity
from workbench.ui.experiment.form import Form, base_over, blaming, follow_task, to_data
from workbench.ui.experiment.models import Findings
from workbench.ui.experiment.reading import Reading
from workbench.ui.kit.panel import Blamed

_NEEDS_CODE = (
    "These prompts are checked by running the model's code, in a sandbox: tick “Run generated code”."
)


@dataclass
class Draft:
    lock: threading.RLock = field(default_factory=threading.RLock)
    """Held to read a form or to show the result, since a slow edit's request overlaps the next."""
    findings: Findings = field(default_factory=Findings)
    reading: Reading = field(default_factory=Reading)
    experiment: Experiment | None = None
    """None while the form does not make one. `problem` may be set even if it does."""
    outline: Outline | None = None
    extends: int | None = None
    estimate: Estimate | None = None
    is_timed: bool = False
    """Whether the estimate rests on stored trials alone."""
    problem: Blamed | None = None
    activity: Activity | None = None
    """The check or the start that this very experiment last had."""
    _source: dict[str, Any] | None = None
    _read_from: str = ""

    def read(self, db: Database, form: Form, drawn_seed: int, afresh: bool = False) -> bool:
        """Validate every combination, as far as that needs no model. Returns whether it changed the form.

        A download that failed is tried again only `afresh`.
        """
        experiment, planned, problem, before = None, None, None, dict(form.columns)
        extends = form.setup.get("extends")
        try:
            with blaming(form):
                listed = self._prompts(form, afresh)
                experiment = Experiment.parse(to_data(form, drawn_seed) | listed)
                runs_code = experiment.mode != "likelihood" and any(
                    p.check == "tests" for p in experiment.prompts
                )
                if runs_code and not experiment.run_code:
                    raise Blamed(_NEEDS_CODE, "run_code")
                planned = outline(db, experiment, extends)
        except EXPECTED as error:
            problem = error if isinstance(error, Blamed) else Blamed(one_line(error), "")
        if (experiment, extends) != (self.experiment, self.extends):
            self.activity = None
        self.experiment, self.outline, self.extends, self.problem = experiment, planned, extends, problem
        self.estimate_time(db)
        return form.columns != before

    def _prompts(self, form: Form, afresh: bool) -> dict[str, Any]:
        value = form.setup["prompts"]
        keys = value.get(value["source"])
        if not (isinstance(keys, dict) and keys.get(value["source"])):
            self._source, self._read_from, self.reading = None, "", Reading()
            follow_task(form, {})
            return prompts.to_data(value)
        seed = Experiment.parse({"prompts": "-", "order_seed": form.keys.get("order_seed")}).order_seed
        wanted = json.dumps([keys, value["uploads"], seed, mode := form.keys.get("mode")])
        if wanted != self._read_from or (afresh and self.reading.error):
            self.reading, self._read_from = reading.read(keys, value["uploads"], seed, mode), wanted
        read, self._source = self.reading, keys
        if read.offers:
            follow_task(form, read.base)
        if read.error:
            raise read.error if isinstance(read.error, Blamed) else Blamed(str(read.error), "prompts")
        return prompts.to_data(value) | {"prompts": read.prompts, "mapping": read.mapping}

    def estimate_time(self, db: Database) -> None:
        if self.outline is None:
            self.estimate = None
        else:
            stored = estimate.stored_paces(db, self.configs)
            self.estimate = estimate.estimate(self.outline, self.findings.paces | stored)
            self.is_timed = all(estimate.pace_key(each.settings.stored()) in stored for each in self.configs)

    @property
    def configs(self) -> list[Configuration]:
        return self.outline.configs if self.outline else []

    @property
    def is_incomplete(self) -> bool:
        return isinstance(self.problem, prompts.Incomplete)

    def warnings(self) -> list[str]:
        doubts = files.doubts(self.experiment) if self.experiment else ()
        return list(dict.fromkeys([*self.reading.warnings, *doubts]))

    def valid(self) -> Experiment:
        if self.experiment is None or self.problem:
            raise self.problem or InputError("there is no experiment yet")
        return self.experiment

    def file(self, form: Form, whole: bool = False) -> str:
        """The equivalent file. It names an upload, unless it must be `whole`."""
        if self.experiment is None:
            return ""
        value = form.setup["prompts"]
        if self._source is None or (whole and prompts.files_named(self._source)):
            return files.to_yaml(self.experiment)
        base = base_over(self.reading.base, self.experiment.base)
        bare = Experiment.parse({"prompts": "-"}).prompts
        data = files.to_data(
            self.experiment.model_copy(update={"prompts": bare, "mapping": {}, "base": base})
        )
        return documents.dump(data | prompts.to_data(value))

    def file_name(self) -> str:
        words = re.findall(r"\w+", self.experiment.name.lower()) if self.experiment else []
        return ("-".join(words)[:60] or "experiment") + ".yaml"


@lru_cache(maxsize=16)
def draft_of(key: str) -> Draft:
    """Of the page whose field `key` this is."""
    return Draft()
