"""What an experiment may say in likelihood mode, and the order of its trials."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from experiments.decoding.settings import DecodingSettings
from experiments.errors import InputError
from experiments.spec.settings import Settings

if TYPE_CHECKING:
    from experiments.spec.expansion import Configuration
    from experiments.spec.experiment import Experiment

UNIT_CHARACTERS = 20_000
"""Texts go together up to this length: the baseline is loaded once for them, and a kill loses them all."""

_WORDING = ("template", "system", "thinking", "template_args")
_ENDING = ("max_tokens", "min_tokens", "stop", "ignore_eos")
"""Tasks set these, so they are passed over with a warning unless a study is about them."""

_WHY = "mode: likelihood generates nothing"


def refuse_unless_scorable(experiment: "Experiment") -> None:
    """Raises ValueError, as a validator does."""
    idle = {
        "several seeds": len(experiment.seeds) > 1,
        "arrivals": experiment.arrivals,
        "judge": experiment.judge,
        "embedder": experiment.embedder,
    }
    for name in filter(idle.get, idle):
        raise ValueError(f"{name} cannot act: {_WHY}")
    for number, prompt in enumerate(experiment.prompts, 1):
        if prompt.turns:
            raise ValueError(f"prompt {number} has turns, which need replies, and {_WHY}")


def for_scoring(name: str, settings: Settings) -> Settings:
    """A text is scored as it is, unless the chat template is asked for."""
    if "samplers" in settings.model_fields_set:
        raise InputError(f"{name}: samplers do not apply: {_WHY}, and scores the model's own distribution")
    return Settings.parse(
        settings.stored() | {"template": "chat" if settings.template == "chat" else "raw"}, name
    )


def check_settings(configs: Sequence["Configuration"], timed: bool = False) -> list[str]:
    """Refuse those that cannot act. Returns warnings. `max_tokens` acts on a `timed` sample."""
    defaults, first = Settings(), configs[0].settings
    for config in configs:
        for name in (*DecodingSettings.model_fields, "workers"):
            usual = getattr(first if name in _ENDING else defaults, name)
            if name not in _WORDING and getattr(config.settings, name) != usual:
                raise InputError(f"{config.name}: {name} cannot act: {_WHY}")
    idle = [name for name in _ENDING if getattr(first, name) != getattr(defaults, name)]
    return [
        f"{name} is passed over: {_WHY}, and scores each text whole"
        for name in idle
        if not (timed and name == "max_tokens")
    ]


def baseline_of(configs: Sequence["Configuration"], position: int) -> int | None:
    """The position of the configuration whose distributions this one's are held against."""
    wanted = configs[position].baseline
    return next((at for at, config in enumerate(configs) if config.name == wanted and at != position), None)


def runs_of_prompts(experiment: "Experiment") -> Iterator[range]:
    start = size = 0
    for index, prompt in enumerate(experiment.prompts):
        length = len(prompt.label) + sum(len(shot.text + shot.answer) for shot in prompt.shots)
        if size and size + length > UNIT_CHARACTERS:
            yield range(start, index)
            start, size = index, 0
        size += length
    yield range(start, len(experiment.prompts))
