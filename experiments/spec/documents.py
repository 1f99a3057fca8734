"""Reading and writing YAML and JSON, within limits."""

import json
import re
from typing import Any

import yaml

from experiments import limits
from experiments.errors import InputError

AROUND_COLUMNS = 3
"""The levels of an experiment around a prompt's columns, which may nest as deeply as in a prompt file."""

# libyaml reads ten times as fast, which keeps the refusal of a large file quick.
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_SafeLoader):
    """YAML 1.2's scalars: `no` and 12:30 are text and 1e-3 is a number, all unlike PyYAML's own."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise InputError(f"line {key.start_mark.line + 1}: the key {key.value!r} appears twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes whatever either version of YAML would read as something else than text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only double quotes keep every kind of line break as it is.
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if data.isprintable() else '"')


_Dumper.add_representer(str, _Dumper.represent_str)

for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,99})",
    "float": r"[-+]?(((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+|\.inf)",
    "merge": r"<<",
}.items():
    for _dialect in (_Loader, _Dumper):
        _dialect.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def parse(text: str) -> Any:
    """The data in a YAML or JSON document."""
    text, as_json = _unfenced(text), None
    try:
        if text.lstrip().startswith("{"):
            try:
                return shallow(json.loads(text, object_pairs_hook=_unique_keys), AROUND_COLUMNS)
            except json.JSONDecodeError as error:
                as_json = error  # YAML's flow style starts with a brace too.
        _measure(text)
        return shallow(yaml.load(text, _Loader), AROUND_COLUMNS)
    except yaml.MarkedYAMLError as error:
        if as_json and re.match(r'\s*\{\s*["/]', text):
            raise InputError(_fault(text, as_json.lineno, f"not valid JSON: {as_json.msg}")) from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(_fault(text, line, f"not valid YAML or JSON: {error.problem}")) from None
    except RecursionError:
        raise InputError(f"the nesting is too deep: the limit is {limits.NESTING.most} levels") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError, IndexError) as error:
        # The last four come from PyYAML's constructors, on a value that does not fit its explicit tag.
        raise InputError(f"not valid YAML or JSON: {' '.join(str(error).split())}") from None


def _unfenced(text: str) -> str:
    """Without the Markdown fence that comes along with copied text. Lines keep their numbers."""
    opening = re.match(r"(\s*)```\w*[ \t]*(?=\n)", text)
    if opening and (body := text[opening.end() :].rstrip()).endswith("\n```"):
        return opening[1] + body.removesuffix("```")
    return text


def _fault(text: str, line: int, problem: str) -> str:
    """Parsers name no cause that is invisible, and may notice it only on the next line."""
    for number, content in reversed(list(enumerate(text.split("\n", line)[:line], 1))[-2:]):
        if re.search(r"(^\s*-?|:)\u00a0", content):
            return f"line {number}: a no-break space stands where a plain space is needed"
        if number == line and re.match(r" *\t", content) and "YAML" in problem:
            return f"line {number}: YAML is indented with spaces, and this line has a tab"
        if number == line and content.lstrip().startswith(("//", "/*")):
            return f"line {number}: JSON has no comments; in YAML they begin with #"
    return f"line {line}: {problem}"


def dump(data: Any) -> str:
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise InputError(f"the key {key!r} appears twice")
        result[key] = value
    return result


def _measure(text: str) -> None:
    """Count values as aliases would expand them, from the events alone: a few lines can mean billions."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            limits.NESTING.check(len(opened) - AROUND_COLUMNS, "the nesting")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InputError(f"the alias *{event.anchor} contains itself")
            total += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            # A long text counts as several values, since each alias of it is stored in full.
            sizes[event.anchor] = len(event.value) // 64
            total += sizes[event.anchor]
        total += 1
        limits.YAML_NODES.check(total, "the file, with its aliases expanded,")


def shallow(data: Any, spare: int = 0) -> Any:
    """The data, if it is within the limit on nesting and `spare` levels more."""
    level, depth = [data], 0
    while level := [
        child
        for value in level
        if isinstance(value, dict | list)
        for child in (value.values() if isinstance(value, dict) else value)
    ]:
        depth += 1
        limits.NESTING.check(depth - spare, "the nesting")
    return data
