import pickle
import subprocess
import sys

import pytest

from experiments.decoding.settings import DecodingSettings
from experiments.errors import InputError
from experiments.methods.beam.method import Beam
from experiments.plugins import is_built_in
from experiments.sampling.base import SAMPLERS
from experiments.sampling.chains import NAMED_CHAINS

BUILT_IN = {name: cls for name, cls in SAMPLERS.all().items() if is_built_in(cls)}


def parse(*stages):
    return DecodingSettings.parse({"samplers": [{"type": s} if isinstance(s, str) else s for s in stages]})


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_stage_has_help_bounds_and_defaults_and_round_trips(name):
    cls = BUILT_IN[name]
    assert cls.__doc__.splitlines()[0].endswith(".")
    for field in cls.model_fields.values():
        assert field.description
        assert field.annotation not in (int, float) or len(field.metadata) == 2
    settings = parse(name)
    dumped = settings.model_dump(mode="json")
    assert set(dumped["samplers"][0]) == {"type", *cls.model_fields} - {"spare_ends"}
    assert DecodingSettings.parse(dumped) == pickle.loads(pickle.dumps(settings)) == settings
    assert hash(DecodingSettings.parse(dumped)) == hash(settings)


def test_token_ids_of_a_bias_survive_json():
    settings = parse({"type": "logit_bias", "bias": {7: -2}})
    assert DecodingSettings.model_validate_json(settings.model_dump_json()).samplers[0].bias == {7: -2}


def test_the_default_is_greedy_and_a_missing_selector_is_sample():
    assert [stage.type for stage in DecodingSettings().samplers] == ["greedy"]
    assert [stage.type for stage in parse("top_k").samplers] == ["top_k", "sample"]
    assert parse().selector.type == "sample"


def test_the_longest_chain_is_still_accepted_once_it_is_stored_with_its_selector():
    longest = parse(*["top_k"] * 64)
    assert DecodingSettings.parse(longest.model_dump(mode="json")) == longest
    with pytest.raises(InputError, match="at most 64 stages"):
        parse(*["top_k"] * 65, "greedy")


@pytest.mark.parametrize("name", NAMED_CHAINS)
def test_a_starting_chain_can_be_given_by_name(name):
    assert DecodingSettings.parse({"samplers": name}) == parse(*NAMED_CHAINS[name])


@pytest.mark.parametrize(
    ("samplers", "message"),
    [
        ([{"type": "greedy"}, {"type": "sample"}], "one selector, and this has 2: greedy, sample"),
        ([{"type": "greedy"}, {"type": "dry"}], "greedy must come last"),
        ([{"type": "topk"}], "unknown sampler 'topk': did you mean 'top_k'"),
        ([{"type": ["dry"]}], "unknown sampler"),
        ([{"k": 3}], "a stage is written"),
        ({"type": "greedy"}, "should be a list"),
        ("llama", "did you mean 'llama.cpp'"),
        ([{"type": "dry"}] * 65, "at most 64"),
        ([{"type": "dry", "multipler": 1}], "dry: unknown parameter 'multipler': did you mean 'multiplier'"),
        ([{"type": "top_p", "p": 1.5}], "top_p: p: should be less than or equal to 1, got 1.5"),
        ([{"type": "temperature", "t": float("nan")}], "temperature: t: should be a finite number"),
        ([{"type": "temperature", "t": 1e-9}], "0 or at least 0.0001"),
        ([{"type": "top_k", "impl": "partitoin"}], "did you mean 'partition'"),
        ([{"type": "dry", "breakers": ["é" * 21]}], "1 to 40 bytes"),
        ([{"type": "dry", "breakers": [""]}], "1 to 40 bytes"),
        ([{"type": "dry", "breakers": list(map(str, range(65)))}], "at most 64"),
        ([{"type": "grammar", "grammar": ""}], "should not be empty"),
        ([{"type": "grammar", "grammar": "\0root"}], "NUL"),
    ],
)
def test_a_bad_chain_is_refused_with_its_cause(samplers, message):
    with pytest.raises(InputError, match=message):
        DecodingSettings.parse({"samplers": samplers})


@pytest.mark.parametrize(
    ("stages", "deterministic"),
    [
        (["dry", "top_p", "greedy"], True),
        (["xtc", "greedy"], False),
        (["top_k"], False),
        (["mirostat"], False),
        ([{"type": "temperature", "t": 0}], True),
        ([{"type": "top_k", "k": 1}, "xtc"], True),
        (["xtc", {"type": "top_k", "k": 1}], False),
    ],
)
def test_deterministic_means_that_the_seed_cannot_matter(stages, deterministic):
    assert parse(*stages).deterministic is deterministic


@pytest.mark.parametrize("selector", ["mirostat", "mirostat_v2", "adaptive_p"])
def test_only_greedy_and_sample_work_with_beams(selector):
    Beam().check(parse("xtc", "greedy"))
    Beam().check(parse("dry"))
    with pytest.raises(ValueError, match=f"{selector} cannot work with beams"):
        Beam().check(parse(selector))


def test_the_registry_is_complete_and_the_inspector_importable_without_llama_cpp():
    script = """
import sys
from experiments.sampling.base import SAMPLERS, TOP_KS
print(*SAMPLERS.all(), *TOP_KS.all())
import experiments.decoding.inspection, experiments.sampling.llama_flags
assert not {"llama_cpp", "scipy", "pandas"} & set(sys.modules)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert set(printed.split()) == {*BUILT_IN, "auto", "blocks", "native", "partition", "sort"}
    assert len(BUILT_IN) == 27
