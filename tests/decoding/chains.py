"""Seeded settings for property tests: every built-in stage, with stops, healing and budgets."""

from hypothesis import strategies as st

from experiments.sampling.base import SAMPLERS
from tests.tiny_model import END

_GIVEN = {
    "grammar": {"grammar": 'root ::= [a-m ]+ "." [A-Z]*'},
    "json_schema": {"schema": {"type": "array", "items": {"type": "integer"}}},
    "logit_bias": {"bias": {END: 6, 101: 2}},
    "dry": {"allowed_length": 1},
    "no_repeat_ngram": {"n": 2},
    "penalties": {"repeat": 1.3},
    "temperature": {"t": 0.3},
}
STAGES = {name: {"type": name, **_GIVEN.get(name, {})} for name in sorted(SAMPLERS.all()) if name != "model"}
SELECTORS = [stage for name, stage in STAGES.items() if SAMPLERS.get(name).is_selector]
CONSTRAINTS = [STAGES[name] for name in ("grammar", "json_schema") if name in STAGES]
FILTERS = [stage for stage in STAGES.values() if stage not in SELECTORS + CONSTRAINTS]

PROMPTS = [b"Once upon a time", b"Once upon a time t", b"Once more", b"O", b"abcabcabc <think>", b"Other"]


@st.composite
def settings(draw):
    constraint = draw(st.lists(st.sampled_from(CONSTRAINTS), max_size=1))
    filters = draw(st.lists(st.sampled_from(FILTERS), max_size=2))
    return {
        "samplers": [*constraint, *filters, draw(st.sampled_from(SELECTORS))],
        "max_tokens": draw(st.integers(1, 40)),
        "stop": draw(st.lists(st.sampled_from(["s", "~", "ab"]), max_size=1)),
        "heal": not constraint and draw(st.booleans()),
        "thinking_budget": draw(st.sampled_from([None, 3])),
        "depth": draw(st.sampled_from([0, 0, 5])),
    }
