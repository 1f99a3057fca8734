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
