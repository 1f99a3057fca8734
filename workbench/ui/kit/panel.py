"""A panel: a part of the page that templates draw and actions answer for.

A control with `data-action` sends the panel's fields to the action of that name, and the reply replaces
regions of the panel (see panel.js). The fields are its whole state, so an address can hold them too.
"""

import json
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from pydantic_core import to_json

from experiments.analysis.wording import count, number
from experiments.errors import InputError
from experiments.metrics.columns import CUT_OFF
from storage.records import ACTIVE
from workbench.progress import duration
from workbench.ui import gradio_internals
from workbench.ui.shell import Shell, link

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    link=link, count=count, number=number, duration=duration, ACTIVE=ACTIVE, CUT_OFF=CUT_OFF
)
# Jinja's own tojson sorts keys, and their order is that of a form's fields.
_templates.filters["json"] = lambda value: to_json(value, inf_nan_mode="strings").decode()


def macros(template: str) -> Any:
    """Those of a template, as in "compare/tab". They escape every value that is not marked as safe."""
    return _templates.get_template(f"{template}.html").module


controls = _templates.globals["controls"] = macros("kit/controls")


class Fields(dict[str, str]):
    """What a browser sent, or an address held. A missing field is empty."""

    def __missing__(self, name: str) -> str:
        return ""

    def many(self, name: str) -> list[str]:
        return list(dict.fromkeys(filter(None, (part.strip() for part in self[name].split(",")))))

    def whole(self, name: str) -> int | None:
        text = self[name].strip()
        if text and not (text.isdecimal() and len(text) < 13):
            raise Blamed(f"{name} must be a whole number, got {text[:40]!r}", name)
        return int(text) if text else None

    def nested(self, name: str) -> Any:
        """The value of an editor."""
        try:
            return json.loads(self[name])
        except ValueError:
            raise InputError(f"{name} must be JSON, got {self[name][:40]!r}") from None

    def upload(self) -> Path:
        """The browser names the path, so any that is not an upload's is refused."""
        path = Path(self["upload"])
        if ".." in path.parts or not path.is_relative_to(gradio_internals.transfers()) or not path.is_file():
            raise InputError("the upload is not on the server: choose the file again")
        return path

    def but(self, **changes: object) -> "Fields":
        return Fields(self | {name: str(value) for name, value in changes.items()})


class Blamed(InputError):
    """A refusal that the page shows beside the control of this name, or the element of this `data-cause`."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


@contextmanager
def blame(cause: str) -> Iterator[None]:
    """The innermost one holds."""
    try:
        yield
    except Blamed:
        raise
    except InputError as error:
        raise Blamed(str(error), cause) from None


class Call(NamedTuple):
    """An action of the panel that has this id, with `fields` added to that panel's own."""

    panel: str
    action: str
    fields: dict[str, str]


@dataclass(frozen=True)
class Reply:
    regions: dict[str, str] = field(default_factory=dict)
    """HTML for the elements that have these names in `data-region`."""
    fields: dict[str, str] = field(default_factory=dict)
    """New values for controls, or with `go` for the tab that opens, where they stay out of the address."""
    notice: str = ""
    error: str = ""
    cause: str = ""
    """Where the error belongs, as in `Blamed`."""
    discard: str = ""
    """The `data-draft` whose unsaved edits have been dealt with."""
    show: str = ""
    """A region to scroll into view."""
    address: dict[str, str] | None = None
    """Parameters for the address bar. Those that are empty are dropped."""
    download: str = ""
    go: str = ""
    """A link to follow."""
    then: Call | None = None


Replies = Generator[Reply, None, None]
"""What an action returns that takes a while. It is closed at its next yield once the page has moved on."""

Actions = dict[str, Callable[[Shell, Fields], Reply | Replies]]
