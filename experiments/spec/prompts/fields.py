"""From records to prompts: which field, or which template over the fields, gives each part."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from experiments import limits, templates
from experiments.errors import InputError
from experiments.spec.prompts import conversations, records
from experiments.spec.prompts.prompt import Prompt, gives_answer_away
from experiments.spec.prompts.records import (
    ANSWER_NAMES,
    BODY_NAMES,
    NoSuchField,
    Record,
    identifier,
    name_of,
)
from experiments.spec.prompts.shots import Shot
from experiments.templates import WHOLE_RECORD, Template

BODIES = ("text", "messages", "turns")
_LISTS = ("messages", "turns")

_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


class FieldMap:
    """`given` has, for some keys, a field's name, a column's number or a template."""

    def __init__(self, given: Mapping[str, str | int]) -> None:
        self.given = dict(given)
        self._templates = [
            Template(key, value, key in _LISTS)
            for key, value in given.items()
            if isinstance(value, str) and templates.is_template(value)
        ]
        worded = {template.key for template in self._templates}
        self._named = {key: name_of(str(value)) for key, value in given.items() if key not in worded}
        self.maps_body = not given.keys().isdisjoint(BODIES)

    def needs(self, *keys: str) -> list[str]:
        """The fields that these keys read."""
        named = [name for key, name in self._named.items() if key in keys]
        return named + [name for each in self._templates if each.key in keys for name in each.fields]

    @property
    def body_names(self) -> frozenset[str]:
        return frozenset(map(identifier, self.needs(*BODIES))) if self.maps_body else BODY_NAMES

    @property
    def other_names(self) -> frozenset[str]:
        return ANSWER_NAMES | set(map(identifier, self.needs(*self.given))) - set(sorted(self.body_names)[:1])

    def values(self, chosen: Sequence[Record]) -> Iterator[tuple[Record, dict[str, Any], dict[str, Any]]]:
        """For each record, the value of each given key, and the fields that none took by name."""
        names = list(dict.fromkeys(name for template in self._templates for name in template.names))
        try:
            texts = templates.render(
                self._templates, [(each.where, _variables(each, names)) for each in chosen]
            )
        except InputError as error:
            raise _with_fields(error, chosen) from None
        for record, rendered in zip(chosen, texts, strict=True):
            own = {template.key: text for template, text in zip(self._templates, rendered, strict=True)}
            rest = dict(record.fields)
            for template in self._templates:
                # Its own words would hide that the record is empty.
                if template.key in (*BODIES, "answer") and _are_blank(record, template.fields):
                    raise InputError(
                        f"{record.where}: {template.key} is made of {listed(template.fields)}, which is empty"
                    )
            for key, name in self._named.items():
                field = _field(record, name)
                if field is None:
                    raise _missing(record, key, str(self.given[key]))
                own[key] = record.fields[field]
                rest.pop(field, None)
            yield record, own, rest

    def is_worded(self, key: str) -> bool:
        return key in self.given and key not in self._named


def _field(record: Record, name: str) -> str | None:
    if name in record.fields:
        return name
    alike = {identifier(field): field for field in record.fields}
    return alike.get(identifier(name)) or alike.get(f"column_{name}")


def _are_blank(record: Record, names: Sequence[str]) -> bool:
    values = (record.fields.get(_field(record, name_of(name)) or "") for name in names)
    return bool(names) and all(
        value is None or (isinstance(value, str) and not value.strip()) for value in values
    )


def _variables(record: Record, names: Sequence[str]) -> dict[str, Any]:
    found = {name: _field(record, name_of(name)) for name in names}
    variables = {name: record.fields[field] for name, field in found.items() if field is not None}
    return ({WHOLE_RECORD: templates.Fields(record.fields)} if WHOLE_RECORD in names else {}) | variables


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:30]) for name in names[:30]) or "nothing"
    return f"{shown} and {len(names) - 30} more" if len(names) > 30 else shown


def _missing(record: Record, key: str, name: str) -> InputError:
    hint = "; a template puts a field in double braces, as in {{ name }}" if "{" in name else ""
    return InputError(
        f"{record.where}: {key} names the field {name[:60]!r}, which is missing "
        f"(found {listed(list(record.fields))}){hint}"
    )


def _with_fields(error: InputError, chosen: Sequence[Record]) -> InputError:
    at_fault = (record for record in chosen if str(error).startswith(f"{record.where}: "))
    if str(error).endswith("is undefined") and (record := next(at_fault, None)):
        return InputError(f"{error} (found {listed(list(record.fields))})")
    return error


def to_prompts(
    chosen: Sequence[Record],
    fields: FieldMap,
    check: str | None = None,
    shots: tuple[Shot, ...] = (),
    warn: Callable[[str], None] = lambda message: None,
) -> list[Prompt]:
    prompts, size, lost_system = [], 0, None
    telling = set(map(identifier, fields.needs("expected"))) - fields.body_names
    for record, own, rest in fields.values(chosen):
        where = record.where
        parts = _by_usual_names(record, rest, fields, check) | {
            k: v for k, v in own.items() if v not in (None, "")
        }
        if parts.keys().isdisjoint(BODIES):
            raise InputError(f"{where}: the prompt is empty")
        for key in _LISTS:
            if isinstance(parts.get(key), str):
                parts[key] = records.json_cell(parts[key], f"{where}: {key}")
        if "messages" in own and "messages" in parts:
            parts["messages"] = conversations.as_messages(parts["messages"], where)
        elif conversations.ends_in_reply(parts.get("messages")):
            raise InputError(
                f"{where}: messages must end with something that the user says; to answer the user's last "
                "message in place of the recorded reply, add `messages: messages` under prompts"
            )
        if "turns" in own and "turns" in parts:
            parts["turns"], had_system = conversations.as_turns(parts["turns"], where)
            lost_system = lost_system or (where if had_system else None)
        if "expected" in parts:
            parts["expected"] = _expected(parts["expected"], name_of(str(parts.get("check"))), fields, record)
        if isinstance(rest.get("columns"), dict):
            rest = rest.pop("columns") | rest
        if withheld := [name for name in rest if identifier(name) in telling and not gives_answer_away(name)]:
            parts["withheld"] = withheld
        prompts.append(prompt := Prompt.parse({**parts, "columns": rest, "shots": shots}, where))
        size += len(prompt.model_dump_json(exclude={"shots"}, ensure_ascii=True))
        limits.ALL_PROMPTS.check(size, f"{where}: the prompts so far, with their columns,")
    if lost_system:
        warn(
            f"{lost_system}: `turns` leaves out system messages; set `system`, or map the field to `messages`"
        )
    return prompts


def _by_usual_names(
    record: Record, rest: dict[str, Any], fields: FieldMap, check: str | None
) -> dict[str, Any]:
    """Takes out of `rest` the fields that need no mapping, since they are named as a prompt's keys are."""
    usual = [*(() if fields.maps_body else BODY_NAMES), *({"expected"} - fields.given.keys())]
    if not fields.maps_body:
        if BODY_NAMES.isdisjoint(rest):
            raise NoSuchField(record.where, list(record.fields), record.separator is not None)
        records.refuse_two_prompts(rest, record.where)
    taken = {name: rest.pop(name) for name in usual if name in rest}
    taken["check"] = check or rest.pop("check", None)
    return {"text" if name == "prompt" else name: v for name, v in taken.items() if v not in (None, "")}


