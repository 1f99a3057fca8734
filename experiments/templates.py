"""Jinja templates over the fields of a record.

They may come from a browser or from someone else's task. Jinja's sandbox keeps them from Python's
internals but not from looping or allocating without end, so any that computes runs in a child process.
"""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from time import process_time
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from experiments import limits
from experiments.children.channel import Channel
from experiments.children.control import Control, Listener
from experiments.children.process import Child
from experiments.errors import InputError, TrialError

WHOLE_RECORD = "record"
"""The variable that holds every field, for names that are no identifiers."""

_CPU_S_A_RECORD = 0.005
_MEMORY = 1024 * limits.MIB
_ONE_EXPRESSION = re.compile(r"\s*\{\{((?:(?!\{\{|\{%).)*)\}\}\s*", re.DOTALL)

Values = tuple[str, Mapping[str, Any]]
"""Where a record is, and its variables."""


class Fields(dict[str, Any]):
    def __missing__(self, name: Any) -> Any:
        """Fields are kept under their names in lower case."""
        if isinstance(name, str) and name.lower() in self:
            return self[name.lower()]
        raise KeyError(name)


def _printable(value: Any) -> Any:
    if callable(value) and not isinstance(value, jinja2.Undefined):
        raise TypeError("it prints a function, which needs () after it")
    return "" if value is None else value


_sandbox = ImmutableSandboxedEnvironment(
    undefined=jinja2.StrictUndefined, keep_trailing_newline=True, finalize=_printable
)
# A prompt must be the same each time that its file is read.
del _sandbox.filters["random"], _sandbox.globals["lipsum"]
_sandbox.globals |= {"zip": zip, "enumerate": enumerate}


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


class Template:
    """With `is_list` it gives a list: the value of its one expression, or else its text as JSON."""

    def __init__(self, key: str, source: str, is_list: bool = False) -> None:
        self.key, self._source, self._is_list = key, source, is_list
        try:
            tree = _sandbox.parse(source)
            names, parts = list(tree.find_all(nodes.Name)), list(tree.find_all(nodes.Node))
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{key}: line {error.lineno} of the template: {error.message}") from None
        except (RecursionError, ValueError):
            raise InputError(f"{key}: the template nests too deeply, or has too long a number") from None
        own = {name.name for name in names if name.ctx != "load"} | {"loop", *_sandbox.globals}
        self.names = list(dict.fromkeys(name.name for name in names if name.ctx == "load"))
        """Every variable that it reads."""
        self.fields = [name for name in self.names if name not in {*own, WHOLE_RECORD}] + [
            str(item.arg.value)
            for item in tree.find_all(nodes.Getitem)
            if isinstance(item.arg, nodes.Const) and getattr(item.node, "name", "") == WHOLE_RECORD
        ]
        """Those that a record must supply."""
        self.computes = not all(isinstance(p, nodes.Output | nodes.TemplateData | nodes.Name) for p in parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Template, (self.key, self._source, self._is_list)

    def compiled(self) -> Callable[[Mapping[str, Any]], str]:
        if self._is_list and (found := _ONE_EXPRESSION.fullmatch(self._source)):
            expression = _sandbox.compile_expression(found[1].strip("-"), undefined_to_none=False)
            return lambda variables: _as_json(expression(variables))
        template = _sandbox.from_string(self._source)
        return lambda variables: _joined(template.generate(variables))


def _as_json(value: Any) -> str:
    return _joined(iter([value if isinstance(value, str) else json.dumps(value, default=list)]))


def _joined(pieces: Iterator[str]) -> str:
    kept, length = [], 0
    for piece in pieces:
        limits.PROMPT.check(length := length + len(piece), "its text")
        kept.append(piece)
    return "".join(kept)


def render(templates: Sequence[Template], records: Sequence[Values]) -> list[list[str]]:
    """For each record, the text of each template."""
    if not records or not any(template.computes for template in templates):
        return _render(templates, records)
    place = _Place(records[0][0])
    with closing(Child(__name__, "its process", {})) as child:
        try:
            control = Control(place, stall_timeout_s=limits.TEMPLATE_TIME.most)
            return list(child.ask((templates, records), control))
        except TrialError:
            raise InputError(f"{place.where}: {_too_slow()}") from None


def worded(key: str, source: str, columns: Mapping[str, Any]) -> str:
    """One template's text for one prompt. `key` names the template in errors."""
    return _worded(key, source, json.dumps(columns)) if is_template(source) else source


@functools.lru_cache(maxsize=4096)
def _worded(key: str, source: str, columns: str) -> str:
    fields = Fields(json.loads(columns))
    variables = {WHOLE_RECORD: fields} | {re.sub(r"\W+", "_", name): value for name, value in fields.items()}
    return render([Template(key, source)], [(f"with the columns {', '.join(fields)}", variables)])[0][0]


class _Place(Listener):
    def __init__(self, where: str) -> None:
        self.where = where

    def progress(self, message: str, fraction: float | None = None) -> None:
        self.where = message


def _too_slow() -> str:
    return f"a template is too slow or too large: the limit is {limits.TEMPLATE_TIME.most} seconds"


def _render(
    templates: Sequence[Template], records: Sequence[Values], reached: Callable[[str], None] = lambda _: None
) -> list[list[str]]:
    compiled: dict[str, Callable[[Mapping[str, Any]], str]] = {}
    rendered, total = [], 0
    for where, variables in records:
        reached(where)
        texts = []
        for template in templates:
            try:
                if template.key not in compiled:
                    compiled[template.key] = template.compiled()
                texts.append(compiled[template.key](variables))
            except Exception as error:  # A template is a program, and can raise anything.
                cause = "it needs too much memory" if isinstance(error, MemoryError) else str(error)
                cause = " ".join(cause.split())[:200]
                raise InputError(f"{where}: the template of {template.key} failed: {cause}") from None
        limits.ALL_PROMPTS.check(total := total + sum(map(len, texts)), f"{where}: the text so far")
        rendered.append(texts)
    return rendered


def _serve(channel: Channel, templates: Sequence[Template], records: Sequence[Values]) -> list[list[str]]:
    if sys.platform == "linux":
        import resource

        most = _MEMORY + 2 * 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (most if hard < 0 else min(most, hard), hard))
    deadline = process_time() + limits.TEMPLATE_TIME.most

    def reached(where: str) -> None:
        nonlocal deadline
        deadline += _CPU_S_A_RECORD
        if process_time() > deadline:
            raise InputError(f"{where}: {_too_slow()}")
        channel.progress(where)

    return _render(templates, records, reached)


if __name__ == "__main__":
    _channel = Channel()
    _channel.serve(lambda request: _serve(_channel, *request))
