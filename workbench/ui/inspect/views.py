"""A trial's text coloured by probability, and one token in detail."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from experiments.analysis.wording import number
from experiments.decoding.inspection import TokenDetail
from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from storage.database import Database
from workbench.exporting import Selection
from workbench.ui.inspect.glyphs import runs, visible
from workbench.ui.kit.beams import best_beams
from workbench.ui.kit.chart import chart_panel
from workbench.ui.kit.panel import macros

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
        macros("inspect/tab").text(
            trial,
            record,
            prompt.turns[key.turn] if prompt.turns else prompt.label,
            [(run.text, [tokens[position] for position in run.positions]) for run in runs(pieces or ())],
            [(percent(probability), shade(math.log(probability))) for probability in LEGEND],
        )
    )


def search_regions(db: Database, trial: StoredTrial) -> dict[str, str]:
    """The best beams and the tree, for a trial that has them."""
    regions = {}
    if beams := trial.outcome.beams:
        regions["beams"] = macros("inspect/tab").beams(len(beams), best_beams(beams))
    if trial.outcome.tree:
        selection = Selection(db, [trial.record.experiment_id])
        regions["tree"] = chart_panel("inspect-tree", selection, "beam_tree", trial=trial.record.id)
    return regions


def detail_html(trial: StoredTrial, detail: TokenDetail) -> str:
    return str(macros("inspect/tab").token(trial, detail, percent, visible))
