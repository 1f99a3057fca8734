import json
from pathlib import Path

import pytest

from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.sampling.chains import NAMED_CHAINS
from experiments.spec import documents, files
from experiments.spec.expansion import expand
from experiments.spec.llama_cli import llama_cli
from experiments.spec.llama_server import llama_server
from experiments.spec.sampler_files import read_preset
from experiments.spec.settings import Settings
from experiments.spec.transformers_arguments import transformers_arguments

HELLO = [{"role": "user", "content": "Hello"}]


def read(preset):
    return read_preset(preset if isinstance(preset, str) else json.dumps(preset))


def outline(stages):
    """Each stage with its first parameter."""
    return " ".join("=".join(map(str, list(stage.values())[:2])) for stage in stages)


@pytest.mark.parametrize(
    ("preset", "chain"),
    [
        ("min_p: 0.1\ntemperature: 0.5\ntop_k: 0\ntop_p: 1", "temperature=0.5 min_p=0.1 sample"),
        ("min_p: 0.1\ntemperature: 0.5\ntemperature_last: yes", "min_p=0.1 temperature=0.5 sample"),
        ("xtc_probability: 0.4\ndry_multiplier: 2\nrepetition_penalty: 1.2\npresence_penalty: 1",
         "penalties=1.2 dry=2.0 xtc=0.4 sample"),
        ("eta_cutoff: 3\ntfs: 0.9\nsampler_priority: 'tfs, eta_cutoff'", "tail_free=0.9 eta=0.0003 sample"),
        ("top_k: 5\nmin_p: 0.1\nsampler_priority: top_k", "min_p=0.1 top_k=5 sample"),
        ("do_sample: false\ntop_k: 1\nrepetition_penalty: 1.1", "penalties=1.1 greedy"),
        ("mirostat_mode: 2\nmirostat_tau: 8\ntop_p: 0.9\nxtc_probability: 1", "top_p=0.9 mirostat_v2=8.0"),
        ("{}", "sample"),
        ({"temp": 1.2, "top_p": 0.9, "rep_pen": 1, "rep_pen_slope": 0.7, "genamt": 9, "newer_one": 0},
         "temperature=1.2 top_p=0.9 sample"),
        ({"temp": 1.2, "top_p": 0.9, "samplers": ["top_p", "temperature"]},
         "top_p=0.9 temperature=1.2 sample"),
        ({"temp": 2, "top_k": 9, "rep_pen": 1.1, "sampler_order": [5, 6, 0]},
         "temperature=2.0 penalties=1.1 top_k=9 sample"),
        ({"preset": {"temp": 3, "dynatemp": True, "min_temp": 0.5, "max_temp": 1.5}},
         "dynamic_temperature=1.0 sample"),
        ({"temp": 1, "banned_tokens": "[5, 6]"}, "logit_bias={'5': -1000.0, '6': -1000.0} sample"),
        ({"do_sample": True, "top_p": 0.8, "temperature": 0.5}, "temperature=0.5 top_k=50 top_p=0.8 sample"),
        ({"do_sample": True, "top_k": 0, "min_p": None, "repetition_penalty": 1.1}, "penalties=1.1 sample"),
        ({"eos_token_id": 2, "temperature": 0.5}, "greedy"),
        ({"do_sample": True, "user_token_id": 7, "boi_token_id": 8, "newer": 3}, "top_k=50 sample"),
        ({"temp": 2, "spaces_between_special_tokens_aphrodite": True, "tabby_model": "a"},
         "temperature=2.0 sample"),
        ({"temp": 1, "typical": 0.9, "samplers": ["typical_p", "typ_p"]}, "typical=0.9 sample"),
        ({"rep_pen": 1.1, "rep_pen_range": 0, "sampler_order": [6, 5]}, "sample"),
        ({"rep_pen": 1.1, "rep_pen_range": 0, "dry_multiplier": 1, "dry_penalty_last_n": 0,
          "samplers": ["penalties", "dry"]}, "sample"),
        ("FROM tiny\nPARAMETER temperature 0.6", "top_k=40 top_p=0.9 temperature=0.6 sample"),
        ("--fit on --reasoning off -n -1 --kv-unified --top-k 0 -p '- a' --min-p 0",
         "top_p=0.95 temperature=0.8 sample"),
        ("--temp 0.5", "top_k=40 top_p=0.95 min_p=0.05 temperature=0.5 sample"),
        ("./llama-cli -m a.gguf -fa \\\n  --top_k 0 --top-p=1 --min-p 0 --temp 1 --jinja", "sample"),
        ("```sh\n--samplers 'temp;top-k' --top-k 3\n```", "temperature=0.8 top_k=3 sample"),
        ("--sampling-seq am --adaptive-target 0.3", "min_p=0.05 adaptive_p=0.3"),
        ("--mirostat 2 --top-k 3 -l 7-inf", "logit_bias={'7': -1000.0} temperature=0.8 mirostat_v2=5.0"),
    ],
)  # fmt: skip
def test_a_preset_becomes_its_active_stages_in_its_tools_order(preset, chain):
    assert outline(read(preset).samplers) == chain


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("presence_penalty: 0.5\nfrequency_penalty: 0.2", {"repeat": 1, "presence": 0.5, "frequency": 0.2}),
        ("repetition_penalty: 1.1", {"last_n": 1024}),
        ({"rep_pen": 1.1, "rep_pen_range": 0}, {"last_n": -1}),
        ("xtc_probability: 0.5", {"spare_ends": True}),
        ({"repetition_penalty": 1.1, "eos_token_id": 2}, {"last_n": -1}),
        ("--repeat-penalty 1.1", {"last_n": 64}),
        (
            'dry_multiplier: 1\ndry_sequence_breakers: \'"\\n", ","\'',
            {"breakers": ["\n", ","], "last_n": 1024},
        ),
        ({"temp": 1, "dry_multiplier": 1, "dry_sequence_breakers": '["a", "{{char}}"]'}, {"breakers": ["a"]}),
        (
            r"--dry-multiplier 1 --dry-sequence-breaker '\n' --dry-sequence-breaker -",
            {"breakers": ["\n", "-"]},
        ),
    ],
)
def test_windows_and_breakers_are_each_tools_own(preset, expected):
    assert read(preset).samplers[0].items() >= expected.items()


