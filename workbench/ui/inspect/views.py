"""A trial's text coloured by probability, and one token in detail."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from experiments.analysis.wording import number
from experiments.decoding.inspection import TokenDetail
from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from storage.database import Database
from storage.records import ExperimentRecord
from workbench.ui.inspect.glyphs import runs, visible
from workbench.ui.widgets.best_beams import best_beams
from workbench.ui.widgets.panel import macros

LEGEND = (1, 0.5, 0.2, 0.05, 0.01, 0.001)


class Token(NamedTuple):
    position: int
    probability: str
    shade: float
    is_forced: bool


def percent(probability: float) -> str:
    return f"{number(100 * probability)}%"


def shade(logprob: float) -> float:
    """0 for a certain token, and 1 for the legend's least likely one and below."""
    return round(min(max(logprob / math.log(LEGEND[-1]), 0), 1) ** 0.8, 2)


def trial_html(db: Database, trial: StoredTrial, pieces: Sequence[bytes] | None) -> str:
    """Without `pieces`, which take the model to find, the text is plain."""
    record, key, outcome = store.find(db, trial.record.experiment_id), trial.record.key, trial.outcome
    prompt = store.experiment_of(db, record).prompts[key.prompt_index]
    forced = len(trial.config.settings["forced_tokens"])
    tokens = [
        Token(position, percent(math.exp(logprob)), shade(logprob), position == forced - 1)
        for position, logprob in enumerate(outcome.logprobs or ())
    ]
    return str(
        macros("inspect").text(
            trial,
            record,
            prompt.turns[key.turn] if prompt.turns else prompt.label,
            [(run.text, [tokens[position] for position in run.positions]) for run in runs(pieces or ())],
            [(percent(probability), shade(math.log(probability))) for probability in LEGEND],
        )
    )


def beams_html(trial: StoredTrial) -> str:
    beams = trial.outcome.beams
    return str(macros("inspect").beams(len(beams), best_beams(beams))) if beams else ""


def branch_html(record: ExperimentRecord, text: str) -> str:
    return str(macros("inspect").branching(record, text))


def detail_html(trial: StoredTrial, detail: TokenDetail) -> str:
    return str(macros("inspect").token(trial, detail, percent, visible))
