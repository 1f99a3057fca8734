"""The prompts that were read, for the eye."""

from collections.abc import Sequence

from markupsafe import Markup, escape

from experiments.spec.prompts.prompt import Prompt
from workbench.charts.tables import Table
from workbench.charts.text import shorten
from workbench.ui.experiment.prompts import MOST_TYPED

ROWS = 50
_LONGEST_TEXT = 20_000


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


def with_code(message: str) -> Markup:
    """What a message puts in backticks is set as code."""
    parts = message.split("`")
    if len(parts) % 2 == 0:
        return escape(message)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts)
    )
