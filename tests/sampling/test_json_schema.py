import json

import jsonschema
import numpy as np
import pytest

from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.errors import InputError, TrialError
from experiments.methods.selection import generate_alone
from experiments.sampling.candidates import NoCandidates
from experiments.spec import files
from experiments.spec.expansion import expand
from tests.sampling.driving import filtered, make_chain, noise
from tests.tiny_model import END

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 6},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "tags": {"type": "array", "items": {"enum": ["a", "bé"]}, "maxItems": 2},
    },
    "required": ["name", "age"],
    "additionalProperties": False,
}
SCHEMAS = [
    PERSON,
    {"type": "string", "pattern": "^[a-f]{2}-[0-9]$"},
    {"type": "string", "format": "date"},
    {"anyOf": [{"type": "null"}, {"type": "integer", "multipleOf": 7, "minimum": -99, "maximum": 99}]},
    {"type": "array", "prefixItems": [{"$ref": "#/$defs/flag"}, {"const": {"a": 1}}], "items": False,
     "$defs": {"flag": {"type": "boolean"}}},
]  # fmt: skip


def stage(schema):
    return {"type": "json_schema", "schema": schema}


def settings_with(schema, *more, **others):
    return DecodingSettings.parse({"samplers": [stage(schema), *more], "max_tokens": 200} | others)


def allowed(model, chain):
    return np.flatnonzero(filtered(chain, np.zeros(model.n_vocab, np.float32)) > -np.inf).tolist()


def after_text(model, schema, text):
    chain = make_chain(model, [stage(schema)])
    for token in text.encode():
        chain.accept(token)
    return chain


@pytest.mark.parametrize("schema", SCHEMAS)
def test_whatever_the_logits_the_output_validates(model, schema):
    texts = set()
    for seed in range(8):
        chain, tokens = make_chain(model, [stage(schema), {"type": "top_p"}], seed=seed), []
        for row in noise(model, 200, seed):
            if (token := chain.pick(row)) == END:
                break
            chain.accept(token)
            tokens.append(token)
        text = b"".join(map(model.piece, tokens)).decode()
        jsonschema.validate(json.loads(text), schema)
        texts.add(text)
    assert len(texts) > 1


@pytest.mark.parametrize("selector", ["greedy", "sample"])
def test_every_beam_keeps_its_own_place_in_the_schema(context, selector):
    settings = settings_with(PERSON, {"type": selector}, beam_width=4)
    beams = generate_alone(context, settings, list(b"Who?"), 1, Watcher(), 120).beams
    assert len({beam.text for beam in beams}) == 4
    for beam in beams:
        assert beam.finish_reason == "eos"
        jsonschema.validate(json.loads(beam.text), PERSON)


def test_only_the_end_follows_a_finished_value_and_it_never_comes_sooner(model):
    assert allowed(model, after_text(model, {"type": "boolean"}, "true")) == [END]
    inside = allowed(model, after_text(model, {"type": "string"}, '"a'))
    assert {ord("b"), ord('"'), 0xC3} <= set(inside)
    assert not {END, END - 1, ord("\n")} & set(inside)


def test_it_works_on_candidates_that_were_already_cut(model):
    row = np.zeros(model.n_vocab, np.float32)
    row[list(b"xf7")] = 3, 2, 1
    chain = make_chain(model, [{"type": "top_k", "k": 3}, stage({"type": "integer"})])
    assert chain.pick(row) == ord("7")
    with pytest.raises(NoCandidates, match="json_schema left no candidates"):
        make_chain(model, [{"type": "top_k", "k": 2}, stage({"type": "integer"})]).pick(row)


def test_an_output_that_only_the_grammar_would_pass_cannot_end(model):
    chain = after_text(model, {"type": "object", "minProperties": 2}, '{"a":1,"a":2}')
    with pytest.raises(NoCandidates, match="does not fit the schema"):
        allowed(model, chain)
    below_one = {"type": "number", "exclusiveMaximum": 1}
    assert END in allowed(model, after_text(model, below_one, "0.99"))
    assert END not in allowed(model, after_text(model, below_one, "0." + "9" * 20))


