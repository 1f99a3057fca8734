"""The outputs for one prompt and seed side by side, with the first divergence and repeated spans marked."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pandas import notna

from experiments.analysis.differences import Differences
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study
from experiments.analysis.wording import amount, count
from experiments.errors import InputError
from experiments.metrics.columns import WIN_RATE, Measure
from experiments.metrics.text.words import WORD, repeated_spans
from workbench.charts.text import escape
from workbench.charts.theme import looks

# Translucent colours over inherited text suit light and dark pages alike.
STYLE = """<style>
.outputs { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(270px, 100%), 1fr)); gap: 12px; }
.outputs > section { border: 1px solid #8884; border-top: 4px solid; border-radius: 6px; padding: 10px 12px; }
.outputs h4 { margin: 0; overflow-wrap: anywhere; }
.outputs small { display: block; margin: 2px 0 8px; overflow-wrap: anywhere; }
.outputs small a { text-decoration: underline !important; }
.outputs .text { white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.5; }
.outputs mark, .outputs-key mark { color: inherit; background: none; }
mark.repeated.repeated { background: #e69f0045; }
mark.diverges.diverges { border-left: 3px solid #2b8fd0; padding-left: 2px; font-weight: 700; }
.outputs-key { font-size: .85em; }
.outputs .extracted { margin-top: 8px; padding-top: 6px; border-top: 1px solid #8884; font-size: .85em; }
.outputs .extracted, .asked { white-space: pre-wrap; overflow-wrap: anywhere; }
.asked { margin: 14px 0 8px; padding: 8px 12px; border-radius: 6px; background: #64748b1a; }
</style>"""

MOST_OF_A_PROMPT = 700
"""Characters. It is the end that is shown, since few-shot examples come before the question."""

_SHOWN = ("text", "token_ids", "extracted")

Trial = Mapping[str, Any]
Link = Callable[[int], str]

KEY = (
    '<p class="outputs-key"><mark class="diverges">First difference</mark> from the baseline. '
    '<mark class="repeated">Repeated span</mark> of four words or more.</p>'
)


def shared_start(ours: Sequence[object], theirs: Sequence[object]) -> int:
    """How many items the two have in common before they part."""
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(ours), len(theirs)))


def mark(text: str, baseline: str | None = None) -> str:
    """`text` as HTML, with its repeated spans marked, and the word at which it leaves `baseline`."""
    spans = [(start, end, "repeated") for start, end in repeated_spans(text)]
    tail = ""
    if baseline is not None and baseline != text:
        split = shared_start(text, baseline)
        if word := next((word for word in WORD.finditer(text) if word.end() > split), None):
            spans.append((min(word.start(), split), word.end(), "diverges"))
        else:
            tail = '<mark class="diverges" title="The baseline goes on from here">∎</mark>'
    edges = sorted({0, len(text), *(edge for start, end, _ in spans for edge in (start, end))})
    parts = []
    for start, end in itertools.pairwise(edges):
        classes = " ".join(name for low, high, name in spans if low <= start < high)
        # The mark draws a bar, so a word that a repeat cuts in two has it once.
        spans = [span for span in spans if span[2] != "diverges" or span[0] > start]
        piece = escape(text[start:end])
        parts.append(f'<mark class="{classes}">{piece}</mark>' if classes else piece)
    return "".join(parts) + tail


def side_by_side(
    study: Study,
    prompt: str,
    seed: int,
    turn: int | None = None,
    prompt_index: int | None = None,
    trial_link: Link | None = None,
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
    by_config = {trial["config"]: trial for trial in study.read(ranked, *_SHOWN).to_dict("records")}
    colours = looks(study)
    cards, samples = [], samples_of(study)
    for config in study.configs:
        trial = by_config.get(config.name)
        if config.name in samples.scoring_texts and trial and trial["status"] == "ok":
            body = _likelihood(trial, samples.measures, trial_link)
        else:
            body = _card(trial, by_config.get(config.baseline), trial_link)
        cards.append(_framed(config.name, colours[config.name].colour, body))
    key = "" if study.mode == "likelihood" else KEY
    return f'{STYLE}<div class="outputs">{"".join(cards)}</div>{key}'


def _pairs(study: Study, found: Differences) -> list[tuple[Trial, Trial]]:
    rows = [row for each in found.largest for row in (each.row, each.baseline_row)]
    trials = study.read(samples_of(study).ok.take(rows), *_SHOWN).to_dict("records")
    return list(zip(trials[::2], trials[1::2], strict=True))


def difference_records(study: Study, found: Differences) -> list[dict[str, Any]]:
    """`first_difference` counts tokens from 0, and is None where the two outputs are the same."""
    records = []
    for each, (ours, theirs) in zip(found.largest, _pairs(study, found), strict=True):
        record = {
            "prompt": each.prompt,
            "turn": each.turn,
            "seed": ours["seed"],
            "metric": found.measure.name,
        }
        record |= {"config": found.config, "value": each.value, "trial": ours["trial"], "text": ours["text"]}
        record |= {"baseline": found.baseline, "baseline_value": each.baseline_value}
        record |= {"baseline_trial": theirs["trial"], "baseline_text": theirs["text"]}
        records.append(record | {"first_difference": _parting(ours, theirs)})
    return records


def how_many_differ(found: Differences) -> str:
    if not found.shared:
        return f"No prompt has a value of this metric for both {found.config} and {found.baseline}."
    order = " The largest gaps come first." * bool(found.differing)
    return f"They differ on {found.differing:,} of {count(found.shared, 'prompts')}.{order}"


def ending(prompt: str) -> str:
    return prompt if len(prompt) <= MOST_OF_A_PROMPT else f"…{prompt[-MOST_OF_A_PROMPT:]}"


def largest_differences(study: Study, found: Differences, trial_link: Link | None = None) -> str:
    """For each prompt, the two outputs of the seed on which they differ most. It needs `STYLE`."""
    colours, parts = looks(study), [f'<p class="outputs-key">{escape(how_many_differ(found))}</p>']
    for each, (ours, theirs) in zip(found.largest, _pairs(study, found), strict=True):
        cards = [
            _framed(
                f"{own['config']}: {amount(value, found.measure)}",
                colours[own["config"]].colour,
                _card(own, other, trial_link, f"seed {own['seed']}"),
            )
            for own, other, value in ((theirs, ours, each.baseline_value), (ours, theirs, each.value))
        ]
        asked = f"Turn {each.turn + 1}: " * bool(each.turn) + ending(each.prompt)
        parts.append(f'<div class="asked">{escape(asked)}</div><div class="outputs">{"".join(cards)}</div>')
    meaning = "A value is the mean over the seeds of its prompt."
    if found.measure.name == WIN_RATE.name:
        meaning = "A value is the share of its prompt's votes, and the outputs are a pair that was voted on."
    means = f'<p class="outputs-key">{meaning}</p>'
    return "".join(parts) + (means + KEY.replace(" from the baseline", "")) * bool(found.largest)


def _parting(trial: Trial, other: Trial) -> int | None:
    ours, theirs = list(trial["token_ids"] or ()), list(other["token_ids"] or ())
    return None if ours == theirs else shared_start(ours, theirs)


def _framed(heading: str, colour: str, body: str) -> str:
    return f'<section style="border-top-color: {colour}"><h4>{escape(heading)}</h4>{body}</section>'


def _card(trial: Trial | None, baseline: Trial | None, link: Link | None, *more: str) -> str:
    if trial is None:
        return "<small>No trial for this prompt and seed.</small>"
    if trial["status"] != "ok":
        cause = f": {trial['error']}" if isinstance(trial.get("error"), str) else ""
        return f"<small>{escape(trial['status'].capitalize() + cause)}</small>"
    facts = [f"Trial {trial['trial']}", *more, count(len(trial["token_ids"] or ()), "tokens")]
    if trial.get("cut_off") == 1:
        facts.append("cut off")
    if trial.get("degenerate") == 1:
        facts.append("flagged as a loop or noise")
    if not trial["text"]:
        facts.append("empty")
    against = None
    if baseline is not None and baseline["status"] == "ok":
        against, first = baseline["text"], _parting(trial, baseline)
        name = baseline["config"]
        facts.append(f"same as {name}" if first is None else f"differs from {name} at token {first + 1}")
    text = f'<div class="text" tabindex="0">{mark(trial["text"] or "", against)}</div>'
    return f"{_facts(trial, facts, link)}{text}{_judged(trial)}"


def _likelihood(trial: Trial, measures: Mapping[str, Measure], link: Link | None) -> str:
    """Every configuration scored the same text, so a card has the scores in its place."""
    scores = [
        f"<div>{escape(measures[name].label)}: <b>{escape(amount(trial[name], measures[name]))}</b></div>"
        for name in ("perplexity", "kl", "top1_agreement")
        if name in measures and notna(trial.get(name))
    ]
    return _facts(trial, [f"Trial {trial['trial']}"], link) + "".join(scores)


def _facts(trial: Trial, facts: Sequence[str], link: Link | None) -> str:
    inspect = f' · <a href="{escape(link(trial["trial"]))}">Inspect</a>' if link else ""
    return f"<small>{escape(' · '.join(facts))}{inspect}</small>"


def _judged(trial: Trial) -> str:
    """What the check took as the answer, which shows why an output failed."""
    if trial.get("correct") not in (0, 1):
        return ""
    said = "<b>Right.</b>" if trial["correct"] else "<b>Wrong.</b>"
    if isinstance(taken := trial["extracted"], str):
        said += f" The check read: {escape(taken[:MOST_OF_A_PROMPT])}"
    elif not trial["correct"] and trial.get("cut_off") == 1:
        said += " It was cut off before it stated an answer."
    if not trial["correct"] and isinstance(expected := trial.get("expected"), str) and len(expected) < 200:
        said += f"\nExpected: {escape(expected)}"
    return f'<div class="extracted">{said}</div>'
