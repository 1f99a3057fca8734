"""The Python program that an output amounts to: on its own, in a code block, or completing its prompt."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from experiments.metrics.code.fences import code_blocks

_LANGUAGES = ("python", "py", "python3", "")
_MOST_BLOCKS = 20
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_FENCE = re.compile(r"^[ \t]*```.*\n?", re.MULTILINE)
_UNINDENTED = re.compile(r"^(?=[^\s#)\]}])", re.MULTILINE)


class Program(NamedTuple):
    given: str
    """The code that the prompt supplies."""
    written: str
    """What was taken from the output."""

    @property
    def source(self) -> str:
        return self.given + self.written


def parse(source: str) -> ast.Module | None:
    """None unless it compiles. It is never run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
            compile(module, "<output>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return module


def valid_program(text: str, prompt: str) -> Program | None:
    """The first reading of the output that compiles, and to which the output adds real code."""
    given = _code_of(prompt)
    return next(filter(_is_code, (each for code in _pieces(text) for each in _readings(code, given))), None)


def program_to_test(text: str, prompt: str, tests: str) -> Program:
    """The first piece of the output that implements what the tests use, with helpers and no demonstration.

    If nothing compiles it is the likeliest piece, so that running it shows the error.
    """
    given = _code_of(prompt)
    used = {node.id for node in ast.walk(parse(tests) or ast.Pass()) if isinstance(node, ast.Name)}
    found = []
    for code in _pieces(text):
        cut = (
            each
            for short in _cut_short(code)
            for each in _readings(short, given)
            if _implemented(each) & used
        )
        if program := next(filter(_is_code, _readings(code, given)), None) or next(cut, None):
            found.append(program)
    answers = [program for program in found if _implemented(program) & used]
    if not (answer := next(iter(answers or found), None)):
        code = next((block.code for block in code_blocks(text)), text)
        return Program(given if _is_whole(given) else "", code)
    tested = _implemented(answer) & used
    # An answer may spread imports and helpers over several blocks, and show its use in others.
    parts = [
        _without_demonstration(program, tested)
        for program in found
        if program is answer or (program not in answers and _is_helper(program.written, tested))
    ]
    if not parse(answer.written):
        # It goes on from the prompt's last line, so nothing may come between.
        parts.sort(key=lambda part: parse(part) is not None)
    return Program(answer.given, "\n".join(parts))


def _code_of(prompt: str) -> str:
    """The prompt if it is code to complete, or else its last code block."""
    blocks = [block.code for block in code_blocks(prompt)[-1:] if block.language in _LANGUAGES]
    return blocks[0] if blocks and not _is_whole(prompt) else prompt


def _is_whole(given: str) -> bool:
    return any(parse(given + ending) for ending in ("", "\n    pass"))


def _pieces(text: str) -> list[str]:
    if not (fence := _FENCE.search(text)):
        return [text, *(block.code for block in code_blocks(text)[:1])]
    blocks = [block.code for block in code_blocks(text) if block.language in _LANGUAGES][:_MOST_BLOCKS]
    # A fence may also be inside a string, or close a block that the prompt opened.
    return [text, text[: fence.start()], *blocks]


def _readings(code: str, given: str) -> Iterator[Program]:
    if not code.strip():
        return
    if _is_whole(given):
        ended = given if given.endswith("\n") else given + "\n"
        closed = ended if parse(ended) else ended + "    pass\n"
        flush = textwrap.dedent(code)
        restates = any(
            re.search(rf"^(?:async +)?def +{name}\b", flush, re.MULTILINE)
            for name in re.findall(r"^(?:async +)?def +(\w+)", given, re.MULTILINE)[-1:]
        )
        if restates:
            yield Program(closed, flush)
        yield Program(given, code)
        yield Program(ended, code)
        yield Program(closed, flush)
        # A body that lost its indent, on every line or only on the first.
        yield Program(ended, textwrap.indent(flush, "    "))
        yield Program(ended, "    " + code.lstrip())
    else:
        yield Program(given, code)
    yield Program("", code.lstrip(" "))
    yield Program("", textwrap.dedent(code))


def _cut_short(code: str) -> list[str]:
    """Without what follows an answer at the margin: prose, or more code that ran into the token limit."""
    return [code[: line.start()] for line in _UNINDENTED.finditer(code)][:_MOST_BLOCKS][::-1]


def _own_statements(program: Program) -> list[ast.stmt]:
    """The statements, at any depth, that the output wrote or finished. A block is its opener's."""
    if not (module := parse(program.source)):
        return []
    *lines, last = re.split(r"\r\n|\r|\n", program.given)
    start = (len(lines) + 1, len(last.encode()))
    return [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.stmt)
        and (
            (node.lineno, node.col_offset) >= start
            if hasattr(node, "body")
            else (node.end_lineno or 0, node.end_col_offset or 0) > start
        )
    ]


def _is_code(program: Program) -> bool:
    return any(map(_acts, _own_statements(program)))


def _acts(statement: ast.stmt) -> bool:
    """Words such as "Sorry", "42", "No, thanks" and "Answer: yes" compile too."""
    match statement:
        case ast.Expr(value):
            return any(
                isinstance(node, ast.Call | ast.Await | ast.Yield | ast.YieldFrom) for node in ast.walk(value)
            )
        case ast.AnnAssign(value=None) | ast.FunctionDef() | ast.AsyncFunctionDef():
            return False
    return True


def _implemented(program: Program) -> set[str]:
    """The functions and classes in which the output wrote code."""
    lines = {
        node.lineno for node in _own_statements(program) if _acts(node) and not isinstance(node, ast.Pass)
    }
    module = parse(program.source)
    return {
        node.name
        for node in (module.body if module else ())
        if isinstance(node, _DEFINITIONS)
        and lines.intersection(range(node.lineno, (node.end_lineno or 0) + 1))
    }


def _calls(node: ast.AST) -> set[str]:
    return {
        inner.func.id
        for inner in ast.walk(node)
        if isinstance(inner, ast.Call) and isinstance(inner.func, ast.Name)
    }


def _is_helper(code: str, tested: set[str]) -> bool:
    module = parse(code)
    return module is not None and not any(
        node.name in tested
        if isinstance(node, _DEFINITIONS)
        else _calls(node) & (tested | {"print", "input"})
        for node in module.body
    )


def _without_demonstration(program: Program, tested: set[str]) -> str:
    """The output's part, less its own trials of what is tested: they may be wrong, or wait for input."""
    given, source = (re.sub(r"\r\n?", "\n", part) for part in (program.given, program.source))
    module, lines = parse(source), source.split("\n")
    first_own_line = len(given.splitlines()) + 1
    for node in reversed(module.body if module else []):
        shows = isinstance(node, ast.Expr | ast.Assert) and _calls(node) & (tested | {"print"})
        if shows and tested and node.lineno >= first_own_line and not node.col_offset:
            del lines[node.lineno - 1 : node.end_lineno]
    return "\n".join(lines)[len(given) :]