def test_a_forced_token_that_does_not_fit_is_named(model):
    with pytest.raises(TrialError, match="does not allow the token 'x'"):
        after_text(model, PERSON, "{x")


@pytest.mark.parametrize("constraint", [stage({"enum": ["yes", "no"]}), {"type": "grammar"}])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(("prompt", "forced"), [(b"Well?<think>", b""), (b"Well?", b"<")])
def test_after_a_thought_only_the_answer_is_held(context, constraint, width, prompt, forced):
    given = {"thinking": "on", "thinking_budget": 6, "forced_tokens": list(forced), "beam_width": width}
    settings = DecodingSettings.parse({"samplers": [constraint, {"type": "greedy"}]} | given)
    result = generate_alone(context, settings, list(prompt), 0, Watcher(), 100)
    assert result.finish_reason == "eos"
    assert len(result.reasoning) >= 4
    assert result.reply in (('"yes"', '"no"') if "schema" in constraint else ("yes", "no"))


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "array", "uniqueItems": True}, "not supported: uniqueItems"),
        ({"properties": {"a": {"not": {"type": "null"}}}}, "not supported: not"),
        ({"if": {"type": "null"}, "then": {}}, "not supported: if, then"),
        ({"not": {}, "x-guidance": {"lenient": True}}, "not supported: not"),
        ({"oneOf": [{"type": "integer"}, {"minimum": 2}]}, "oneOf .* use anyOf"),
        ({"type": "string", "format": "colour"}, "format: colour"),
        ({"type": "number", "multipleOf": 0.01}, "multipleOf 0.01"),
        ({"type": "text"}, r"not a valid JSON Schema at \$.type"),
        ({"type": "integer", "minimum": 3, "maximum": 2}, "Unsatisfiable"),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"$ref": "other.json"}, "other.json"),
        ({"maximum": float("inf")}, "only what JSON can"),
        ('{"type": ', "not valid JSON"),
        ('{"items":' * 40 + "{}" + "}" * 40, "nested more than"),
        ([1], "should be a JSON Schema"),
        (False, "should be a JSON Schema"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(schema, message):
    with pytest.raises(InputError, match=f"json_schema: schema: .*{message}"):
        settings_with(schema)


def test_annotations_and_properties_named_like_keywords_are_fine():
    settings_with({"title": "A", "nullable": True, "x-mine": 1, "properties": {"not": {}, "typ": {}}})


def test_a_column_gives_each_prompt_its_schema():
    settings = DecodingSettings.parse({"samplers": [{"type": "json_schema", "column": "form"}]})
    for value in (PERSON, json.dumps(PERSON)):
        assert settings.for_prompt({"form": value}).samplers == settings_with(PERSON).samplers
    with pytest.raises(InputError, match="no column 'form': did you mean 'forms'"):
        settings.for_prompt({"forms": PERSON})
    with pytest.raises(InputError, match="column 'form' has a keyword that is not supported: contains"):
        settings.for_prompt({"form": {"contains": {}}})
    with pytest.raises(InputError, match="not both"):
        DecodingSettings.parse({"samplers": [stage(PERSON) | {"column": "form"}]})


def test_an_unknown_keyword_is_ignored_and_a_likely_typo_is_warned_of():
    schema = {"items": {"maxlength": 3}, "x-order": 1}
    prompts = [{"text": "A day", "columns": {"form": {"type": "string", "_format": "day"}}}]
    stages = {"a": {"schema": schema}, "b": {"column": "form"}}
    configs = {name: {"samplers": [{"type": "json_schema"} | own]} for name, own in stages.items()}
    experiment = files.load({"prompts": prompts, "configs": configs})
    assert expand(experiment)[0].settings.samplers[0].schema == schema
    assert files.doubts(experiment) == [
        "json_schema: the unknown keyword 'maxlength' is ignored: did you mean 'maxLength'?",
        "json_schema: the unknown keyword '_format' is ignored: did you mean 'format'?",
    ]