@pytest.mark.parametrize(
    ("preset", "note"),
    [
        ({"eos_token_id": 2, "temperature": 0.5}, "temperature is left out, as in Transformers"),
        ("-c 4096 --mirostat 1 --top-k 3", "passed over, as no part of a chain: -c|top_k is left out"),
        (
            {"temp": 2, "top_k": 9, "sampler_priority": ["temperature", "top_k"], "sampler_order": [0, 5]},
            "KoboldCpp",
        ),
    ],
)
def test_what_is_passed_over_is_said(preset, note):
    assert all(part in " ".join(read(preset).notes) for part in note.split("|"))


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("top_k: 4\npenalty_alpha: 0.6", "lacks .penalty_alpha: 0.6"),
        ({"temp": 1, "skew": 0.5, "encoder_rep_pen": 1.1}, "skew: 0.5, encoder_rep_pen: 1.1"),
        ({"rep_pen": 1.1, "rep_pen_slope": 0.7}, "rep_pen_slope"),
        ({"temp": 1, "banned_tokens": '"a shiver"'}, "banned_tokens"),
        ({"temp": 1, "newer_one": 0.3}, "newer_one"),
        ({"do_sample": True, "guidance_scale": 1.5}, "guidance_scale"),
        ({"bad_words_ids": [[1, 2]]}, "bad_words_ids"),
        ("top_p: 0.9\ntemprature: 0", "did you mean 'temperature'"),
        ("top_p: 0,9", "top_p should be a number, got '0,9'"),
        ("top_k: 2.5", "top_k should be a whole number"),
        ("min_p: 7", "min_p: p: should be less than or equal to 1"),
        ("name: Not a preset", "no sampler setting"),
        ("", "empty"),
        ("--tmp 1", "did you mean '--temp'"),
        ("--temp 1 --cfg-scale 2", "--cfg-scale is not a flag that the workbench has"),
        ("--temp 1 2", "'2' is not a flag or a flag's value"),
        ("FROM a\nPARAMETER temprature 1", "did you mean 'temperature'"),
        ("FROM a\nPARAMETER top_k", "top_k should be a number"),
        ("FROM a\nPARAMTER top_k 1", "no line of a Modelfile"),
        ('FROM a\nSYSTEM """Be\nPARAMETER top_k 1', "not closed"),
        ("--temp --top-k 3", "--temp needs a value"),
        ("--samplers infill", "lacks the sampler 'infill'"),
        ("--grammar-file a.gbnf", "names a file"),
        ("—temp 1", "long dash"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(preset, message):
    with pytest.raises(InputError, match=message):
        read(preset)


def test_a_modelfile_gives_its_stops_and_system_message_too():
    found = read(
        '# An example\nFROM ./a.gguf\nTEMPLATE """{{ .Prompt }}\nPARAMETER top_k 1\n"""\n'
        'SYSTEM """Say "hi".\nBe brief."""\nparameter stop "<|end|>"\nPARAMETER stop User:\n'
        "PARAMETER num_ctx 8192\nPARAMETER mirostat 2\nPARAMETER repeat_penalty 1.1\n"
    )
    assert outline(found.samplers) == "penalties=1.1 top_k=40 top_p=0.9 temperature=0.8 sample"
    assert found.settings == {"stop": ["<|end|>", "User:"], "system": 'Say "hi".\nBe brief.'}
    assert "mirostat is left out" in found.notes[0] and found.notes[1].endswith("TEMPLATE num_ctx")


def test_a_file_is_read_into_its_experiment_with_what_else_it_sets(tmp_path):
    (tmp_path / "wide.json").write_text('{"num_beams": 4, "length_penalty": 2, "eos_token_id": 1}')
    (tmp_path / "warm.yaml").write_text("temperature: 1.5")
    wide, warm = ({"samplers": {"file": name}} for name in ("wide.json", "warm.yaml"))
    data = {"prompts": "Hi", "configs": {"a": wide, "b": wide | {"beam_width": 2}, "c": warm}}
    listener, warnings = Listener(), []
    listener.warning = warnings.append
    experiment = files.from_data(data, tmp_path, listener)
    a, b, c = (config.settings for config in expand(experiment))
    assert (a.beam_width, a.length_penalty, b.beam_width, c.samplers[0].t) == (4, 2, 2, 1.5)
    assert "wide.json: it also sets beam_width: 4" in warnings[0]
    assert "file" not in files.to_yaml(experiment)

    swept = files.from_data(
        {"prompts": "Hi", "sweep": {"samplers": [warm["samplers"], "--temp 2"]}}, tmp_path
    )
    assert [config.settings.samplers[-2].t for config in expand(swept)] == [1.5, 2]
    with pytest.raises(InputError, match="put it under configs"):
        files.from_data({"prompts": "Hi", "sweep": {"samplers": [wide["samplers"]]}}, tmp_path)
    with pytest.raises(InputError, match="cannot be read from here"):
        files.from_data(data, None)
    with pytest.raises(InputError, match="only from an experiment file"):
        Settings.parse({"samplers": {"file": str(tmp_path / "warm.yaml")}})


@pytest.mark.parametrize("place", [lambda given: given, lambda given: {"base": given}], ids=["top", "base"])
@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"top_p": 0.9, "temperature": 0.7}, "temperature=0.7 top_p=0.9 sample"),
        ({"top_k": 5}, "top_k=5 sample"),
        ({"repetition_penalty": 1.2, "do_sample": False}, "penalties=1.2 greedy"),
        ({"num_beams": 3}, "greedy"),
    ],
)
def test_the_line_that_a_hint_gives_is_the_right_one(place, given, meant):
    with pytest.raises(InputError, match="write ") as refusal:
        expand(files.load({"prompts": "Hi"} | place(given)))
    line = documents.parse(str(refusal.value).partition("write ")[2])
    (config,) = expand(files.load({"prompts": "Hi"} | place(line)))
    assert outline(config.settings.stored()["samplers"]) == meant
    assert config.settings.beam_width == given.get("num_beams", 1)


