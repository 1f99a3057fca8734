"""The tests that a prompt defines and leaves for a runner to call, as pytest's and unittest's are."""

import ast
import importlib.util

from experiments.metrics.code.programs import names_in, parse

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def uncalled_tests(source: str) -> list[str]:
    """Their names. Raises ValueError for tests that could not be run, and so would pass or fail any code."""
    body = module.body if (module := parse(source)) else []
    defined = {node.name: node for node in body if isinstance(node, Definition)}
    run = [node for node in body if not isinstance(node, Definition)]
    called = _reached(run, defined)
    tests = [node for node in defined.values() if node not in called and is_test(node)]
    reached = _reached([*run, *tests], defined)
    for test in tests:
        for node in test.body if isinstance(test, ast.ClassDef) else [test]:
            if isinstance(node, Definition) and node.name.startswith("test") and (names := _unfilled(node)):
                raise ValueError(f"{node.name} takes {names[0]}, and fixtures are not supported")
    idle = [name for name, node in defined.items() if node not in reached and _asserts(node)]
    if idle and not tests and not any(map(_asserts, reached)):
        raise ValueError(
            f"{idle[0]} is never called, so any code would pass: end with a call such as "
            f"{idle[0]}({{{{ entry_point }}}})"
        )
    if any("pytest" in names_in(node) for node in body) and not importlib.util.find_spec("pytest"):
        raise ValueError("they use pytest, which is not installed: pip install pytest")
    return [test.name for test in tests]


def is_test(node: ast.stmt) -> bool:
    if isinstance(node, ast.ClassDef):
        has_tests = any(isinstance(each, Definition) and each.name.startswith("test") for each in node.body)
        return has_tests and (node.name.startswith("Test") or bool(node.bases))
    if not isinstance(node, Definition) or "fixture" in _marks(node):
        return False
    return node.name.startswith("test") or (_asserts(node) and not _unfilled(node))


def _reached(start: list[ast.stmt], defined: dict[str, Definition]) -> list[ast.stmt]:
    reached = list(start)
    for node in reached:
        reached += [defined[name] for name in names_in(node) & defined.keys() if defined[name] not in reached]
    return reached


def _asserts(node: ast.stmt) -> bool:
    return any(
        isinstance(inner, ast.Assert | ast.Raise) or getattr(inner, "attr", "").startswith("assert")
        for inner in ast.walk(node)
    )


def _unfilled(node: Definition) -> list[str]:
    """The arguments that have no default, and that no decorator such as `parametrize` names."""
    if isinstance(node, ast.ClassDef):
        return []
    needed = node.args.args[: len(node.args.args) - len(node.args.defaults)]
    return [each.arg for each in needed if each.arg != "self" and each.arg not in _marks(node)]


def _marks(node: Definition) -> str:
    return " ".join(map(ast.unparse, node.decorator_list))
