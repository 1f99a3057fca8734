"""JSON Schemas: which can be enforced, and why another cannot."""

import difflib
import functools
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from experiments import limits
from experiments.errors import InputError

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MOST_NESTING = limits.NESTING.most - 6
"""An experiment holds a schema this much further down, and must still be within the limit."""

_ANNOTATIONS = "title description default examples deprecated readOnly writeOnly definitions id"
_UNIMPLEMENTED = re.compile(r"Unimplemented keys: \[(.*?)\]")


def checked_schema(value: object) -> dict[str, Any]:
    """A schema from a mapping or its JSON text, or an InputError that names what cannot be enforced."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise InputError(f"is not valid JSON: {error}") from None
    schema = {} if value is True else value
    if not isinstance(schema, dict):
        raise InputError(f'should be a JSON Schema, such as {{"type": "object"}}, got {value!r:.60}')
    _refuse_deep_nesting(schema)
    try:
        text = json.dumps(schema, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"should hold only what JSON can: {error}") from None
    grammar_of(text)
    return json.loads(text)


def _refuse_deep_nesting(schema: dict[str, Any]) -> None:
    level: list[Any] = [schema]
    for _ in range(MOST_NESTING):
        inside = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for children in inside for child in children if isinstance(child, dict | list)]
    if level:
        raise InputError(f"is nested more than {MOST_NESTING} levels deep: move its parts to $defs")


@functools.lru_cache(256)
def validator_of(text: str) -> "Validator":
    import jsonschema
    import referencing

    schema = json.loads(text)
    if not isinstance(schema.get("$schema", ""), str):
        raise InputError("$schema should be the address of a draft, as text")
    draft = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        draft.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise InputError(f"is not a valid JSON Schema at {error.json_path}: {error.message:.200}") from None
    # The default registry would download the address in a $ref.
    return draft(schema, registry=referencing.Registry())


@functools.lru_cache(256)
def grammar_of(text: str) -> str:
    """llguidance's grammar for a schema's JSON text."""
    from llguidance import LLMatcher

    validator_of(text)
    for part in _parts(json.loads(text)):
        _refuse_inexact_multiples(part)
    try:
        grammar = LLMatcher.grammar_from_json_schema(
            text,
            # Given unlimited white space, a small model can fill its whole output with it.
            defaults={"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"},
            overrides={"lenient": False, "coerce_one_of": False},
        )
        problem = LLMatcher.validate_grammar(grammar)
    except ValueError as error:
        problem = str(error)
    if problem:
        raise InputError(explain(problem))
    return grammar


def explain(problem: str) -> str:
    """llguidance's message, without its dump of the grammar or its advice to be lenient."""
    if keys := _UNIMPLEMENTED.search(problem):
        return f"has a keyword that is not supported: {keys[1].replace(chr(34), '')}"
    if problem.startswith("oneOf"):
        return "has a oneOf whose branches may overlap, which is not supported: use anyOf"
    return f"cannot be enforced: {' '.join(problem.partition('<state>')[0].split()):.300}"


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    from referencing.jsonschema import DRAFT202012

    waiting = [schema]
    while waiting:
        part = waiting.pop()
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            yield part
            waiting += DRAFT202012.subresources_of(part)


def likely_typos(value: object) -> list[str]:
    """Warnings on keywords that the standard says to ignore, and that look like ones that it knows."""
    try:
        schema = checked_schema(value)
    except InputError:
        return []  # Its stage refuses it, and says where it is.
    keywords = [*validator_of(json.dumps(schema)).VALIDATORS, *_ANNOTATIONS.split()]
    return [
        f"json_schema: the unknown keyword {key!r} is ignored: did you mean {meant!r}?"
        for key in sorted({key for part in _parts(schema) for key in part if key[:1] != "$"} - set(keywords))
        for meant in difflib.get_close_matches(key, keywords, n=1, cutoff=0.84)
    ]


def _refuse_inexact_multiples(part: dict[str, Any]) -> None:
    step = part.get("multipleOf")
    if isinstance(step, float) and not (step * 1024).is_integer():
        raise InputError(
            f"has multipleOf {step}, which is not supported: a float cannot hold it, so validators "
            "reject some true multiples. Count in whole units, such as cents"
        )
