"""The prompts that were read, for the eye."""

import re
from collections.abc import Sequence

from experiments.spec.prompts.prompt import Prompt
from workbench.charts.tables import Table
from workbench.charts.text import shorten
from workbench.ui.experiment.prompts import MOST_TYPED

ROWS = 50
_LONGEST_TEXT = 20_000
_CONTROLS = {
    **dict.fromkeys(("text", "messages", "turns"), "Prompt"),
    "expected": "Expected answer",
    "check": "Check",
    "encoding": "Encoding",
    "task": "Published task",
}
_ADVICE = (
    (r"add `shots: \{file: PATH\}`, .*", "upload examples, or type their number under Examples"),
    (r"add `file: PATH`", "upload the prompts"),
    (r"`header: false`", "`“Data” under First row`"),
    (r" \(`header: \[.*?\)|under prompts, | under prompts(?!,)", ""),
    (r"\b(add|write|use|choose as in) `", "choose `"),
)


def table(prompts: Sequence[Prompt]) -> Table:
    """Of the first ones, without the columns that none of them has."""
    cells = {
        "Prompt": lambda prompt: prompt.label[:300],
        "Conversation": _kind,
        "Expected": lambda prompt: shorten(prompt.expected or "", 40),
        "Check": lambda prompt: prompt.check or "",
    }
    columns = {title: list(map(cell, prompts[:ROWS])) for title, cell in cells.items()}
    used = {title: column for title, column in columns.items() if any(column)}
    return Table(list(used), [list(row) for row in zip(*used.values(), strict=True)])


def _kind(prompt: Prompt) -> str:
    if prompt.turns:
        return f"{len(prompt.turns)} turns"
    return f"{len(prompt.messages)} messages" if prompt.messages else ""


def can_be_typed(prompts: Sequence[Prompt]) -> bool:
    return len(prompts) <= MOST_TYPED


def ending(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else "…" + text[-_LONGEST_TEXT:]


def for_the_form(message: str) -> str:
    """Advice on which lines to write in an experiment file, reworded to name the form's controls."""
    for pattern, words in _ADVICE:
        message = re.sub(pattern, words, message)
    return re.sub(r"`(\w+): ([^`]+)`", _choice, message).replace("`", "")


def _choice(line: re.Match[str]) -> str:
    return f"“{line[2]}” under {_CONTROLS[line[1]]}" if line[1] in _CONTROLS else line[0]
