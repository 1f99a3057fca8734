"""Chat templates, rendered as Transformers renders them. They come with the model file, so in a sandbox."""

import functools
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.meta
import jinja2.nodes
import jinja2.parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from experiments.errors import InputError

# A template that printed today's date would change the prompt between a run and its replay.
TEMPLATE_DATE = datetime(2025, 1, 1)


class _GenerationTag(jinja2.ext.Extension):
    """`{% generation %}` marks spans for training, and renders as its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


@functools.cache
def _sandbox() -> jinja2.Environment:
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols]
    )
    sandbox.filters["tojson"] = _to_json
    sandbox.globals |= {"raise_exception": _refuse, "strftime_now": TEMPLATE_DATE.strftime}
    return sandbox


@functools.lru_cache(maxsize=4)
def _compile(source: str) -> jinja2.Template:
    return _sandbox().from_string(source)


@functools.lru_cache(maxsize=4)
def variables_of(source: str) -> frozenset[str]:
    """Those that the template reads and that a user may set."""
    try:
        names = jinja2.meta.find_undeclared_variables(_sandbox().parse(source))
    except jinja2.TemplateError as error:
        raise _failure(error) from None
    return frozenset(names - {"messages", "add_generation_prompt", "bos_token", "eos_token"})


def _failure(error: Exception) -> InputError:
    return InputError(f"the model's chat template failed: {error}; template: raw avoids it")


def render(
    source: str,
    messages: Sequence[Mapping[str, str]],
    bos: str,
    eos: str,
    variables: Mapping[str, Any] | None = None,
) -> str:
    try:
        return _compile(source).render(
            variables or {}, messages=messages, add_generation_prompt=True, bos_token=bos, eos_token=eos
        )
    except Exception as error:  # A template is a program, and can raise anything.
        raise _failure(error) from None
