import datetime
import pickle

import pytest

from experiments import limits
from experiments.errors import InputError
from experiments.spec.prompts.prompt import Prompt

CHAT = [{"role": "System", "content": "Be brief."}, {"role": "user", "content": "Hello"}]


@pytest.mark.parametrize(
    ("data", "label"), [("  Once\n", "  Once\n"), ({"messages": CHAT}, "Hello"), ({"turns": ["A", "B"]}, "A")]
)
def test_each_form_has_a_label_and_round_trips(data, label):
    prompt = Prompt.parse(data)
    assert prompt.label == label
    assert Prompt.parse(prompt.model_dump(mode="json")) == pickle.loads(pickle.dumps(prompt)) == prompt


@pytest.mark.parametrize(
    ("value", "text"),
    [(42, "42"), (0, "0"), (3.5, "3.5"), (1e-7, "0.0000001"), (datetime.date(1969, 7, 20), "1969-07-20")],
)
def test_an_unquoted_answer_becomes_text(value, text):
    assert Prompt.parse({"text": "?", "expected": value}).expected == text


@pytest.mark.parametrize("pattern", [r"\d{4}-\d{2}" * 20, "a{1,1000000000}", r"[({]\p{L}{300}\){500}"])
def test_long_but_harmless_patterns_are_accepted(pattern):
    assert Prompt.parse({"text": "?", "expected": pattern, "check": "regex"}).expected == pattern


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (" \n", "is empty"),
        (42, "a prompt is a text"),
        ({}, "got none"),
        ({"txet": "a"}, "did you mean 'text'"),
        ({"text": "a", "turns": ["b"]}, "got text and turns"),
        ({"turns": []}, "is empty"),
        ({"turns": ["a", " "]}, "turn 2 is empty"),
        ({"messages": []}, "is empty"),
        ({"messages": [*CHAT, {"role": "assistant", "content": "Hi"}]}, "must end with"),
        ({"messages": [{"role": "robot", "content": "a"}]}, "role"),
        ("a\ud83d", "U\\+D83D"),
        ({"text": "a", "expected": "\udc00"}, "U\\+DC00"),
        ({"text": "a", "columns": {"x": ["\udc00"]}}, "U\\+DC00"),
        ({"text": "a", "columns": {"x": float("inf")}}, "finite"),
        ({"text": "a", "check": "exact"}, "needs an expected answer"),
        ({"text": "a", "check": "contains", "expected": " "}, "needs an expected answer"),
        ({"text": "a", "expected": True}, "in quotes"),
        ({"text": "a", "check": "number", "expected": "six"}, "expects a number"),
        ({"text": "a", "check": "regex", "expected": "(a"}, "not a valid regular expression"),
        ({"text": "a", "check": "regex", "expected": "((a{100}){100}){100}"}, "repeats written out"),
        ({"turns": ["a" * limits.PROMPT.most, "b"]}, "too large"),
    ],
)
def test_refusals(data, cause):
    with pytest.raises(InputError, match=cause):
        Prompt.parse(data)
