"""What the server knows of the experiment that one page is building."""

import re
import secrets
from collections.abc import Iterator
from concurrent.futures import wait
from dataclasses import dataclass, field
from functools import lru_cache

from experiments.children.control import Control, Listener
from experiments.engine.settings import ModelSettings
from experiments.errors import EXPECTED, Cancelled, InputError, one_line
from experiments.execution.host import Executor
from experiments.jobs import estimate
from experiments.jobs.queue import Queue
from experiments.spec import documents, files
from experiments.spec.expansion import Configuration, expand, trials_per_configuration
from experiments.spec.experiment import Experiment
from storage.database import Database
from workbench.ui.experiment.form import Form, from_form
from workbench.ui.experiment.prompts import MOST_TYPED, Upload


@dataclass
class _Check(Listener):
    """A check against the real models, under way or ended."""

    message: str = "Waiting for the jobs that came first"
    warnings: list[str] = field(default_factory=list)
    state: str = "running"
    """Then passed or failed."""

    def progress(self, message: str, fraction: float | None = None) -> None:
        self.message = f"{message} ({fraction:.0%})" if fraction else message

    def warning(self, message: str) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, message]))


@dataclass
class Draft:
    upload: Upload | None = None
    experiment: Experiment | None = None
    """None while the form does not make one. `problem` may be set even if it does."""
    configs: list[Configuration] = field(default_factory=list)
    problem: str = ""
    paces: dict[str, estimate.Pace] = field(default_factory=dict)
    check: _Check | None = None
    started: int | None = None
    """The job that this very experiment last became."""
    _prompts: dict[str, str] | None = None
    _seed: int | None = None

    def read(self, db: Database, form: Form) -> None:
        """Validate every combination, as far as that needs no model. A change drops the last check."""
        self._seed = self._seed or 1 + secrets.randbelow(2**31)
        experiment, configs, problem = None, [], ""
        try:
            experiment = from_form(form, self.upload, self._seed)
            configs = expand(experiment)
            self.paces = self.paces | estimate.stored_paces(db, configs)
        except EXPECTED as error:
            problem = one_line(error)
        if experiment != self.experiment:
            self.check = self.started = None
        self.experiment, self.configs, self.problem = experiment, configs, problem
        listed = form.setup["prompts"]
        self._prompts = {"set": listed.get("set")} if listed["source"] == "set" else None
        if listed["source"] == "file" and self.upload and len(self.upload.prompts) > MOST_TYPED:
            self._prompts = {"file": self.upload.name}

    def file(self, whole: bool) -> str:
        """The equivalent file. Unless it must be `whole`, it only names a long list of prompts."""
        if self.experiment is None:
            return ""
        if self._prompts is None or (whole and "file" in self._prompts):
            return files.to_yaml(self.experiment)
        shortened = self.experiment.model_copy(update={"prompts": self.experiment.prompts[:1]})
        return documents.dump(documents.parse(files.to_yaml(shortened)) | {"prompts": self._prompts})

    def file_name(self) -> str:
        words = re.findall(r"\w+", self.experiment.name.lower()) if self.experiment else []
        return ("-".join(words)[:60] or "experiment") + ".yaml"

    def seconds(self) -> float | None:
        if self.experiment is None:
            return None
        return estimate.estimate(self.experiment, self.configs, self.paces).seconds

    def wants_a_pace(self) -> bool:
        """Whether to check unasked: only on the default model, since another may be half typed."""
        default = ModelSettings()
        usual = all(
            (each.model, each.revision, each.quant) == (default.model, default.revision, default.quant)
            for each in (config.settings for config in self.configs)
        )
        return bool(self.configs) and usual and self.check is None and self.seconds() is None

    def measure(self, queue: Queue) -> Iterator[None]:
        """Check against the real models, and time a few steps. Yields on news. An edit or a start ends it."""
        experiment, configs = self.experiment, self.configs
        if experiment is None or self.problem:
            return
        check = self.check = _Check()
        control = Control(check, lambda: self.check is not check)

        def task(executor: Executor) -> dict[str, estimate.Pace]:
            check.progress("Checking every configuration against its model")
            with executor.reserved(control):
                return estimate.measured_paces(executor, experiment, configs, control)

        future, told = queue.call(task), ""
        try:
            while not wait([future], 0.3).done:
                if self.check is not check:
                    return
                if told != (told := check.message):
                    yield
            self.paces |= future.result()
            check.state = "passed"
        except Cancelled:
            pass
        except EXPECTED as error:
            check.state, check.message = "failed", one_line(error)
        finally:
            future.cancel()
            if self.check is check and check.state == "running":
                self.check = None

    @property
    def is_checking(self) -> bool:
        return self.check is not None and self.check.state == "running"

    def stop_check(self) -> None:
        if self.is_checking:
            self.check = None

    def valid(self) -> Experiment:
        if self.experiment is None or self.problem:
            raise InputError(self.problem)
        return self.experiment

    def trials(self) -> int:
        return len(self.configs) * trials_per_configuration(self.valid())

    def turns(self) -> int:
        return sum(len(prompt.turns or "1") for prompt in self.valid().prompts)


@lru_cache(maxsize=64)
def draft_of(key: str) -> Draft:
    """Of the page whose field `key` this is. Its form says all the rest, so only an upload can be lost."""
    return Draft()
