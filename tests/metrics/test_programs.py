"""Which code an output amounts to. All of it is the tests' own, so it may run unconfined."""

import pytest

from experiments.children.control import Control
from experiments.errors import InputError
from experiments.metrics.answers.expectations import check_expectation
from experiments.metrics.answers.readiness import require_checks
from experiments.metrics.code.programs import program_to_test, valid_program
from experiments.metrics.code.sandbox.run import run_tests
from experiments.metrics.metric import Output

PROMPT = 'import math\n\n\ndef root(x):\n    """The square root."""\n'
BODY = "    y = math.sqrt(x)\n    return y\n"
WHOLE = f"def root(x):\n{BODY}"
TESTS = "assert root(9) == 3"
ALONE, WRONG = "def root(x):\n    return x ** .5\n", "def root(x):\n    return x / 2\n"


def fenced(*lines):
    return "```python\n" + "\n".join(lines) + "```\n"


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        (PROMPT, BODY),
        (PROMPT, BODY.lstrip()),
        (PROMPT, f"```python\n{BODY}```"),
        (PROMPT, "```\ny = math.sqrt(x)\nreturn y\n```"),
        (PROMPT, WHOLE),
        (PROMPT, f"Sure: ```python\n{WHOLE}"),
        (PROMPT, f"{BODY}```\nThat is all."),
        (PROMPT, f"{BODY}\nprint(root(input()))\nassert root(4) == 5"),
        (PROMPT, f"{BODY}\ndef other(x):\n    return (x +"),
        (PROMPT, f"{BODY}\nThis takes the root."),
        (
            PROMPT,
            f"```sh\nls\n```\n```python\n{WHOLE}```\nUse:\n```python\nz = root(int(input()))\n```",
        ),
        (PROMPT, f"You gave:\n```python\n{PROMPT}```\nDone:\n```python\n{WHOLE}```"),
        (PROMPT, "1. Write:\n   ```python\n   def root(x):\n       return x ** .5\n   ```"),
        (PROMPT.rstrip(), f"\n{BODY}"),
        (PROMPT + "    return math.", "sqrt(x)"),
        ("def root(x):\n", "```python\ndef root(x):\n    return x ** .5\n```"),
        (f"Complete this:\n```python\n{PROMPT}```", f"```python\n{WHOLE}```"),
        (f"Complete this:\n```python\n{PROMPT}", f"{BODY}```\nDone."),
        ("Write root.", f"```python\nimport math\n```\nThen:\n```python\n{WHOLE}```"),
        ("Write root.", "```python\nhalf = .5\n```\nThen:\n```python\nroot = lambda x, p=half: x ** p\n```"),
        ("Write root.", f"Try:\n{fenced(WRONG)}That halves, which is a mistake. Corrected:\n{fenced(ALONE)}"),
        ("Write root.", f"{fenced('import maths', WRONG)}With the bug fixed:\n{fenced(ALONE)}"),
        ("Write root.", f"{fenced('import math', WRONG)}Better:\n{fenced(WHOLE)}"),
        ("Write root.", f"{fenced(ALONE)}A common mistake is this:\n{fenced(WRONG)}"),
        ("Write root.", f"{fenced(ALONE)}Or:\n```python\ndef root(x):\n    y = x"),
        ("Write root.", f"Use ```pow``` for this, or ```sqrt```\n{fenced(ALONE)}"),
        ("Write root.", f"{ALONE}x = int(input())\ny = x + 1\nprint(root(y))"),
        ("Write root.", f"{ALONE}for v in [1, 2]:\n    assert root(v) == 4"),
        ("Write root.", f"{ALONE}def main():\n    print(root(int(input())))\nmain()"),
        ("Write root.", f"{ALONE}y = root(-1, 2)\nif y > 1:\n    raise ValueError\nexit()"),
        ("Write root.", f"import sys\n{ALONE}while True:\n    print(root(int(sys.stdin.readline())))"),
        ("Write root.", "def root(x):\n    return T[x]\nT = {}\nfor i in range(4):\n    T[i * i] = i"),
        ("Write root.", "def root(x):\n    return TWO + 1 if x > 4 else 2\nTWO = root(4)"),
        ("Write root.", "def root(input):\n    return input ** .5\nprint(root())"),
        ("Write root.", fenced("p = 2", "def root(x):\n    return x ** p\n") + "Fix:\n" + fenced("p = .5\n")),
        (PROMPT, f"{fenced(WRONG)}Sorry:\n{fenced(BODY)}"),
        ("Write root.", 'def root(x):\n    """\n    ```\n    root(4)\n    ```\n    """\n    return x ** .5'),
    ],
)
def test_the_program_is_found(prompt, text):
    names = {}
    exec(program_to_test(text, prompt, TESTS).source, names)
    assert names["root"](9) == 3


@pytest.mark.parametrize(
    "text",
    ["Sorry", "    Sorry", "No, thanks", "Answer: yes", "# to do", "I can't.", "    ...", PROMPT[14:], "\n"],
)
def test_words_after_a_prompt_are_no_code(text):
    assert valid_program(text, PROMPT) is None
    assert valid_program(f"```python\n{BODY}```", PROMPT).written == BODY


@pytest.mark.parametrize(
    "tests", ["def check(f):\n    assert f(1)", "42", "root(9) == 3", "unittest.main(exit=False)"]
)
def test_tests_that_could_not_fail_are_refused(tests):
    with pytest.raises(ValueError, match=r"any code|cannot fail|runner"):
        check_expectation("tests", tests, {})


@pytest.mark.parametrize(
    "tests",
    [
        "def test_root():\n    assert root(9) == 3",
        "import math\nNINE = math.pow(3, 2)\ndef check():\n    assert root(NINE) == 3",
        "async def test_root():\n    assert root(9) == 3",
        "class TestRoot:\n    def setup_method(self):\n        self.x = 9\n"
        "    def test_it(self):\n        assert root(self.x) == 3",
        "import unittest\nclass Roots(unittest.TestCase):\n"
        "    def test_it(self):\n        self.assertEqual(root(9), 3)",
        "import pytest\n@pytest.mark.parametrize('x, y', [(4, 2), (9, 3)])\n"
        "def test_root(x, y):\n    assert root(x) == pytest.approx(y)",
    ],
)
def test_tests_that_are_only_defined_are_run(tests, sandbox):
    check_expectation("tests", tests, {})
    assert [run_tests(code, tests).ending for code in (ALONE, WRONG)] == ["passed", "wrong answer"]


@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ("DATA = dict()\ndef check(f):\n    assert f(9) == 3", "check is never called"),
        ("def test_root(tmp_path):\n    assert root(9) == 3", "takes tmp_path"),
    ],
)
def test_tests_that_cannot_be_called_are_refused_before_a_run(tests, cause):
    with pytest.raises(InputError, match=cause):
        require_checks([Output("", expected=tests, check="tests")], True, Control())
