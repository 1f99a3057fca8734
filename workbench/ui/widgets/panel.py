"""A part of the page that is drawn from templates, as one Gradio component.

A control with `data-action` sends the panel's fields to the action of that name, and the reply replaces
regions of the panel (see panel.js). The fields are its whole state, so an address can hold them too.
"""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import gradio as gr
import jinja2

from experiments.analysis.wording import count, number
from experiments.errors import EXPECTED, InputError, one_line
from workbench.ui.shell import Params, Shell, link

REFRESH = "() => ({token: Date.now()})"
"""JavaScript for an event whose output is a panel: open it again as it stands, and keep what is typed."""

_PLOTLY = str(files("plotly") / "package_data" / "plotly.min.js")

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parents[1] / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(link=link, count=count, number=number)


class Fields(dict[str, str]):
    """What a browser sent, or an address held. A missing field is empty."""

    def __missing__(self, name: str) -> str:
        return ""

    def many(self, name: str) -> list[str]:
        return list(dict.fromkeys(filter(None, (part.strip() for part in self[name].split(",")))))

    def whole(self, name: str) -> int | None:
        text = self[name].strip()
        if text and not (text.isdecimal() and len(text) < 13):
            raise InputError(f"{name} must be a whole number, got {text[:40]!r}")
        return int(text) if text else None

    def but(self, **changes: object) -> "Fields":
        return Fields(self | {name: str(value) for name, value in changes.items()})


@dataclass(frozen=True)
class Reply:
    regions: dict[str, str] = field(default_factory=dict)
    """HTML for the elements that have these names in `data-region`."""
    notice: str = ""
    error: str = ""
    address: dict[str, str] | None = None
    """Parameters for the address bar. Those that are empty are dropped."""
    download: str = ""
    go: str = ""
    """A link to follow."""
    active: bool = False
    """Whether it shows a job that has not ended. This fires the component's `submit` event."""


Action = Callable[[Fields], Reply]


def macros(template: str) -> Any:
    """The macros of templates/<template>.html. They escape every value that is not marked as safe."""
    return _templates.get_template(f"{template}.html").module


def served(path: str | Path) -> str:
    """The address of a file that Gradio may serve, relative to the page."""
    return "gradio_api/file=" + Path(path).as_uri().removeprefix("file://")


def panel(elem_id: str, actions: Mapping[str, Action]) -> gr.HTML:
    """The action `open` is called whenever the component is given a value by `opening`."""

    def act(request: dict[str, Any]) -> dict[str, Any]:
        try:
            if request["action"] not in actions:
                raise InputError(f"unknown action {request['action']!r}")
            return vars(actions[request["action"]](Fields().but(**request["fields"])))
        except EXPECTED as error:
            return vars(Reply(error=one_line(error)))

    # The plotly.js that exports use, so that a chart looks the same on screen and on paper.
    gr.set_static_paths([_PLOTLY])
    return gr.HTML(
        html_template='<div class="desk" data-scope><div data-region="all"></div></div>',
        js_on_load=Path(__file__).with_suffix(".js").read_text(encoding="utf-8"),
        server_functions=[act],
        apply_default_css=False,
        elem_id=elem_id,
        plotly=served(_PLOTLY),
    )


def opening(fields: Params | None, notice: str = "", error: str = "") -> dict[str, Any]:
    """A panel's value. Without `fields` it keeps its own."""
    # The token makes the same fields a change too.
    return {"token": secrets.token_hex(4), "fields": fields, "notice": notice, "error": error}


def tab_panel(shell: Shell, tab: str, actions: Mapping[str, Action]) -> gr.HTML:
    """A panel that opens with the tab's parameters, and with its own fields on a plain click."""
    component = panel(tab, actions)
    shell.on_open(tab, lambda params: opening(params), [], [component])
    shell.own_tabs[tab].select(None, None, component, js=f"() => ({{token: Date.now(), tab: '{tab}'}})")
    return component
