import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.errors import InputError
from experiments.presets import catalog
from experiments.spec import documents, files
from experiments.spec.expansion import expand
from experiments.spec.experiment import Experiment
from experiments.spec.settings import Settings

FILE = """\
name: Café
prompts:
  - no
  - {text: "6 times 7?", expected: 042, check: exact}
  - {turns: ["12:30", "=1+1"]}
seeds: [1, 2]
base:
  model: tiny.gguf
  stop: ["\\n"]
  samplers: [{type: epsilon, p: 3e-4}, {type: logit_bias, bias: {7: -2}}]
configs:
  plain:
  4: {beam_width: 4, early_stopping: never}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "tiny.gguf").touch()
    (tmp_path / "a.yaml").write_bytes(FILE.replace("\n", "\r\n").encode(encoding))
    experiment = files.load(tmp_path / "a.yaml")
    assert (experiment.name, experiment.prompts[0].text, experiment.prompts[1].expected) == (
        "Café",
        "no",
        "042",
    )
    plain, beams = expand(experiment)
    assert (plain.settings.model, plain.settings.samplers[0].p) == (str(tmp_path / "tiny.gguf"), 0.0003)
    assert plain.settings.samplers[1].bias == {7: -2}
    assert (beams.name, beams.settings.early_stopping) == ("4", "never")


def test_every_model_is_found_beside_the_file(tmp_path):
    paths = [str(tmp_path / name) for name in ("a.gguf", "b.gguf")]
    for path in paths:
        open(path, "w").close()
    tune = {"minimize": "total_ms", "space": {"model": ["a.gguf", "b.gguf"]}}
    experiment = files.from_data({"prompts": "a", "base": {"draft_model": "a.gguf"}, "tune": tune}, tmp_path)
    assert (experiment.base["draft_model"], experiment.tune.space["model"]) == (paths[0], paths)


def test_a_prompt_file_is_found_beside_the_experiment_but_never_from_a_browser(tmp_path):
    (tmp_path / "p.csv").write_text("prompt,topic\nHello,greeting\n")
    (tmp_path / "a.json").write_text(json.dumps({"prompts": {"file": "p.csv"}}, indent="\t"))
    assert files.load(tmp_path / "a.json").prompts[0].columns == {"topic": "greeting"}
    with pytest.raises(InputError, match="upload it instead"):
        files.from_data({"prompts": {"file": str(tmp_path / "p.csv")}}, None)


@pytest.mark.parametrize("name", catalog.presets())
def test_every_preset_expands_and_survives_being_written_out(name):
    experiment = files.load(name)
    assert len(expand(experiment)) > 1
    assert files.from_data(documents.parse(files.to_yaml(experiment)), None) == experiment


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIASES, "aliases expanded"),
        ("&a [*a]", "contains itself"),
        ("[" * 5000, "nesting"),
        ('{"a":' * 5000, "nesting"),
        ("seeds: [1]\nseeds: [2]", "line 2: the key 'seeds' appears twice"),
        ('{"seeds": 1, "seeds": 2}', "appears twice"),
        ("prompts: [a\nname: b", "line 2"),
        ("!!python/object/apply:len [[]]", "not valid YAML"),
        ("a: !!int x", "not valid YAML"),
    ],
    ids=range(9),
)
def test_bad_documents_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        documents.parse(text)


scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.sampled_from(["dry", "top_k"])
)
keys = st.sampled_from(
    [*Settings.model_fields, "type", "k", "file", "set", "text", "samplers.dry.base", "a.b", ""]
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(list(Experiment.model_fields)), values, max_size=2), keys, values)
def test_any_data_gives_an_experiment_or_a_clear_error(changes, key, value):
    for data in (
        changes,
        {"base": {key: value}},
        {"sweep": {key: [value]}},
        {"configs": {"a": {key: value}}},
    ):
        with contextlib.suppress(InputError):
            for config in expand(files.from_data({"prompts": ["a"]} | data, None)):
                assert Settings.parse(json.loads(json.dumps(config.settings.stored()))) == config.settings


@given(st.integers(0, len(FILE)), st.integers(0, 8), st.text("&*!{}[]:-,\"'\n \t#%?|>a0<\0", max_size=4))
def test_a_mangled_file_gives_an_experiment_or_a_clear_error(start, cut, insert):
    with contextlib.suppress(InputError):
        assert expand(files.from_data(documents.parse(FILE[:start] + insert + FILE[start + cut :]), None))


@given(
    st.text(min_size=1).filter(str.strip)
    | st.sampled_from(["no", "1e3", "010", "~", "null", "<<", "1_0", "a\x85b"])
)
def test_any_prompt_survives_being_written_out(text):
    experiment = files.load({"prompts": [text]})
    assert files.from_data(documents.parse(files.to_yaml(experiment)), None).prompts[0].text == text
