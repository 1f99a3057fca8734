"""Chains and exports that depend on what a model's own files say."""

import json
import shutil

import gguf
import pytest

from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.spec.model_chains import admitting
from tests.decoding.templates import SWITCHED
from tests.models.test_hub import hub  # noqa: F401
from tests.models.test_inventory import pull
from tests.sampling.test_foreign import outline
from tests.tiny_model import CHAT_TEMPLATE, write_tiny_model
from workbench.other_tools import for_other_tool

OWN = "penalties=1.1 top_k=20 top_p=0.95 min_p=0.05 temperature=0.6 sample"
PLAIN = "top_k=40 top_p=0.95 min_p=0.05 temperature=0.8 sample"


@pytest.fixture
def advising(tmp_path, monkeypatch):
    add_file_type = gguf.GGUFWriter.add_file_type

    def with_sampling(writer, kind):
        add_file_type(writer, kind)
        writer.add_sampling_temp(0.6)
        writer.add_sampling_top_k(20)
        writer.add_sampling_penalty_repeat(1.1)

    with monkeypatch.context() as patch:
        patch.setattr(gguf.GGUFWriter, "add_file_type", with_sampling)
        return write_tiny_model(tmp_path / "advising.gguf")


def chains(**keys):
    configs = expand(files.load({"prompts": "Hi"} | keys))
    return [outline(config.settings.stored()["samplers"]) for config in configs]


@pytest.mark.parametrize(
    ("given", "chain"),
    [
        ({"samplers": "model"}, OWN),
        ({"samplers": "--top-k 5 --min-p 0"}, "penalties=1.1 top_k=5 top_p=0.95 temperature=0.6 sample"),
        ({"samplers": [{"type": "dry"}, {"type": "model"}]}, f"dry=0.8 {OWN}"),
        ({"samplers": "model", "samplers.temperature.t": 2}, OWN.replace("0.6", "2.0")),
        ({"samplers": "llama.cpp"}, PLAIN),
    ],
)
def test_a_gguf_gives_the_defaults(advising, given, chain):
    assert chains(base={"model": advising} | given) == [chain]


def test_each_model_of_a_sweep_has_its_own_and_a_file_of_flags_waits_for_it(advising, tiny_model, tmp_path):
    (tmp_path / "flags.txt").write_text("llama-cli -m a.gguf --top-p 0.95 --ignore-eos")
    for given in ("model", {"file": tmp_path / "flags.txt"}):
        base = {"samplers": given, "samplers.min_p.p": 0.05}
        assert chains(base=base, sweep={"model": [advising, tiny_model]}) == [OWN, PLAIN]


def test_a_checkpoint_gives_its_generation_config(checkpoint):
    advice = {"temperature": 0.6, "top_k": 20, "repetition_penalty": 1.1}
    (checkpoint / "generation_config.json").write_text(json.dumps(advice))
    swept = chains(base={"model": checkpoint}, sweep={"samplers": ["model", "--min-p 0.05"]})
    assert swept == [OWN, OWN.removeprefix("penalties=1.1 ")]


def test_a_model_of_ollamas_gives_its_parameters(advising, tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    weights = advising.read_bytes()
    pull(
        tmp_path, "registry.ollama.ai/library/a/latest", model=weights, params=b'{"top_k": 7, "stop": ["a"]}'
    )
    pull(tmp_path, "registry.ollama.ai/library/b/latest", model=weights)
    swept = chains(base={"samplers": "model"}, sweep={"model": ["ollama:a", "ollama:b"]})
    assert swept == ["top_k=7 top_p=0.9 temperature=0.8 sample", OWN]


def test_a_hub_model_is_fetched_when_a_job_starts_and_not_before(hub, advising, tmp_path):  # noqa: F811
    (tmp_path / "repo").mkdir()
    shutil.copy(advising, tmp_path / "repo" / "a-Q8_0.gguf")
    hub.publish("owner/ggufs", tmp_path / "repo")
    base = {"model": "owner/ggufs:Q8_0", "samplers": "model"}
    assert (len(chains(base=base, sweep={"samplers.top_k.k": [1, 2]})), hub.downloads) == (2, [])
    job = Job.submit(store.database(), files.load({"prompts": "Hi", "base": base}))
    job.abandon("cancelled")
    (config,) = store.configurations_of(job.db, job.id)
    assert outline(config.settings.stored()["samplers"]) == OWN


def test_a_model_is_admitted_before_it_is_read(advising):
    def refuse(settings):
        raise InputError(f"{settings['model']} is not allowed")

    with admitting(refuse), pytest.raises(InputError, match=r"advising\.gguf is not allowed"):
        chains(base={"model": advising, "samplers": "model"})


def exported(format, **keys):
    job = Job.submit(store.database(), files.load({"prompts": "Q: b"} | keys))
    job.abandon("cancelled")
    text = for_other_tool(job.db, [job.id], [], format)
    return text if format == "llama-cli" else json.loads(text)


@pytest.mark.parametrize(
    ("template", "thinking", "switch"),
    [
        (SWITCHED, "auto", True),
        (SWITCHED, "off", False),
        (CHAT_TEMPLATE + "{% if enable_thinking %}<think>{% endif %}", "auto", False),
        (CHAT_TEMPLATE, "auto", None),
    ],
)
def test_an_export_sets_the_switch_that_gives_the_trials_prompt(tmp_path, template, thinking, switch):
    base = {"model": write_tiny_model(tmp_path / "m.gguf", template=template), "thinking": thinking}
    body, command = (exported(format, base=base) for format in ("llama-server", "llama-cli"))
    assert body.get("chat_template_kwargs", {}).get("enable_thinking") is switch
    assert body["not_carried_over"] == [] and "not carry over" not in command
    assert {True: "--reasoning on", False: "--reasoning off", None: "--jinja --samplers"}[switch] in command


def test_an_export_says_what_llama_cpp_will_do_otherwise(tmp_path):
    model = write_tiny_model(tmp_path / "m.gguf", template=SWITCHED + "{{ enable_thinking }}")
    body = exported("llama-server", prompts="a<|end|>", base={"model": model, "stop": "x"})
    assert [line.split()[0] for line in body["not_carried_over"]] == ["thinking:", "stop:", "<|end|>"]


def test_an_export_words_examples_as_the_trial_did(tiny_model):
    shots = [{"text": "Q: a", "answer": " 1"}]
    raw = exported("llama-server", shots=shots, base={"model": tiny_model, "template": "raw"})
    assert (raw["prompt"], raw["stop"]) == ("Q: a 1\n\nQ: b", ["\n\nQ:", "\nQ:"])
    chat = exported("llama-server", shots=shots, base={"model": tiny_model})
    assert chat["messages"][1] == {"role": "assistant", "content": "1"} and "stop" not in chat
