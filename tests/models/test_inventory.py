"""Other tools' stores, laid out as those tools do."""

import hashlib
import json
import shutil

import pytest
from huggingface_hub import constants

import workbench
from experiments.engine.files import ollama
from experiments.engine.files.inventory import list_models
from experiments.errors import InputError
from experiments.history import store
from experiments.spec.llama_cli import llama_cli
from experiments.spec.settings import Settings
from tests.models.harness import refusal, resolve, rewrite
from tests.reference.checkpoints import write_checkpoint
from tests.tiny_model import write_tiny_model
from workbench.cli import main
from workbench.server.access.admission import Admission


def pull(folder, name, **layers):
    listed = []
    for kind, content in layers.items():
        digest = hashlib.sha256(content).hexdigest()
        place(content, folder / "blobs" / f"sha256-{digest}")
        listed.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"})
    place(json.dumps({"schemaVersion": 2, "layers": listed}).encode(), folder / "manifests" / name)


def place(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch, tiny_model):
    user, weights = tmp_path / "user", tiny_model.read_bytes()
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("LLAMA_CACHE", str(user / "llama"))
    monkeypatch.delenv("OLLAMA_MODELS", raising=False)
    monkeypatch.setattr(ollama, "_SERVICE_STORES", ())
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(user / "hub"))
    pull(
        user / ".ollama/models",
        "registry.ollama.ai/library/tiny/latest",
        template=b"{{ .Prompt }}",
        model=weights,
    )
    pull(user / ".ollama/models", "hf.co/owner/Tiny-GGUF/Q4_K_M", model=weights)
    pull(user / ".ollama/models", "registry.ollama.ai/me/tuned/v1", model=weights, adapter=b"GGUF")
    pull(user / ".ollama/models", "registry.ollama.ai/library/huge/cloud")
    place(b"{", user / ".ollama/models/manifests/registry.ollama.ai/library/broken/latest")
    return user


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(["models", *map(str, arguments)])
        printed = capsys.readouterr()
        return exit.value.code, printed.out + printed.err

    return run


@pytest.mark.parametrize("name", ["tiny", "Tiny:latest", "library/tiny", "hf.co/owner/tiny-gguf:q4_k_m"])
def test_a_model_of_ollamas_is_loaded_and_exported_from_where_it_lies(user, tiny_model, name):
    found = resolve(f"ollama:{name}")
    assert (found.sha256, found.path.parent) == (resolve(tiny_model).sha256, user / ".ollama/models/blobs")
    assert f"--model {found.path}" in llama_cli(Settings(model=f"ollama:{name}"), [], {})


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ollama:tiny:3b", "did you mean 'ollama:tiny:latest'?"),
        ("ollama:me/tuned:v1", "has an adapter"),
        ("ollama:huge:cloud", "cloud models"),
        ("ollama:broken", "damaged"),
        ("ollama:../../tiny", "is written ollama:NAME"),
        ("llama3.2:3b", "ollama:NAME:TAG"),
    ],
)
def test_what_ollamas_store_cannot_give_is_named(name, cause):
    assert cause in refusal(name)


def test_every_store_is_listed_with_sizes_and_types_but_only_its_text_models(
    user, tiny_model, checkpoint, command
):
    weights, snapshot = tiny_model.read_bytes(), "snapshots/" + "0" * 40
    for name in ("sub/m-Q4_K_M.gguf", "mmproj-F16.gguf"):
        place(weights, user / "hub/models--owner--ggufs" / snapshot / name)
    write_checkpoint(user / "hub/models--owner--llama" / snapshot, dtype="BF16")
    write_checkpoint(user / "hub/models--owner--bert" / snapshot, config={"model_type": "bert"})
    place(weights, user / "llama/models--owner--new" / snapshot / "n.gguf")
    flat = place(weights, user / "llama/owner_old_o.gguf")
    studio = user / "elsewhere/owner/repo"
    place(json.dumps({"downloadsFolder": str(user / "elsewhere")}).encode(), user / ".lmstudio/settings.json")
    place(weights[:-99], studio / "unfinished.gguf")
    write_tiny_model(studio / "encoder.gguf", metadata={"attention.causal": False})
    rewrite(tiny_model, studio / "adapter.gguf", without=["tokenizer"])
    parts = rewrite(tiny_model, studio / "split.gguf", split_max_tensors=12)
    converted = resolve(checkpoint, quant="q4_0").path

    listed = json.loads(command("--json")[1])
    assert [(each["name"], each["source"], each["quant"]) for each in listed] == [
        (str(checkpoint), "converted", "q4_0"),
        ("owner/ggufs:sub/m-Q4_K_M.gguf", "hub", "f32"),
        ("owner/llama", "hub", "bf16"),
        ("owner/new:n.gguf", "llama.cpp", "f32"),
        (str(flat), "llama.cpp", "f32"),
        ("ollama:hf.co/owner/Tiny-GGUF:Q4_K_M", "ollama", "f32"),
        ("ollama:tiny:latest", "ollama", "f32"),
        (str(parts[0]), "lmstudio", "f32"),
    ]
    assert listed[0]["size_bytes"] == converted.stat().st_size
    assert listed[-1]["size_bytes"] == sum(part.stat().st_size for part in parts)
    assert all(each["name"] in command()[1] for each in listed)
    assert workbench.models().to_dict("records") == listed


def test_a_model_of_ollamas_runs_and_a_sweep_of_its_quant_is_warned_of():
    base = {"model": "ollama:tiny", "max_tokens": 2, "threads": 1}
    described = {"prompts": ["a"], "base": base, "sweep": {"quant": ["q8_0", "q4_0"]}}
    assert "quant has no effect on ollama:tiny" in workbench.dry_run(described, progress=False)["warnings"][0]
    ran = workbench.run({"prompts": ["a"], "base": base}, progress=False)
    assert workbench.replay(ran.id, progress=False).verification.identical


def test_only_our_own_conversions_are_removed(user, tiny_model, checkpoint, cache, command):
    first, second, third = (resolve(checkpoint, quant=quant).path for quant in ("f32", "f16", "q8_0"))
    stray = shutil.copy(tiny_model, cache / "mine.gguf")
    for name in ("ollama:tiny", stray, resolve("ollama:tiny").path, ""):
        status, said = command("--remove", name)
        assert status == 2 and "only conversions that the workbench made" in said
    assert command("--remove", first)[0] == 0
    assert not first.exists() and second.exists()
    assert command("--remove", checkpoint)[0] == 0
    assert list(cache.glob("*.gguf")) == [stray] and resolve("ollama:tiny")
    assert resolve(checkpoint).path == third
    shutil.rmtree(checkpoint)
    assert list_models()[0].name == str(third)


def test_a_shared_server_offers_and_admits_no_other_tools_files(user, tiny_model, checkpoint, tmp_path):
    own = place(tiny_model.read_bytes(), tmp_path / "served/a.gguf")
    place(tiny_model.read_bytes(), user / ".lmstudio/models/owner/repo/private.gguf")
    resolve(checkpoint)

    def admission(folders):
        return Admission(store.database(), folders, tmp_path / "uploads")

    assert [model.name for model in admission([own.parent]).menu()] == [str(own)]
    assert len(admission(None).menu()) == 4
    for name in ("ollama:tiny", "ollama:absent"):
        with pytest.raises(InputError, match="is not allowed"):
            admission([own.parent]).admit({"model": name})
    assert "ollama:tiny:latest" in [model.name for model in admission([user / ".ollama"]).menu()]
