"""What only the real models can tell: that an experiment runs, its pace, and its prompts' final text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from experiments.children.control import Control
from experiments.decoding.prompting import raw_text
from experiments.engine.settings import ModelSettings
from experiments.execution.host import Executor
from experiments.execution.work import case_of
from experiments.jobs import dry_run, estimate
from experiments.jobs.estimate import Pace
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.settings import Settings

_WORDING = {"model", "revision", "template", "system", "thinking", "thinking_budget", "template_args"}


def _file_of(settings: ModelSettings) -> tuple[str, str | None, str]:
    return settings.model, settings.revision, settings.quant


@dataclass
class Findings:
    paces: dict[str, Pace] = field(default_factory=dict)
    _known: set[tuple[str, str | None, str]] = field(default_factory=lambda: {_file_of(ModelSettings())})
    _rendered: tuple[object, list[str]] = (None, [])

    def may_load(self, configs: Sequence[Configuration]) -> bool:
        """Unasked: only the default model and those already checked, since another name may be half typed."""
        return all(
            _file_of(model) in self._known for each in configs for model in each.settings.models().values()
        )

    def texts(self, experiment: Experiment, settings: Settings) -> list[str] | None:
        """The first prompts as the model gets them, if that is known."""
        if settings.template == "raw":
            return self.plain_texts(experiment.prompts)
        return self._rendered[1] if self._rendered[0] == _wording(experiment, settings) else None

    @staticmethod
    def plain_texts(prompts: Sequence[Prompt]) -> list[str]:
        return [raw_text(case_of(prompt, 0).messages) for prompt in prompts[: dry_run.SHOWN]]

    def look(
        self, executor: Executor, experiment: Experiment, configs: list[Configuration], control: Control,
        times: bool, whole: bool,
    ) -> None:  # fmt: skip
        """Word the first prompts. With `times`, also check some or the `whole` list, and time a step."""
        with executor.reserved(control):
            if times:
                control.listener.progress("Checking every configuration against its model")
                some = None if whole else dry_run.telling_prompts(experiment)
                self.paces |= estimate.measured_paces(executor, experiment, configs, control, some)
            texts = dry_run.rendered(executor, experiment, configs, control)
        self._rendered = _wording(experiment, configs[0].settings), texts
        self._known |= {_file_of(model) for each in configs for model in each.settings.models().values()}


def _wording(experiment: Experiment, settings: Settings) -> object:
    return experiment.prompts[: dry_run.SHOWN], settings.model_dump(include=_WORDING)
