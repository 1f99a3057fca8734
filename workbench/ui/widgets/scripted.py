"""A component that its own script draws: one Gradio component in place of dozens."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

_DOM = Path(__file__).with_name("dom.js")


def scripted(
    value: Any, scripts: Sequence[Path], server: Sequence[Callable[..., Any]] = (), **options: Any
) -> gr.HTML:
    """The scripts run after dom.js, in one scope. No template reads the value, so text in it stays text."""
    return gr.HTML(
        value,
        html_template="",
        js_on_load="\n".join(script.read_text(encoding="utf-8") for script in (_DOM, *scripts)),
        server_functions=list(server),
        apply_default_css=False,
        **options,
    )
