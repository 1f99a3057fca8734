import json

import pytest

from experiments.children.control import Listener
from experiments.decoding.guide import Guide
from experiments.engine.model import Model
from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.spec.extension import extension
from tests.tiny_model import write_tiny_model

LABELLED = [{"text": "Q: 1 + 1?\nA:", "answer": " 2"}, {"text": "Q: 1 + 2?\nA:", "answer": " Well.\n\n3"}]


def study(shots=LABELLED, prompts=("Q: 5 + 5?\nA:",), **base):
    return files.load({"prompts": list(prompts), "shots": shots, "seeds": [1], "base": base})


def examples(*pairs):
    return [{"text": text, "answer": answer} for text, answer in pairs]


@pytest.mark.parametrize(
    ("shots", "stop"),
    [
        (LABELLED, ["\n\nQ:", "\nQ:"]),
        (LABELLED[:1], ["\n\nQ:", "\nQ:"]),
        (examples(("### Task\nAdd", " a"), ("### Task\nSort", " b")), ["\n\n### Task", "\n### Task"]),
        (examples(("Tom has these: a pen", " 1")), ["\n\n"]),
        (examples(("1 + 1 =", " 2"), ("2 + 2 =", " 4\n")), ["\n\n"]),
        (examples(("What is a?", " A.\n\nB."), ("What is b?", " B.")), ["\n\nWhat is"]),
        (examples(("Why?\nAnswer:", " A.\n\nB."), ("How so?\nAnswer:", " B.")), ["\nAnswer:"]),
        (examples(("Q: a", "\nQ: part?\n1"), ("Q: b", " 2")), ["\n\n"]),
    ],
)
def test_a_raw_output_ends_where_the_next_example_would_begin(shots, stop):
    (config,) = expand(study(shots, template="raw"))
    assert config.record().settings["stop"] == stop


@pytest.mark.parametrize(
    ("base", "stop"),
    [
        ({"template": "raw", "stop": "Q:"}, ("Q:",)),
        ({"template": "raw", "stop": "END"}, ("END", "\n\nQ:", "\nQ:")),
        ({"template": "raw", "raw_stop": []}, ()),
        ({"template": "raw", "ignore_eos": True}, ()),
        ({"template": "chat"}, ()),
    ],
)
def test_other_settings_have_their_say(base, stop):
    assert expand(study(**base))[0].settings.stops(chat=False) == stop


def test_under_auto_it_acts_only_on_a_model_without_a_chat_template(tmp_path, tiny_model):
    settings = expand(study())[0].settings
    with Model(tiny_model) as chat, Model(write_tiny_model(tmp_path / "base.gguf", template=None)) as base:
        assert Guide(chat, settings, [65]).start.text.stops == ()
        assert Guide(base, settings, [65]).start.text.stops == ("\n\nQ:", "\nQ:")


@pytest.mark.parametrize("template", ["raw", "auto"])
@pytest.mark.parametrize("before", [{}, {"raw_stop": []}])
def test_an_extension_ends_its_outputs_as_the_stored_ones(template, before):
    stored = study(template=template, **before)
    grown = extension(stored, expand(stored), study(prompts=["Q: 7?\nA:"], template=template))
    assert [config.record() for config in grown.configs] == [config.record() for config in expand(stored)]


def warnings_of(data):
    listener, warnings = Listener(), []
    listener.warning = warnings.append
    files.load(data, listener)
    return warnings


@pytest.mark.parametrize(
    ("prompt", "example", "leaks"),
    [
        ("What is 1 plus 1?", "What is 1 plus 1?", True),
        ("Q: 1+1?\nA:", "Question: 1 + 1\nAnswer:", True),
        ("What is 1 plus 1?", "Here is a sum. what is 1 plus 1? Think.", True),
        ("Please tell me this. What is 1 plus 1?", "What is 1 plus 1?", True),
        ("What is 1 plus 1?", "What is 1 plus 10?", False),
        ("What is 1 plus 1?", "What is 1 plus 1 plus 1?", False),
        ("cat", "The cat sat on the mat", False),
    ],
)
def test_a_typed_example_that_leaks_a_prompt_is_warned_of(prompt, example, leaks):
    heard = warnings_of({"prompts": [prompt], "shots": examples((example, " 2"))})
    assert ["1 of the prompts are also examples" in each for each in heard] == [True] * leaks


@pytest.mark.parametrize("wording", ["Example: {{ q }}", "Work out {{ q }} for me."])
def test_so_is_a_record_in_another_wording(tmp_path, wording):
    file = tmp_path / "sums.jsonl"
    file.write_text("".join(json.dumps({"q": f"{n} + 1", "a": n + 1}) + "\n" for n in range(5)))
    shots = {"file": str(file), "n": 2, "text": wording}
    heard = warnings_of({"prompts": {"file": str(file), "text": "q", "expected": "a", "shots": shots}})
    assert ["2 of the prompts are also examples" in each for each in heard] == [True]
