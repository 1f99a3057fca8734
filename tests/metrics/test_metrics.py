import math
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from experiments.analysis.seeds import NAMES, score_groups
from experiments.errors import InputError
from experiments.metrics.measures import known_measures
from experiments.metrics.metric import METRICS, Metric, Output
from experiments.metrics.scoring import score_output
from experiments.metrics.text import words

short_texts = st.lists(st.sampled_from("abc"), max_size=24)


def values(text, **more):
    scores = score_output(Output(text, **more))
    assert not scores.errors
    return scores.values


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(METRICS, "_plugged_in", dict(METRICS._plugged_in))


def test_repetition_on_paper():
    scores = values("a b c d a b c d e")
    assert (scores["rep_2"], scores["rep_3"], scores["rep_4"]) == (3 / 8, 2 / 7, 1 / 6)
    assert scores["diversity"] == pytest.approx(5 / 8 * 5 / 7 * 5 / 6)
    assert scores["longest_repeat"] == 4


def test_what_does_not_apply_is_none():
    assert set(values("").values()) == {None}
    assert {name for name, value in values("two words").items() if value is not None} == {
        "rep_2",
        "longest_repeat",
        "degenerate",
    }


def test_text_without_spaces_still_repeats():
    assert values("今天天气很好" * 5)["rep_4"] == pytest.approx(1 - 6 / 27)


@pytest.mark.parametrize(
    "phrase",
    [
        "again-and-",
        "yes—no—",
        "a/b/",
        "go_on_",
        "no.",
        "ខ្ញុំទៅផ្សារ",
        "ကျွန်တော်သွားမယ်",
        "ང་ཁྲོམ་ལ་འགྲོ་",
        "ไปตลาด",
        "😀🎉",
    ],
)
def test_a_loop_is_one_in_any_script_and_with_any_joiner(phrase):
    assert values(phrase * 30)["rep_4"] > 0.8


def test_a_word_keeps_its_punctuation_marks_and_digits():
    text = "“Don’t,” she said: $1,234.50 (café) - नमस्ते 한국어 well-known 好。"
    assert words.WORD.findall(text) == [*text.split()[:-2], "well-", "known", "好", "。"]


@given(st.text(max_size=30))
def test_every_character_but_spaces_is_in_one_word(text):
    assert "".join("".join(words.WORD.findall(text)).split()) == "".join(text.split())


def test_perplexity_on_paper():
    assert values("x", logprobs=[math.log(0.5), math.log(0.125)])["perplexity"] == pytest.approx(4)


@given(short_texts)
def test_repeat_lengths_equal_brute_force(letters):
    text = "".join(letters)
    expected = [
        max(n for n in range(end + 1) if text[end - n : end] in text[: end - 1])
        for end in range(1, len(text) + 1)
    ]
    assert list(words.repeat_lengths(" ".join(letters))) == expected


@given(short_texts)
def test_loops_equal_brute_force(letters):
    expected = any(letters[-3 * n :] == letters[-n:] * 3 for n in range(2, len(letters) // 3 + 1))
    assert words.ends_in_loop(letters) == expected


def test_the_end_token_does_not_hide_a_loop():
    assert values("x", token_ids=[1, 2] * 3 + [0], finish_reason="eos")["ends_in_loop"] == 1
    assert values("x", token_ids=[1, 2] * 3 + [0], finish_reason="length")["ends_in_loop"] == 0


def test_a_very_long_loop_is_scored():
    assert values("go on " * 20_000, token_ids=list(range(20_000)))["longest_repeat"] == 39_998


def test_echo_counts_four_grams_of_earlier_replies():
    assert values("a b c d e", earlier_replies=["x a b c d", "e"])["echo"] == 0.5
    assert values("a b c d e", earlier_replies=["a b", "c d e"])["echo"] == 0


def across_seeds(texts):
    (scores,) = score_groups(texts, [len(texts)]).tolist()
    return {name: None if math.isnan(score) else score for name, score in zip(NAMES, scores, strict=True)}


@given(
    st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=14).map(" ".join), min_size=2, max_size=4)
)
def test_self_bleu_equals_sacrebleu(texts):
    bleu = BLEU(tokenize="none", effective_order=True)
    each = [bleu.sentence_score(text, texts[:i] + texts[i + 1 :]).score for i, text in enumerate(texts)]
    assert across_seeds(texts)["self_bleu"] == pytest.approx(sum(each) / len(each))


def test_distinct_n_pools_the_seeds():
    scores = across_seeds(["a b", "a c"])
    assert (scores["distinct_1"], scores["distinct_2"], scores["distinct_3"]) == (0.75, 1, None)
    assert set(across_seeds(["", ""]).values()) == {None}


def test_every_measure_says_what_it_is():
    measures = known_measures()
    assert all(measure.label and measure.definition.endswith(".") for measure in measures.values())
    assert (measures["perplexity"].better, measures["rep_4"].better) == ("neither", "lower")


def test_a_plugin_file_sees_columns_and_beams(home, registry):
    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "gap.py").write_text(
        "from experiments.metrics.metric import Metric\n"
        "class Gap(Metric):\n"
        "    name, definition, better = 'gap', 'The lead of the best beam.', 'higher'\n"
        "    def score(self, output):\n"
        "        return output.columns['scale'] * (output.beams[0].score - output.beams[1].score)\n"
    )
    beams = [SimpleNamespace(score=-1), SimpleNamespace(score=-3)]
    assert values("x", columns={"scale": 10}, beams=beams)["gap"] == 20
    assert known_measures()["gap"].better == "higher"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda output: 1 / 0, "ZeroDivisionError"),
        (lambda output: sys.exit(3), "SystemExit"),
        (lambda output: math.nan, "finite number"),
        (lambda output: "0.5", "finite number"),
        (lambda output: output.token_ids.clear() or [], "finite number"),
    ],
)
def test_a_faulty_plugin_loses_only_its_own_value(registry, fault, cause):
    class Faulty(Metric):
        name, definition, better = "faulty", "Fails.", "neither"
        score = staticmethod(fault)

    output = Output("a b a b", token_ids=[1, 2])
    scores = score_output(output)
    assert list(scores.errors) == ["faulty"] and cause in scores.errors["faulty"]
    assert (scores.values["faulty"], scores.values["rep_2"], output.token_ids) == (None, 1 / 3, [1, 2])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "text"}, "already a column"),
        ({"name": "=a b"}, "letters, digits"),
        ({"definition": " "}, "needs a definition"),
        ({"better": "more"}, "must set better"),
    ],
)
def test_a_badly_declared_metric_is_refused(registry, change, cause):
    with pytest.raises(InputError, match=cause):
        type("Bad", (Metric,), {"name": "bad", "definition": "Bad.", "better": "lower"} | change)


def test_scoring_loads_no_heavy_library():
    script = (
        "import sys; from experiments.metrics import scoring; from experiments.analysis import study;"
        "assert scoring.score_output(scoring.Output('a b a b')).values['rep_2'];"
        "assert not {'scipy', 'pandas', 'sacrebleu'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
