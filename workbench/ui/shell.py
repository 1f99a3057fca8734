"""What all tabs share: the queue, and the way from one tab to another."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlencode

import gradio as gr

from experiments.jobs.queue import Queue

TABS = {
    "playground": "Playground",
    "experiment": "Experiment",
    "history": "History",
    "compare": "Compare",
    "rate": "Rate",
    "inspect": "Inspector",
    "lab": "Lab",
    "machine": "Machine",
}

Params = dict[str, str]
"""What a tab is opened with: the same from a button, a link and the address bar."""


def link(tab: str, **params: object) -> str:
    """An address that opens a tab. The page follows it without reloading. Escape it for HTML."""
    return "?" + urlencode({"tab": tab, **params})


class Shell:
    """Made inside the Blocks. `tabs` is set before any tab is built."""

    tabs: gr.Tabs

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.own_tabs: dict[str, gr.Tab] = {}
        self._opened = {tab: gr.State(None) for tab in TABS}

    @property
    def navigation(self) -> list[Any]:
        """The outputs of a handler that returns `go`."""
        return [self.tabs, *self._opened.values()]

    def go(self, tab: str, /, **params: object) -> dict[Any, Any]:
        # The token makes a second visit with the same parameters a change too.
        opened = secrets.token_hex(4), {name: str(value) for name, value in params.items()}
        return {self.tabs: gr.Tabs(selected=tab), self._opened[tab]: opened}

    def follow(self, query: str) -> dict[Any, Any]:
        params = dict(parse_qsl(query.lstrip("?")))
        tab = params.pop("tab", "")
        return self.go(tab, **params) if tab in TABS else {self.tabs: gr.skip()}

    def on_open(
        self, tab: str, handler: Callable[..., Any], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> Any:
        """Call `handler(params, *inputs)` when a button, a link or the address bar opens the tab."""
        params = gr.State({})
        # By default Gradio drops an event that comes while the last one is still being handled.
        options: dict[str, Any] = {"show_progress": "hidden", "trigger_mode": "multiple"}
        unpacked = self._opened[tab].change(lambda opened: opened[1], self._opened[tab], params, **options)
        return unpacked.then(handler, [params, *inputs], list(outputs), **options)
