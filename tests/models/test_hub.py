import hashlib
import shutil
import threading
import time

import numpy as np
import pytest
from huggingface_hub import constants

from experiments.engine.files.resolve import names_a_gguf
from tests.models.harness import logits, refusal, resolve, rewrite
from tests.models.loopback_hub import Hub
from tests.reference.checkpoints import write_checkpoint


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        # The client pauses between its retries.
        monkeypatch.setattr(time, "sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def ggufs(hub, tiny_model, tmp_path):
    (tmp_path / "repo" / "parts").mkdir(parents=True)
    shutil.copy(tiny_model, tmp_path / "repo" / "tiny.gguf")
    rewrite(tiny_model, tmp_path / "repo" / "parts" / "big.gguf", split_max_tensors=12)
    return hub.publish("owner/ggufs", tmp_path / "repo")


def test_a_hub_gguf_is_downloaded_alone_with_progress_and_then_needs_no_request(hub, ggufs, tiny_model):
    said = []
    found = resolve("owner/ggufs:tiny.gguf", lambda *report: said.append(report))
    assert (found.revision, found.quant, hub.downloads) == (ggufs, "f32", ["tiny.gguf"])
    assert found.sha256 == hashlib.sha256(tiny_model.read_bytes()).hexdigest()
    assert ("Downloading tiny.gguf from owner/ggufs", 1.0) in said
    hub.requests = 0
    assert resolve("owner/ggufs:tiny.gguf") == resolve("owner/ggufs:tiny.gguf", revision=ggufs) == found
    assert hub.requests == 0


def test_a_split_hub_gguf_brings_all_its_parts(ggufs, tiny_model):
    found = resolve("owner/ggufs:parts/big-00001-of-00002.gguf")
    assert np.array_equal(logits(found.path), logits(tiny_model))


@pytest.fixture
def quants(hub, tiny_model, tmp_path):
    """Laid out as quantisers publish them: with the checkpoint's config.json, a projector and folders."""
    folder = tmp_path / "quants"
    (folder / "Q6_K").mkdir(parents=True)
    for name in ("m-BF16", "m-F16", "mmproj-F16", "m.Q4_K_M", "m-Q8_0", "m-Q5_K_XL", "m-UD-Q5_K_XL"):
        shutil.copy(tiny_model, folder / f"{name}.gguf")
    rewrite(tiny_model, folder / "Q6_K" / "m-Q6_K.gguf", split_max_tensors=12)
    (folder / "config.json").write_text('{"model_type": "llama"}')
    hub.publish("owner/quants", folder)
    return folder


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("owner/quants:Q8_0", ["m-Q8_0.gguf"]),
        ("hf.co/owner/quants:q8_0", ["m-Q8_0.gguf"]),
        ("https://huggingface.co/owner/quants:m-F16.gguf", ["m-F16.gguf"]),
        ("owner/quants:F16", ["m-F16.gguf"]),
        ("owner/quants:UD-Q5_K_XL", ["m-UD-Q5_K_XL.gguf"]),
        ("owner/quants:Q6_K", [f"Q6_K/m-Q6_K-0000{part}-of-00002.gguf" for part in (1, 2)]),
        ("owner/quants", ["m.Q4_K_M.gguf"]),
        ("hf.co/owner/quants:latest", ["m.Q4_K_M.gguf"]),
    ],
)
def test_a_tag_or_a_repository_alone_brings_the_file_that_llama_cpp_takes(hub, quants, name, files):
    found = resolve(name)
    assert hub.downloads == files and found.path.as_posix().endswith(files[0])
    hub.requests = 0
    assert resolve(name) == resolve(name, revision=found.revision) == found
    assert names_a_gguf(name) and names_a_gguf(name, found.revision)
    assert hub.requests == 0


def test_a_repository_alone_means_its_checkpoint_then_q8_0_then_its_only_model(hub, checkpoint, tiny_model):
    for name in ("m-F16.gguf", "m-Q8_0.gguf"):
        shutil.copy(tiny_model, checkpoint / name)
    hub.publish("owner/both", checkpoint)
    (checkpoint / "model.safetensors").unlink()
    hub.publish("owner/two", checkpoint)
    (checkpoint / "m-Q8_0.gguf").unlink()
    hub.publish("owner/one", checkpoint)
    assert resolve("owner/both").quant == "q8_0" and not names_a_gguf("owner/both")
    assert [resolve(name).path.name for name in ("owner/two", "owner/one")] == ["m-Q8_0.gguf", "m-F16.gguf"]


@pytest.mark.parametrize(
    ("tag", "cause"), [("Q4", "fits no file"), ("Q5_K_XL", "fits 2 files"), ("zzz.gguf", "has no file")]
)
def test_a_name_that_fits_no_file_or_several_lists_the_models_with_their_sizes(hub, quants, tag, cause):
    message = refusal(f"owner/quants:{tag}")
    assert cause in message and "mmproj" not in message and not hub.downloads
    for first, pattern in (("m-F16.gguf", "m-F16.gguf"), ("Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/*")):
        size_mb = sum(file.stat().st_size for file in quants.glob(pattern)) / 1e6
        assert f"{first} ({size_mb:.3g} MB)" in message


