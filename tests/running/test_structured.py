import json

import jsonschema
import pytest

from experiments.errors import InputError
from experiments.history import store
from workbench.other_tools import for_other_tool

FORMS = [
    {"type": "array", "items": {"type": "boolean"}, "minItems": 3, "maxItems": 3},
    {"enum": ["a", 7, None]},
]
BY_COLUMN = {"samplers": [{"type": "json_schema", "column": "form"}], "max_tokens": 40}
PROMPTS = [
    {"text": "Go", "columns": {"form": FORMS[0]}},
    {"text": "Go", "columns": {"form": json.dumps(FORMS[1])}},
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "other"),
    [
        ({}, {"speculate": "lookup"}),
        ({"mode": "throughput"}, {"beam_width": 3}),
        ({"mode": "throughput", "share": False}, {"beam_width": 3}),
    ],
)
def test_equal_prompts_each_follow_their_own_schema(run, keys, other):
    result = run(BY_COLUMN, prompts=PROMPTS, seeds=[1, 2], configs={"plain": {}, "other": other}, **keys)
    assert list(result.trials["finish_reason"]) == ["eos"] * 8
    for row in result.trials.itertuples():
        jsonschema.validate(json.loads(row.text), FORMS[row.prompt_index])
    request = json.loads(for_other_tool(store.database(), [result.id], ["plain"], "llama-server"))
    assert (request["json_schema"], request["messages"][0]["content"]) == (FORMS[0], "Go")


def test_a_prompts_unusable_schema_is_refused_before_anything_runs(run):
    with pytest.raises(InputError, match=r"prompt 3: .*not supported: uniqueItems"):
        run(BY_COLUMN, prompts=[*PROMPTS, {"text": "Go on", "columns": {"form": {"uniqueItems": True}}}])
