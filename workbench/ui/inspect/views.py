"""A trial's text coloured by probability, and one token in detail."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from experiments.analysis.wording import number
from experiments.children.control import Control
from experiments.decoding.inspection import TokenDetail
from experiments.execution.host import Executor
from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from storage.database import Database
from workbench.exporting import Selection
from workbench.ui.inspect.drafts import Drafts, drafts_of
from workbench.ui.inspect.glyphs import Run, runs, visible
from workbench.ui.inspect.method import facts
from workbench.ui.kit.beams import best_beams
from workbench.ui.kit.chart import chart_panel
from workbench.ui.kit.panel import macros
from workbench.ui.settings.labels import label_of

LEGEND = (1, 0.5, 0.2, 0.05, 0.01, 0.001)
MOST_TOKENS = 20_000
"""A scored text may have many more, and each is an element of the page."""


class Token(NamedTuple):
    position: int
    probability: str
    shade: float
    classes: str
    rejected: str
    """The drafted text that it replaced."""


def percent(probability: float) -> str:
    return f"{number(100 * probability)}%"


def shade(logprob: float) -> float:
    """0 for a certain token, and 1 for the legend's least likely one and below."""
    return round(min(max(logprob / math.log(LEGEND[-1]), 0), 1) ** 0.8, 2)


def _drafts(trial: StoredTrial) -> Drafts:
    steps = (trial.outcome.evidence or {}).get("speculation")
    return drafts_of(steps) if steps else Drafts(set(), {})


def pieces(trial: StoredTrial, executor: Executor, control: Control) -> dict[int, bytes]:
    """Of every token that was generated or drafted."""
    tokens = list({*(trial.outcome.token_ids or ())}.union(*_drafts(trial).rejected.values()))
    return dict(zip(tokens, trial.pieces_of(tokens, executor, control), strict=True))


def trial_html(
    db: Database, trial: StoredTrial, pieces: Mapping[int, bytes] | None = None, chosen: int | None = None
) -> str:
    """Without `pieces`, which take the model to find, the text is plain."""
    record, outcome = store.find(db, trial.record.experiment_id), trial.outcome
    prompt = store.experiment_of(db, record).prompts[trial.record.key.prompt_index]
    thought, answer = [], []
    if pieces:
        tokens, whole = (
            _tokens(trial, pieces, chosen),
            runs([pieces[each] for each in (outcome.token_ids or [])[:MOST_TOKENS]]),
        )
        shown = [(run.text, [tokens[position] for position in run.positions]) for run in whole]
        start = 0 if outcome.reasoning is None else _answer_start(whole, outcome.answer)
        thought, answer = shown[:start], shown[start:]
    legend = [(percent(probability), shade(math.log(probability))) for probability in LEGEND]
    chain = " → ".join(label_of(stage["type"]) for stage in trial.config.settings["samplers"])
    if method := trial.config.settings.get("method"):
        chain = f"{label_of(method['type'])}, over {chain}"
    return macros("inspect/tab").text(trial, record, prompt, chain, thought, answer, legend, _drafts(trial))


def _tokens(trial: StoredTrial, pieces: Mapping[int, bytes], chosen: int | None) -> list[Token]:
    drafts, forced = _drafts(trial), len(trial.config.settings["forced_tokens"])
    tokens = []
    for at, logprob in enumerate((trial.outcome.logprobs or [])[:MOST_TOKENS]):
        marks = {"forced": at == forced - 1, "chosen": at == chosen, "accepted": at in drafts.accepted}
        rejected = b"".join(pieces[each] for each in drafts.rejected.get(at, ())).decode(errors="replace")
        classes = " ".join(name for name, applies in marks.items() if applies)
        tokens.append(Token(at, percent(math.exp(logprob)), shade(logprob), classes, rejected))
    return tokens


def _answer_start(whole: Sequence[Run], answer: str | None) -> int:
    """How many runs end before the answer begins."""
    if not answer:
        return len(whole)
    start = "".join(run.text for run in whole).rfind(answer)
    return sum(end <= start for end in accumulate(len(run.text) for run in whole))


def search_regions(db: Database, trial: StoredTrial) -> dict[str, str]:
    """What its method did, or its best beams, and the tree, for a trial that has them."""
    regions = {}
    if method := trial.config.settings.get("method"):
        name, told = label_of(method["type"]), facts(method, trial.outcome)
        regions["beams"] = macros("inspect/method").card(trial.outcome, name, told)
    elif beams := trial.outcome.beams:
        regions["beams"] = macros("inspect/tab").beams(len(beams), best_beams(beams))
    if trial.outcome.tree:
        selection = Selection(db, [trial.record.experiment_id])
        regions["tree"] = chart_panel("inspect-tree", selection, "beam_tree", trial=trial.record.id)
    return regions


def detail_html(trial: StoredTrial, detail: TokenDetail) -> str:
    return str(macros("inspect/tab").token(trial, detail, percent, visible, label_of))
