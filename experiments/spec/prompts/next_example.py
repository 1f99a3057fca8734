"""Where a model that has answered a raw few-shot prompt would begin the next example."""

import os
import re
from collections.abc import Sequence

from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.shots import Shot

EMPTY_LINE = "\n\n"
_LABEL = re.compile(r"[^\n:]{1,40}:|[^\n]{1,40}(?=\n)")
"""Such as `Q:`, or a heading on a line of its own."""


def next_example_stops(prompts: Sequence[Prompt]) -> list[str]:
    """Stop strings for all of these prompts."""
    stops: list[str] = []
    last: tuple[Shot, ...] = ()
    for prompt in prompts:
        if prompt.shots and prompt.shots != last:
            last = prompt.shots
            stops += _stops(prompt.shots, prompt.label)
    # An empty line would also cut the answer to a prompt that has no examples.
    if not all(prompt.shots for prompt in prompts):
        stops = [stop for stop in stops if stop != EMPTY_LINE]
    return list(dict.fromkeys(stops))


def _stops(shots: Sequence[Shot], prompt: str) -> list[str]:
    # One text alone does not show which of its words are its frame.
    texts = [shot.text for shot in shots] + ([prompt] if len(shots) == 1 else [])
    start = _shared_start([text.lstrip("\n") for text in texts])
    end = _shared_start([text[::-1] for text in texts])[::-1].rstrip()
    choices = [[EMPTY_LINE]]
    if label := _LABEL.match(start):
        choices.insert(0, [EMPTY_LINE + label[0], f"\n{label[0]}"])
        choices.append([EMPTY_LINE + label[0]])
    if words := start[:40].rpartition(" ")[0]:
        choices.append([EMPTY_LINE + words])
    if "\n" in end:
        choices.append([end[end.rindex("\n") :][:40]])
    answers = [shot.answer.rstrip() for shot in shots]
    return next((own for own in choices if not any(stop in text for stop in own for text in answers)), [])


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (these are texts, and not paths)
