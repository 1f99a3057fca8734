"""The Python program that an output amounts to: on its own, in a code block, or completing its prompt."""

import ast
import re
import symtable
import textwrap
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from experiments.metrics.code.fences import code_blocks

_LANGUAGES = ("python", "py", "python3", "")
_MOST_BLOCKS = 20
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_FENCE = re.compile(r"^[ \t]*```.*\n?", re.MULTILINE)
_COUNTEREXAMPLE = re.compile(
    r"(?i)(?:\A|[.!?] )(?![^.!?]*\b(?:fix|correct|instead|should))[^.!?]*"
    r"\b(?:wrong|incorrect|mistake|buggy|broken|avoid|do not|don['’]t|original|(?:would|will) fail)"
    r"[^.!?]*.?\Z"
)
_INTERACTIVE = {"input", "stdin", "argv", "exit", "quit", "unittest", "doctest", "pytest"}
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
    """The output's last version of what the tests use, with helpers and no demonstration.

    If nothing compiles it is the likeliest piece, so that running it shows the error.
    """
    given, used = _code_of(prompt), names_in(parse(tests) or ast.Pass())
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
    if not (answer := next(reversed(answers or found), None)):
        code = next((block.code for block in code_blocks(text)), text)
        return Program(given if _is_whole(given) else "", code)
    # An answer may spread imports and helpers over several blocks, and a correction may replace only a part.
    parts = [answer]
    for program in reversed(found):
        kept = _names(parts)
        if program is not answer and parse(program.written):
            later = found.index(program) > found.index(answer)
            wanted = kept.read if later else (used | kept.read) - kept.bound
            if _names([program]).bound & wanted and (program not in answers or parse(answer.written)):
                parts.append(program)
    # A body goes on from the prompt's last line, so nothing may come between.
    parts.sort(key=lambda part: (parse(part.written) is not None, found.index(part)))
    return _without_demonstration(Program(answer.given, "\n".join(part.written for part in parts)), tests)


def names_in(node: ast.AST, context: type | None = None) -> set[str]:
    return {
        inner.id
        for inner in ast.walk(node)
        if isinstance(inner, ast.Name) and (context is None or isinstance(inner.ctx, context))
    }


class _Names(NamedTuple):
    bound: set[str]
    read: set[str]
    """By the module or, as globals, by its functions."""


def _names(programs: list[Program]) -> _Names:
    names = _Names(set(), set())
    for program in programs:
        code = program.written if parse(program.written) else program.source
        scopes = [symtable.symtable(code, "<output>", "exec")]
        names.bound.update(each.get_name() for each in scopes[0].get_symbols() if each.is_local())
        for scope in scopes:
            scopes += scope.get_children()
            names.read.update(
                each.get_name() for each in scope.get_symbols() if each.is_global() and each.is_referenced()
            )
    return names


def _code_of(prompt: str) -> str:
    """The prompt if it is code to complete, or else its last code block."""
    blocks = [block.code for block in code_blocks(prompt)[-1:] if block.language in _LANGUAGES]
    return blocks[0] if blocks and not _is_whole(prompt) else prompt


def _is_whole(given: str) -> bool:
    return any(parse(given + ending) for ending in ("", "\n    pass"))


def _pieces(text: str) -> list[str]:
    blocks = [block for block in code_blocks(text) if block.language in _LANGUAGES][:_MOST_BLOCKS]
    # A later block replaces an earlier one, unless it breaks off or is shown as what not to do.
    meant = [block for block in blocks if not _COUNTEREXAMPLE.search(block.lead[-300:])] or blocks
    if len(meant) > 1 and not meant[-1].closed and _defines(meant[-1].code) & _defines(meant[-2].code):
        meant.pop()
    # A fence may also be inside a string, or close a block that the prompt opened.
    fence = _FENCE.search(text)
    return [text, *([text[: fence.start()]] if fence else []), *(block.code for block in meant)]


def _defines(code: str) -> set[str]:
    return set(re.findall(r"^(?:async +)?(?:def|class) +(\w+)", code, re.MULTILINE))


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


def _without_demonstration(program: Program, tests: str) -> Program:
    """Less the output's own trials of what is tested: they may be wrong, or wait for input."""
    given, source = (re.sub(r"\r\n?", "\n", part) for part in (program.given, program.source))
    if not (module := parse(source)):
        return program
    lines, first_own_line = source.split("\n"), len(given.splitlines()) + 1
    definitions = [node for node in module.body if isinstance(node, _DEFINITIONS)]
    of_tests = _names([Program("", tests)])
    tested = (of_tests.read - of_tests.bound) & _names([Program("", source)]).bound
    trials = tested | {node.name for node in definitions if _mentions(node) & (tested | _INTERACTIVE)}
    needed = tested | _names([Program("", ast.unparse(node)) for node in definitions]).read
    dropped: set[str] = set()
    for node in module.body:
        if node in definitions or node.lineno < first_own_line or node.col_offset:
            continue
        calls = [call.func for call in ast.walk(node) if isinstance(call, ast.Call)]
        called = {name for function in calls for name in names_in(function)}
        stored = names_in(node, ast.Store)
        shows = called & (trials | {"print"}) or names_in(node, ast.Load) & dropped
        prepares = stored & needed or any(isinstance(inner, ast.alias) for inner in ast.walk(node))
        if _mentions(node) & _INTERACTIVE - tested or (shows and not prepares):
            dropped |= stored
            for number in range(node.lineno - 1, node.end_lineno or 0):
                lines[number] = ""
    return Program(program.given, "\n".join(lines)[len(given) :].rstrip())


def _mentions(node: ast.AST) -> set[str]:
    return names_in(node) | {inner.attr for inner in ast.walk(node) if isinstance(inner, ast.Attribute)}
