"""Writes docs/reference from the code. With --check, fails if a page there is out of date."""

import inspect
import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer.main
from pydantic_core import to_jsonable_python

import workbench
from experiments import limits
from experiments.decoding.method import METHODS
from experiments.metrics.measures import known_measures
from experiments.sampling.base import SAMPLERS
from experiments.sampling.chains import NAMED_CHAINS
from experiments.schema import Schema
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.source import PromptSource, ShotSource
from experiments.spec.settings import Settings
from experiments.spec.tuning import Tune
from workbench.cli import app

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_TYPES = {"string": "text", "array": "list", "object": "mapping", "boolean": "true, false", "null": ""}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in line) + " |"
        for line in lines
    )


def code(value: Any) -> str:
    plain = isinstance(value, str) and value.isprintable()
    return f"`{value if plain else json.dumps(to_jsonable_python(value), ensure_ascii=False)}`"


def allowed(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return "; ".join(filter(None, map(allowed, schema["anyOf"])))
    if "enum" in schema:
        return ", ".join(map(code, schema["enum"]))
    bounds = [f"{sign} {schema[key]:,}" for key, sign in _BOUNDS.items() if key in schema]
    kind = schema.get("type", "object")
    return " ".join([_TYPES.get(kind, kind), " and ".join(bounds)]).strip()


def fields(model: type[Schema], scopes: bool = False) -> str:
    schemas = model.model_json_schema()["properties"]
    rows = []
    for name, field in model.model_fields.items():
        unset = field.is_required() or field.default_factory or field.default is None
        default = "" if unset else code(field.default)
        scope = [schemas[name]["scope"]] if scopes else []
        rows.append([code(name), default, allowed(schemas[name]), *scope, field.description])
    return table(["Name", "Default", "Values", *["Scope"] * scopes, "Meaning"], rows)


def summary(thing: Any) -> str:
    return inspect.getdoc(thing) or ""


def settings() -> Iterator[str]:
    yield from (
        "# Settings",
        "## Keys of an experiment",
        fields(Experiment),
        "## Keys of a prompt",
        fields(Prompt),
        "## Keys of `prompts`, when it is no list",
        fields(PromptSource),
        "## Keys of `shots` there",
        fields(ShotSource),
        "## Keys of `tune`",
        fields(Tune),
    )
    yield "## Settings of a configuration"
    yield "These go in `base`, `configs` and `sweep`. The scope is what a worker rebuilds when one changes."
    yield fields(Settings, scopes=True)


def samplers() -> Iterator[str]:
    yield "# Samplers"
    for title, selectors in (("Filters", False), ("Selectors", True)):
        yield f"## {title}"
        for name, stage in sorted(SAMPLERS.all().items()):
            if stage.is_selector == selectors:
                yield from (
                    f"### {name}",
                    summary(stage),
                    fields(stage) if stage.model_fields else "No parameters.",
                )
    yield "## Starting chains"
    yield table(["Name", "Stages"], ([code(name), code(chain)] for name, chain in NAMED_CHAINS.items()))


def methods() -> Iterator[str]:
    yield from ("# Methods", "[Decoding methods](../methods.md) explains each, and how to write your own.")
    for name, method in METHODS.all().items():
        yield from (f"## {name}", summary(method), fields(method))
    for title, cls in (("Branch", workbench.Branch), ("Method", workbench.Method)):
        yield from (f"## {title}", summary(cls), table(["Name", "What it is"], _members(cls)))


def _members(cls: type) -> Iterator[list[str]]:
    for name, member in vars(cls).items():
        if name.startswith(("_", "model_")):
            continue
        if isinstance(member, property):
            yield [code(name), summary(member)]
        elif inspect.isfunction(member):
            waits = inspect.iscoroutinefunction(member) or "Coroutine" in str(member.__annotations__)
            yield [code(f"{'await ' if waits else ''}{name}{_signature(member)}"), summary(member)]


def _signature(function: Any) -> inspect.Signature:
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"])


def metrics() -> Iterator[str]:
    yield "# Metrics"
    for kind in ("quality", "latency", "diagnostic"):
        measures = [measure for measure in known_measures().values() if measure.kind == kind]
        yield f"## {kind.capitalize()}"
        yield table(
            ["Column", "Unit", "Better", "Definition"],
            ([code(m.name), m.unit, m.better, m.definition] for m in measures),
        )


def bounds() -> Iterator[str]:
    def amount(limit: limits.Limit) -> str:
        whole_mib = limit.unit == "bytes" and limit.most % limits.MIB == 0
        return f"{limit.most // limits.MIB:,} MiB" if whole_mib else f"{limit.most:,} {limit.unit}"

    yield "# Limits"
    yield table(
        ["What", "At most"],
        ([v.what, amount(v)] for v in vars(limits).values() if isinstance(v, limits.Limit)),
    )
    yield "A context must also fit in free memory, and each [setting](settings.md) has its own range."


def commands(command: Any = None, path: str = "workbench") -> Iterator[str]:
    if command is None:
        command = typer.main.get_command(app)
        yield from (
            "# Commands",
            f"Results go to standard output, and progress to standard error. {command.epilog}",
        )
    for name, child in getattr(command, "commands", {}).items():
        if hasattr(child, "commands"):
            yield from commands(child, f"{path} {name}")
            continue
        yield from (f"## {path} {name}", child.help)
        rows = []
        for parameter in child.params:
            is_option = parameter.param_type_name == "option"
            value = (
                "" if getattr(parameter, "is_flag", False) else parameter.metavar or parameter.name.upper()
            )
            default = f" Default: {code(parameter.default)}." if parameter.default else ""
            usage = f"{', '.join(parameter.opts) if is_option else ''} {value}".strip()
            rows.append([f"`{usage}`", f"{parameter.help}{default}"])
        if rows:
            yield table(["Argument", "Meaning"], rows)


def python() -> Iterator[str]:
    def entry(name: str, function: Any) -> str:
        return f"### `{name}{_signature(function)}`\n\n{summary(function)}"

    yield from ("# Python", "Only the `workbench` package is public.", "## Functions")
    members = {name: getattr(workbench, name) for name in workbench.__all__}
    yield from (
        entry(f"workbench.{name}", each) for name, each in members.items() if inspect.isfunction(each)
    )
    yield from ("## Result", f"{summary(workbench.Result)} It has an `id`, a `name` and a `status`.")
    for name in ("trials", "verification"):
        yield f"### `result.{name}`\n\n{summary(getattr(workbench.Result, name))}"
    yield from (
        entry(f"result.{name}", getattr(workbench.Result, name))
        for name in ("compare", "chart", "export", "tokens")
    )
    classes = (
        [code(name), summary(each).split("\n\n")[0]]
        for name, each in members.items()
        if inspect.isclass(each)
    )
    yield from ("## Classes", table(["Name", "What it is"], classes))


PAGES = {
    "settings": settings,
    "samplers": samplers,
    "methods": methods,
    "metrics": metrics,
    "limits": bounds,
    "cli": commands,
    "python": python,
}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as no_plugins:
        os.environ["WORKBENCH_HOME"] = no_plugins
        for name, page in PAGES.items():
            file = FOLDER / f"{name}.md"
            text = "\n\n".join(["<!-- Generated by `make reference`. -->", *page()]) + "\n"
            if "--check" not in sys.argv:
                file.write_text(text, encoding="utf-8")
            elif not file.exists() or file.read_text(encoding="utf-8") != text:
                sys.exit(f"docs/reference/{name}.md is out of date: run make reference")


if __name__ == "__main__":
    main()
