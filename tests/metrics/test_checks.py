from typing import get_args

import pytest

from experiments import limits
from experiments.metrics.metric import Output
from experiments.metrics.scoring import score_output
from experiments.spec.prompts.prompt import Check

COLUMNS = {"answer": "answer_match", "json": "valid_json", "python": "valid_python"}


@pytest.mark.parametrize(
    ("check", "expected", "text", "passes"),
    [
        ("exact", "Paris", " paris.\n", True),
        ("exact", "Paris", "Paris, France", False),
        ("contains", "new  york", "It is New\nYork.", True),
        ("exact", "北京", "北京。", True),
        ("exact", "दिल्ली", "दिल्ली।", True),
        ("exact", "Paris", "Paris?", False),
        ("exact", '"Emma"', "«Emma»", True),
        ("contains", "Rome", "Paris", False),
        ("contains", "can't", "I can’t open it.", True),
        ("contains", "l’eau", "de l'eau", True),
        ("contains", "1914-1918", "1914–1918", True),
        ("contains", "cooperate", "co\u00adoperate", True),
        ("contains", "A", "The answer is B.", True),
        ("number", "42", "6 times 7 is 42.", True),
        ("number", "42", "42 is wrong, it is 420", False),
        ("number", "42", "It is -42", False),
        ("number", "42", "50-42", True),
        ("number", "-3", "It is −3.0 degrees", True),
        ("number", "1234.5", "$1,234.50", True),
        ("number", "3", "1,2,3", True),
        ("number", "0.5", "about .5", True),
        ("number", "5", "Well...5", True),
        ("number", "1500", "1.5e3", True),
        ("number", "9007199254740993", "9007199254740992", False),
        ("number", "0", "none", False),
        ("regex", r"\bcat\b", "a cat sat", True),
        ("regex", r"\bcat\b", "catalogue", False),
        ("json", None, ' {"a": [1, null]} ', True),
        ("json", None, 'Here:\n```json\n{"a": 1}\n```\nDone.', True),
        ("json", None, 'Here: ```json\n{"a": "```"}\n```', True),
        ("json", None, '```json\n{"a": 1}```', True),
        ("json", None, '```{"a": 1}```', True),
        ("json", None, "1. Thus:\n\n    ~~~json\n    [1]\n    ~~~", True),
        ("json", None, '{"a": NaN}', False),
        ("json", None, "{'a': 1}", False),
        pytest.param("json", None, "[" * 100_000, False, id="deep json"),
        ("python", None, "def f(x):\n    return x", True),
        ("python", None, "Sure:\n```python\nprint(1)\n", True),
        ("python", None, "def f(x:\n", False),
        ("python", None, "return 1", False),
        ("python", None, "Sure", False),
        ("python", None, "x = 1\0", False),
        pytest.param("python", None, "-" * 100_000 + "1", False, id="deep python"),
    ],
)
def test_checks(check, expected, text, passes):
    scores = score_output(Output(text, prompt="Answer this now. ", expected=expected, check=check))
    assert not scores.errors
    assert scores.values["correct"] == scores.values[COLUMNS.get(check, check)] == passes
    others = {COLUMNS.get(other, other) for other in get_args(Check) if other != check}
    assert {scores.values.get(other) for other in others} == {None}


def test_python_may_complete_the_prompt_and_is_never_run(tmp_path):
    body = f"\n    return 1\nopen({str(tmp_path / 'ran')!r}, 'w')"
    assert score_output(Output(body, prompt="def f():", check="python")).values["correct"] == 1
    assert score_output(Output("", prompt="x = 1", check="python")).values["correct"] == 0
    assert not (tmp_path / "ran").exists()


def test_chrf_has_no_pass_mark():
    values = score_output(Output("the cat", expected="the cat", check="chrf")).values
    assert (values["chrf"], values["correct"]) == (100, None)


def test_an_answer_without_a_check_is_looked_for():
    values = score_output(Output("It is Paris", expected="Paris")).values
    assert (values["correct"], values["contains"], values["exact"]) == (1, 1, 0)
    assert 0 < values["chrf"] < 100


def test_a_slow_regex_is_an_error_and_not_a_wrong_answer(monkeypatch):
    monkeypatch.setattr(limits, "REGEX_TIME", limits.REGEX_TIME._replace(most=0.02))
    scores = score_output(Output("a" * 60 + "!", expected=r"^(a|aa)+$", check="regex"))
    assert scores.values["correct"] is None and "took more than" in scores.errors["regex"]
    assert scores.values["longest_repeat"] == 0


@pytest.mark.parametrize("check", sorted(set(get_args(Check)) - {"math", "tests", "ifeval"}))
def test_every_check_that_a_prompt_may_name_is_scored(check):
    assert score_output(Output("1", expected="1", check=check)).values[COLUMNS.get(check, check)] is not None


@pytest.mark.parametrize("check", ["exact", "contains", "number", "regex", "json"])
def test_checks_read_the_answer_and_not_the_thoughts(check):
    def correct(reasoning, answer):
        output = Output("7", expected="7", check=check, reasoning=reasoning, answer=answer)
        return score_output(output).values["correct"]

    assert (correct("8", "7"), correct("7", "eight"), correct("7", None)) == (1, 0, 0)
