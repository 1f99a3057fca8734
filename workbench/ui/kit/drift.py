"""Why an external RoPE backend's tokens leave native's, and the figure that shows if it is rounding."""

from dataclasses import dataclass

from experiments.analysis.samples import samples_of
from experiments.analysis.study import Config, Study
from experiments.analysis.wording import count, number
from experiments.engine.files.resolve import names_a_gguf
from experiments.errors import EXPECTED, one_line
from experiments.history.stored_trial import StoredTrial
from experiments.rope.settings import RopeSettings
from experiments.worker.drift import Drift
from workbench.ui.kit.panel import Actions, Fields, Replies, Reply, controls
from workbench.ui.kit.worker_call import worker_call
from workbench.ui.shell import Shell

ROUNDING_LOGITS = 0.01
"""With F32 weights and cache, a backend that computes what ggml computes stays well below this."""

_CASE = ["prompt", "turn", "seed"]


@dataclass(frozen=True)
class DriftNote:
    config: str
    trial: int
    """One whose tokens differ."""
    text: str
    measurable: bool
    """Whether F32 weights can be had: a GGUF file cannot be turned back."""


def drift_notes(study: Study) -> list[DriftNote]:
    """One for each quantised configuration that leaves a native one from which only its RoPE differs."""
    ok, notes = samples_of(study).ok, []
    natives = [
        (config, _apart_from_rope(config)) for config in study.configs if config.settings["rope"] == "native"
    ]
    for config in study.configs:
        if config.settings["rope"] == "native":
            continue
        own = _apart_from_rope(config)
        if (twin := next((native for native, settings in natives if settings == own), None)) is None:
            continue
        ours, theirs = (
            study.read(ok[ok["config"] == each.name].drop_duplicates(_CASE), "token_ids")
            for each in (config, twin)
        )
        both = ours.merge(theirs[[*_CASE, "token_ids"]], on=_CASE, suffixes=("", "_native"))
        differing = both[both["token_ids"] != both["token_ids_native"]]
        if (
            differing.empty
            or (quant := study.read(differing[:1], "settings")["settings"].item()["quant"]) == "f32"
        ):
            continue
        measurable = not names_a_gguf(config.settings["model"], config.settings.get("revision"))
        text = (
            f"{config.name} differs from {twin.name} in {len(differing):,} of {count(len(both), 'outputs')}. "
            f"With {quant} weights that is expected of rounding: the backends differ in the last bit, the "
            "model magnifies it, and a near tie between two tokens falls the other way."
        )
        text += "" if measurable else " Run the model's F32 version to see the drift without that."
        notes.append(DriftNote(config.name, int(differing["trial"].iloc[0]), text, measurable))
    return notes


def _apart_from_rope(config: Config) -> dict[str, object]:
    return {name: value for name, value in config.settings.items() if name not in RopeSettings.model_fields}


def _open(shell: Shell, fields: Fields) -> Reply | Replies:
    return _measure(shell, fields) if fields["automatic"] else Reply({"all": controls.measure_drift()})


def _measure(shell: Shell, fields: Fields) -> Replies:
    """Waits for its turn in the queue, and may have to convert the model first."""
    trial, doing = StoredTrial(shell.db, fields["trial"]), "Measuring the drift at F32."
    yield Reply({"all": controls.working(doing)})
    try:
        drift = yield from worker_call(shell.queue, trial.drift_at_f32, doing, "all")
    except EXPECTED as error:
        yield Reply({"all": controls.measure_drift()}, error=one_line(error))
    else:
        yield Reply({"all": controls.notice(f32_sentence(trial, drift))})


def f32_sentence(trial: StoredTrial, drift: Drift) -> str:
    before = (trial.outcome.measures or {}).get("drift_max_logit")
    text = f"With F32 weights, on the tokens of trial {trial.record.id}, the largest logit drift is "
    text += number(drift.max_logit) + (f" (as it ran: {number(before)})" if before else "")
    text += (
        f". The KL is {number(drift.kl)} nats, and the top token agrees at {drift.top1:.0%} of the steps. "
    )
    if drift.max_logit < ROUNDING_LOGITS:
        return text + "The divergence is rounding."
    return text + "That is more than rounding explains. RoPE kernels, in the Lab tab, checks each kernel."


ACTIONS: Actions = {"open": _open, "measure": _measure}