def test_a_swept_temperature_gets_its_path():
    with pytest.raises(InputError, match=r"write samplers\.temperature\.t"):
        expand(files.load({"prompts": "Hi", "sweep": {"temperature": [1, 2]}}))


@pytest.mark.parametrize("name", ["llama.cpp", "min-p", "nucleus", "mirostat", "untruncated"])
def test_an_exported_command_reads_back_as_the_same_chain(name):
    settings = Settings.parse({"samplers": name, "stop": ["\n"], "system": "Be brief."})
    command = llama_cli(settings, [0, 1], {"model": Path("/cache/a b.gguf")})
    assert "--model '/cache/a b.gguf'" in command
    assert read(command).samplers == settings.stored()["samplers"]


def test_a_request_for_llama_server():
    stages = [{"type": "logit_bias", "bias": {3: 1}, "text": {" no": -2}}, {"type": "dry"}, {"type": "eta"}]
    given = {
        "samplers": [*stages, *NAMED_CHAINS["min-p"]],
        "system": "Be brief.",
        "stop": "\n",
        "context": 512,
    }
    body = llama_server(Settings.parse(given | {"model": "/a.gguf", "min_tokens": 2}), [], {}, HELLO)
    assert body == {
        "messages": [{"role": "system", "content": "Be brief."}, *HELLO], "max_tokens": 128, "stop": ["\n"],
        "samplers": ["dry", "min_p", "temperature"], "min_p": 0.1, "temperature": 1.5, "dynatemp_range": 0,
        "dry_multiplier": 0.8, "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": 512,
        "dry_sequence_breakers": ["\n", ":", '"', "*"], "mirostat": 0, "logit_bias": [[3, 1], [" no", -2]],
        "start_with": "llama-server --model /a.gguf --flash-attn auto --ctx-size 512 --gpu-layers 0",
        "not_carried_over": ["llama.cpp has no eta stage", "min_tokens: llama.cpp has no minimum length"],
    }  # fmt: skip
    held = Settings.parse({"samplers": [{"type": "json_schema"}], "template": "raw"})
    assert (
        llama_server(held, [], {}, HELLO).items()
        >= {"prompt": "Hello", "json_schema": {"type": "object"}}.items()
    )