def test_a_file_in_llama_cpps_own_cache_is_not_downloaded_again(hub, quants, tmp_path, monkeypatch):
    from huggingface_hub import hf_hub_download

    theirs = hf_hub_download("owner/quants", "m-Q8_0.gguf", cache_dir=tmp_path / "llama")
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "llama"))
    hub.fault = "down"
    assert str(resolve("owner/quants:Q8_0").path) == theirs
    message = refusal("owner/quants:Q4_K_M")
    assert "the connection to the hub failed" in message and "m-Q8_0.gguf (1." in message


def test_a_checkpoint_brings_only_what_conversion_reads_and_outlives_the_hubs_cache(hub, tmp_path):
    folder = write_checkpoint(tmp_path / "sharded", shards=2)
    needed = sorted(file.name for file in folder.iterdir())
    for extra in ("pytorch_model.bin", "README.md", "consolidated.safetensors"):
        (folder / extra).write_text(extra)
    commit = hub.publish("owner/tiny", folder)
    found = resolve("owner/tiny")
    assert (found.revision, found.sha256, sorted(hub.downloads)) == (commit, resolve(folder).sha256, needed)
    hub.requests = 0
    assert resolve("owner/tiny", quant="f32").revision == commit
    shutil.rmtree(tmp_path / "hub")
    assert resolve("owner/tiny") == resolve("owner/tiny", revision=commit) == found
    assert hub.requests == 0


def test_a_refused_checkpoint_costs_no_download_of_weights(hub, tmp_path):
    hub.publish("owner/odd", write_checkpoint(tmp_path / "odd", tokenizer={"normalizer": {"type": "NFKC"}}))
    assert "'NFKC'" in refusal("owner/odd")
    assert "model.safetensors" not in hub.downloads


def test_revisions_are_kept_apart_and_a_branch_stays_where_it_was_first_seen(hub, checkpoint, tmp_path):
    old = hub.publish("owner/tiny", checkpoint)
    first = resolve("owner/tiny")
    later = write_checkpoint(tmp_path / "later", config={"rope_theta": 99.0})
    new = hub.publish("owner/tiny", later)
    hub.publish("owner/tiny", later, "refs/pr/1")
    second = resolve("owner/tiny", revision="refs/pr/1")
    assert (first.revision, second.revision) == (old, new)
    assert second.sha256 != first.sha256
    assert resolve("owner/tiny") == first
    assert resolve("owner/tiny", revision=new) == second


def test_a_checkpoint_that_another_program_cached_converts_offline(hub, checkpoint):
    from huggingface_hub import hf_hub_download

    commit = hub.publish("owner/tiny", checkpoint)
    for file in ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors"):
        hf_hub_download("owner/tiny", file)
    hub.fault = "down"
    assert "the connection to the hub failed" in refusal("owner/tiny")
    hub.fault = None
    hf_hub_download("owner/tiny", "tokenizer_config.json")
    hub.fault = "down"
    found = resolve("owner/tiny")
    assert (found.revision, found.sha256) == (commit, resolve(checkpoint).sha256)


@pytest.mark.parametrize(
    ("model", "revision", "fault", "cause"),
    [
        ("owner/absent", None, None, "no such model on the hub"),
        ("owner/bad..name", None, None, "no such model on the hub"),
        ("owner/ggufs:tiny.gguf", "v9", None, "no revision 'v9'"),
        ("owner/ggufs:tiny.gguf", "0" * 40, None, "no revision '0000"),
        ("owner/ggufs:tini.gguf", None, None, "did you mean 'tiny.gguf'?"),
        (
            "owner/ggufs",
            None,
            None,
            "fits 2 files. Write owner/ggufs:FILE with one of these: parts/big-00001",
        ),
        ("owner/ggufs:tiny.gguf", None, "gated", "set HF_TOKEN"),
        ("owner/ggufs:tiny.gguf", None, "down", "the connection to the hub failed"),
    ],
)
def test_what_the_hub_cannot_give_has_a_one_line_cause(hub, ggufs, model, revision, fault, cause):
    hub.fault = fault
    assert cause in refusal(model, revision=revision)


def test_offline_mode_makes_no_request(hub, ggufs, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE is set" in refusal("owner/ggufs:tiny.gguf")
    assert hub.requests == 0


def test_an_interrupted_download_is_not_used_and_the_next_try_works(hub, ggufs, tiny_model):
    hub.fault = "cut"
    assert "cannot download tiny.gguf from owner/ggufs: the connection" in refusal("owner/ggufs:tiny.gguf")
    hub.fault = None
    assert resolve("owner/ggufs:tiny.gguf").path.read_bytes() == tiny_model.read_bytes()


def test_a_damaged_download_names_the_file_whose_deletion_mends_it(ggufs):
    first = resolve("owner/ggufs:tiny.gguf")
    blob = first.path.resolve()
    blob.write_bytes(blob.read_bytes()[:-9])
    assert f"delete {blob} and fetch it again" in refusal("owner/ggufs:tiny.gguf")
    blob.unlink()
    assert resolve("owner/ggufs:tiny.gguf") == first
