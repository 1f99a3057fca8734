"""Which code an output amounts to. Everything here is the tests' own, so it runs unconfined."""

import pytest

from experiments.metrics.answers.expectations import check_expectation
from experiments.metrics.code.programs import program_to_test, valid_program

PROMPT = 'import math\n\n\ndef root(x):\n    """The square root."""\n'
BODY = "    y = math.sqrt(x)\n    return y\n"
WHOLE = f"def root(x):\n{BODY}"
TESTS = "assert root(9) == 3"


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