def _expected(value: Any, check: str, fields: FieldMap, record: Record) -> Any:
    if isinstance(value, bool) and "expected" in fields.given:
        return str(value).lower()
    if fields.is_worded("expected") and check != "regex":
        value = value.strip()
    if check != "number" or record.separator is None:
        return value
    if not _THOUSANDS.fullmatch(value):
        return value.replace(",", ".") if _DECIMAL_COMMA.fullmatch(value) else value
    if record.separator == ";":
        readings = " or ".join(value.replace(",", mark) for mark in ("", "."))
        raise InputError(f"{record.where}: {value} could be {readings}; write one of those")
    return value


def to_shots(chosen: Sequence[Record], fields: FieldMap) -> tuple[Shot, ...]:
    """`fields` maps `answer`, and `text` unless that has its usual name."""
    shots = []
    for record, own, rest in fields.values(chosen):
        text: Any = own["text"] if "text" in own else rest.get("prompt") or rest.get("text")
        answer = str(own["answer"]) if isinstance(own["answer"], int | float) else own["answer"]
        for key, value in (("text", text), ("answer", answer)):
            if not (isinstance(value, str) and value.strip()):
                raise InputError(f"{record.where}: an example needs its {key} as text, got {value!r:.60}")
        # A template says exactly what follows the text. A bare field cannot.
        if not (fields.is_worded("answer") or text[-1].isspace() or answer[0].isspace()):
            answer = f" {answer}"
        shots.append(Shot.parse({"text": text, "answer": answer}, record.where))
    return tuple(shots)
