import importlib.util

import pytest

from experiments.children.control import Control
from experiments.errors import InputError
from experiments.metrics.answers.readiness import require_checks
from experiments.metrics.metric import Output
from experiments.metrics.scoring import score_output
from experiments.spec.prompts.prompt import Prompt
from tests.conftest import missing

pytestmark = pytest.mark.slow

COLUMNS = {
    "instruction_id_list": ["punctuation:no_comma", "length_constraints:number_sentences"],
    # As Parquet has them.
    "kwargs": [{"num_sentences": None}, {"relation": "at least", "num_sentences": 2.0}],
}


def prompts(**changes):
    return [Prompt.parse({"text": "Write.", "check": "ifeval", "columns": COLUMNS | changes})]


@pytest.fixture
def _extra():
    if importlib.util.find_spec("if_verifiable") is None:
        missing("the ifeval extra is not installed")


@pytest.mark.usefixtures("_extra")
@pytest.mark.parametrize(
    ("text", "figures", "extracted"),
    [
        ("It rains. We stay.", (1, 1, 1), "all followed"),
        ("Sure, here:\nIt rains. We stay.", (0, 1, 0.5), "not followed: punctuation:no_comma"),
        ("It rains.", (0, 0, 0.5), "not followed: length_constraints:number_sentences"),
        (" ", (0, 0, 0), "not followed: punctuation:no_comma, length_constraints:number_sentences"),
    ],
)
def test_instructions_are_checked(text, figures, extracted):
    scores = score_output(Output(text, check="ifeval", columns=COLUMNS))
    assert tuple(scores.values[name] for name in ("ifeval", "ifeval_loose", "ifeval_share")) == figures
    assert (scores.values["correct"], scores.grade.extracted) == (figures[0], extracted)


@pytest.mark.usefixtures("_extra")
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"instruction_id_list": ["punctuation:no_commas"] * 2}, "did you mean 'punctuation:no_comma'"),
        ({"kwargs": [{}, {"relation": "about"}]}, "prompt 1: the kwargs of length_constraints"),
    ],
)
def test_an_instruction_that_would_be_skipped_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        require_checks(prompts(**changes), False, Control())


@pytest.mark.usefixtures("_extra")
@pytest.mark.parametrize("letter", ["#", "!", "é", "Z"])
def test_the_character_that_is_asked_for_is_counted(letter):
    columns = {
        "instruction_id_list": ["keywords:letter_frequency"],
        "kwargs": [{"let_relation": "at least", "letter": letter, "let_frequency": 3}],
    }
    texts = (f"Go{letter} " * 3, "abcdefghijklmnopqrstuvwxy" * 3 + letter)
    assert [score_output(Output(t, check="ifeval", columns=columns)).values["correct"] for t in texts] == [
        1,
        0,
    ]


def test_without_the_extra_the_command_is_given(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[ifeval\]'"):
        require_checks(prompts(), False, Control())
