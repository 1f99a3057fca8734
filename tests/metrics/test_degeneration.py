import json

import pytest

from experiments.metrics.metric import Output
from experiments.metrics.scoring import score_output

STORY = (
    "The keeper climbed the stairs at dusk, trimmed the wick and wrote the weather in his book. No ship had "
    "passed for weeks, and he had begun to talk to the gulls, who paid him little attention. "
)
RECORDS = json.dumps([{"identifier": 1, "available": True}] * 8)


def degenerate(text="", **fields):
    return score_output(Output(text, **fields)).values["degenerate"]


@pytest.mark.parametrize(
    "text",
    [
        STORY + "I am sorry. I am sorry. I am sorry. I am so",
        STORY * 2,
        "He went home. " * 30 + STORY,
        STORY + "again-and-" * 5,
        STORY + "ha" * 15,
        STORY + "Go on. GO ON! go\u200b on, Go  on… ｇｏ ｏｎ; go on",
        "我去市场了。" * 4,
        "ខ្ញុំទៅផ្សារ" * 4,
        STORY + "🙂🎉" * 8,
        STORY + "!" * 200,
        "".join(f"{number}. Bring a tent\n" for number in range(1, 6)),
        "".join(f"Day {number} was long. " for number in range(8, 15)),
        "def f(x):\n" + "    x = g(x)  # once more\n" * 4,
        json.dumps({"story": "and then he ran " * 6}),
    ],
)
def test_loops_are_flagged_however_they_are_written(text):
    assert degenerate(text) == 1


@pytest.mark.parametrize(
    "text",
    [
        "Yes",
        STORY,
        STORY + "No, no, no!",
        STORY + "\n" + "-" * 79,
        "It costs 240000*1=<<240000*1=240000>>240,000\n#### 240,000",
        " ".join(map(str, range(60))),
        "".join(f"{number} multiplied by 7 is {number * 7}. " for number in range(1, 9)),
        "".join(f"assert square({number}) == {number**2}\n" for number in range(12)),
        RECORDS,
    ],
)
def test_text_that_only_looks_regular_is_not(text):
    assert degenerate(text, logprobs=[-3] * 50) == 0


def test_a_loop_of_white_space_is_seen_in_the_tokens():
    assert degenerate("Hi" + "\n" * 20, token_ids=[5] + [9] * 20) == 1


@pytest.mark.parametrize(
    ("text", "logprobs", "noise"),
    [
        ("", [-10] * 16, 1),
        ("", [-2] * 200 + [-10] * 30 + [-2] * 50, 1),
        ("", [-6] * 500, 0),
        ("", [-2, -2, -25] * 40, 0),
        ("", [-14] * 3, 0),
        ('{"xq_ref": 1}', [-14] * 8, 0),
        ('{"story": "…', [-10] * 40, 1),
    ],
)
def test_noise_is_a_stretch_of_very_unlikely_tokens(text, logprobs, noise):
    assert degenerate(text, logprobs=logprobs) == noise
