"""Small pieces of HTML. Gradio sanitises nothing, so every text goes through `escape`."""

import html
from typing import Literal

# Gradio evaluates {{...}} and ${...} in HTML as JavaScript.
_TEMPLATES = str.maketrans({"{": "&#123;", "}": "&#125;", "$": "&#36;", "`": "&#96;"})


def escape(text: object) -> str:
    return html.escape(str(text)).translate(_TEMPLATES)


def notice(text: object, level: Literal["info", "warning", "error"] = "info") -> str:
    role = "alert" if level == "error" else "status"
    return f'<div class="notice {level}" role="{role}">{escape(text)}</div>'


def empty(text: str) -> str:
    """Stands where there is nothing yet, and says what to do next."""
    return f'<div class="empty">{escape(text)}</div>'


def working(text: str, fraction: float | None = None) -> str:
    """Work that is under way. Nothing in it moves, so it takes no time from a trial."""
    bar = (
        "" if fraction is None else f'<div class="progress"><span style="width: {fraction:.1%}"></span></div>'
    )
    return f'<div class="notice working" role="status">{escape(text)}{bar}</div>'
