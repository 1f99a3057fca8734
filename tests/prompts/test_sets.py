from pathlib import Path

import pytest

import experiments.presets
from experiments.metrics.answers.checks import contains
from experiments.spec.prompts.readers import read_prompts


def load(name):
    return read_prompts(Path(experiments.presets.__file__).parent / "prompts" / f"{name}.jsonl")


@pytest.mark.parametrize("name", ["stories", "instructions", "answers", "code"])
def test_a_set_has_at_least_24_different_prompts(name):
    prompts = load(name)
    assert len({prompt.text for prompt in prompts}) == len(prompts) >= 24
    assert {prompt.check is not None for prompt in prompts} == {name in ("answers", "code")}


def test_echoing_a_question_does_not_answer_it():
    assert not [prompt for prompt in load("answers") if contains(prompt.text, prompt.expected)]


def test_chats_are_long_enough_to_echo():
    assert {len(prompt.turns) for prompt in load("chats")} <= {6, 7, 8}
