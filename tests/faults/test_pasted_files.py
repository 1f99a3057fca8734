"""Experiment files as they come out of web pages and other programs."""

import pytest

from experiments.errors import InputError
from experiments.spec import documents, files


def read(text):
    return files.from_data(documents.parse(text), None)


@pytest.mark.parametrize(
    "text",
    [
        "\n```yaml\nprompts: [a]\nseeds: [1, 2]\n```\n",
        '```json\n{"prompts": ["a"], "seeds": [1, 2]}\n```',
        '{"prompts": ["a"], "seeds": [1.0, "2"]}',
    ],
)
def test_fences_and_other_spellings_of_seeds_read_the_same(text):
    assert read(text) == read("prompts: [a]\nseeds: [1, 2]")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("name:\u00a0a\nprompts: [a]", "line 1: a no-break space"),
        ("```\nprompts: [a]\nbase:\n\tthreads: 1\n```", "line 4: YAML is indented with spaces"),
        ('{\n  // Mine\n  "prompts": ["a"]\n}', "line 2: JSON has no comments"),
        ('{\n\t"prompts": ["a"]\n\t"seeds": [1]\n}', "line 3: not valid JSON: Expecting ','"),
        ('{"prompts": ["a"], "base": {"samplers": [{"p": NaN}]}}', "base.samplers: 0.p: should be a finite"),
        ('{"prompts": ["a"], "seeds": [1.5]}', "seeds.0"),
        ('{"prompts": ["a"], "seeds": [1e17]}', "seeds.0"),
        ('{"prompts": ["a"], "seeds": [true]}', "seeds.0"),
    ],
)
def test_a_refusal_names_what_cannot_be_seen(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