@pytest.mark.parametrize(
    "given",
    [
        {"samplers": "nucleus"},
        {"samplers": [{"type": "logit_bias", "bias": {4: -1}}, {"type": "temperature"}, {"type": "eta"}]},
        {
            "samplers": [{"type": "penalties", "last_n": -1}, {"type": "greedy"}],
            "beam_width": 3,
            "min_tokens": 2,
        },
    ],
)
def test_arguments_for_transformers_read_back_as_the_same_settings(given):
    settings = Settings.parse(given | {"quant": "f32"})
    arguments = transformers_arguments(settings)
    assert arguments["not_carried_over"] == []
    back = read(arguments)
    assert Settings.parse({"samplers": back.samplers, "quant": "f32"} | back.settings) == settings


@pytest.mark.parametrize(
    ("given", "loss"),
    [
        ({"samplers": "greedy + dry"}, "Transformers has no dry stage"),
        ({"samplers": "min-p"}, "runs temperature before min_p, where a min_p of 0.2154 keeps"),
        ({"samplers": [{"type": "penalties"}]}, "not its last 64 tokens"),
        ({"samplers": [{"type": "top_h"}]}, "top_h keeps other tokens"),
        ({"samplers": "mirostat"}, "no mirostat_v2 stage"),
        ({"quant": "q4_0"}, "these were q4_0"),
        ({"rope_freq_scale": 0.5}, "rope_freq_scale"),
    ],
)
def test_what_transformers_will_do_otherwise_is_said(given, loss):
    (sentence,) = transformers_arguments(Settings.parse({"quant": "f32"} | given))["not_carried_over"]
    assert loss in sentence


def test_a_method_is_lost_and_its_model_is_no_draft():
    method = {"type": "contrastive", "amateur": "/small.gguf"}
    settings = Settings.parse({"model": "/a.gguf", "quant": "f32", "method": method, "system": "a\\n\nb"})
    command = llama_cli(settings, [])
    assert "carry over: method:" in command and "small.gguf" not in command
    assert "--system-prompt 'a\\n\nb'" in command
    for found in (llama_server(settings, [], {}, HELLO), transformers_arguments(settings)):
        assert found["not_carried_over"][0].startswith("method:")
