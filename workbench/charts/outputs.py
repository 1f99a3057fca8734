"""The outputs for one prompt and seed side by side, with the first divergence and repeated spans marked."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study
from experiments.analysis.wording import count
from experiments.errors import InputError
from experiments.metrics.words import WORD, repeated_spans
from workbench.charts.text import escape
from workbench.charts.theme import looks

# Translucent colours over inherited text suit light and dark pages alike.
STYLE = """<style>
.outputs { display: grid; grid-template-columns: repeat(auto-fit, minmax(270px, 1fr)); gap: 12px; }
.outputs > section { border: 1px solid #8884; border-top: 4px solid; border-radius: 6px; padding: 10px 12px; }
.outputs h4 { margin: 0; overflow-wrap: anywhere; }
.outputs small { display: block; opacity: .75; margin: 2px 0 8px; overflow-wrap: anywhere; }
.outputs .text { white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.5; }
.outputs mark, .outputs-key mark { color: inherit; background: none; }
mark.repeated.repeated { background: #e69f0045; }
mark.diverges.diverges { border-left: 3px solid #2b8fd0; padding-left: 2px; font-weight: 700; }
.outputs-key { font-size: .85em; opacity: .85; }
</style>"""

KEY = (
    '<p class="outputs-key"><mark class="diverges">First difference</mark> from the baseline. '
    '<mark class="repeated">Repeated span</mark> of four words or more.</p>'
)


def _shared_start(ours: Sequence[object], theirs: Sequence[object]) -> int:
    """How many items the two have in common before they part."""
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(ours), len(theirs)))


def mark(text: str, baseline: str | None = None) -> str:
    """`text` as HTML, with its repeated spans marked, and the word at which it leaves `baseline`."""
    spans = [(start, end, "repeated") for start, end in repeated_spans(text)]
    tail = ""
    if baseline is not None and baseline != text:
        split = _shared_start(text, baseline)
        if word := next((word for word in WORD.finditer(text) if word.end() > split), None):
            spans.append((min(word.start(), split), word.end(), "diverges"))
        else:
            tail = '<mark class="diverges" title="The baseline goes on from here">∎</mark>'
    edges = sorted({0, len(text), *(edge for start, end, _ in spans for edge in (start, end))})
    parts = []
    for start, end in itertools.pairwise(edges):
        classes = " ".join(name for low, high, name in spans if low <= start < high)
        piece = escape(text[start:end])
        parts.append(f'<mark class="{classes}">{piece}</mark>' if classes else piece)
    return "".join(parts) + tail


def side_by_side(
    study: Study,
    prompt: str,
    seed: int,
    turn: int | None = None,
    prompt_index: int | None = None,
    trial_link: Callable[[int], str] | None = None,
) -> str:
    """One card for each configuration. Of rows with the same text, the first turn and prompt by default."""
    chosen = samples_of(study).trials
    for column, value in {"prompt": prompt, "seed": seed, "turn": turn, "prompt_index": prompt_index}.items():
        if value is not None:
            chosen = chosen[chosen[column] == value]
    if chosen.empty:
        raise InputError(f"no trial has the seed {seed} and the prompt {prompt[:60]!r}")
    ranked = chosen.assign(unfinished=chosen["status"] != "ok")
    ranked = ranked.sort_values(["turn", "prompt_index", "unfinished", "repeat"]).drop_duplicates("config")
    by_config = {trial["config"]: trial for trial in ranked.to_dict("records")}
    colours = looks(study)
    cards = []
    for config in study.configs:
        body = _card(by_config.get(config.name), by_config.get(config.baseline), trial_link)
        style = f"border-top-color: {colours[config.name].colour}"
        cards.append(f'<section style="{style}"><h4>{escape(config.name)}</h4>{body}</section>')
    return f'{STYLE}<div class="outputs">{"".join(cards)}</div>{KEY}'


def _card(
    trial: Mapping[str, Any] | None, baseline: Mapping[str, Any] | None, link: Callable[[int], str] | None
) -> str:
    if trial is None:
        return "<small>No trial for this prompt and seed.</small>"
    if trial["status"] != "ok":
        cause = f": {trial['error']}" if isinstance(trial.get("error"), str) else ""
        return f"<small>{escape(trial['status'].capitalize() + cause)}</small>"
    facts = [f"Trial {trial['trial']}", count(len(trial["token_ids"]), "tokens")]
    against = None
    if baseline is not None and baseline["status"] == "ok":
        against = baseline["text"]
        if list(trial["token_ids"]) == list(baseline["token_ids"]):
            facts.append(f"same as {baseline['config']}")
        else:
            first = _shared_start(trial["token_ids"], baseline["token_ids"]) + 1
            facts.append(f"leaves {baseline['config']} at token {first}")
    line = escape(" · ".join(facts))
    if link:
        line += f' · <a href="{escape(link(trial["trial"]))}">Inspect</a>'
    return f'<small>{line}</small><div class="text">{mark(trial["text"], against)}</div>'
