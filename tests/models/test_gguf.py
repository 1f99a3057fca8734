import hashlib
import os
import random
import shutil

import numpy as np
import pytest

from experiments.errors import InputError
from tests.models.harness import logits, refusal, resolve, rewrite


@pytest.fixture
def file(tiny_model, tmp_path):
    return shutil.copy(tiny_model, tmp_path / "my model é.gguf")


def test_a_local_file_is_used_in_place_and_keeps_its_type(file, monkeypatch):
    monkeypatch.chdir(file.parent)
    found = resolve(file.name, quant="q4_0")
    assert (found.path, found.revision, found.quant) == (file, None, "f32")
    assert found.sha256 == hashlib.sha256(file.read_bytes()).hexdigest()


def test_the_hash_is_remembered_until_the_file_changes_even_with_its_time_kept(file):
    first, said = resolve(file), []
    assert resolve(file, lambda *report: said.append(report)) == first
    assert said == []
    status = file.stat()
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert resolve(file).sha256 == hashlib.sha256(file.read_bytes()).hexdigest() != first.sha256


def test_a_local_file_needs_no_usable_cache(file, cache):
    cache.parent.write_text("a file where the folder should be")
    assert resolve(file).path == file


def test_the_type_comes_from_the_tensors_when_the_header_names_none(checkpoint, tmp_path):
    (bare,) = rewrite(resolve(checkpoint).path, tmp_path / "bare.gguf", without=["general.file_type"])
    assert resolve(bare).quant == "q8_0"


def test_any_part_of_a_split_model_names_the_whole(tiny_model, tmp_path):
    parts = rewrite(tiny_model, tmp_path / "split.gguf", split_max_tensors=8)
    found = resolve(parts[1])
    assert (len(parts), found.path) == (3, parts[0])
    assert np.array_equal(logits(found.path), logits(tiny_model))
    parts[2].write_bytes(parts[2].read_bytes()[:-1] + b"\x01")
    assert resolve(parts[0]).sha256 != found.sha256
    parts[2].unlink()
    assert refusal(parts[0]).endswith("split-00003-of-00003.gguf is missing")
    assert "a model of 3 parts" in refusal(parts[0].rename(tmp_path / "renamed.gguf"))


@pytest.mark.parametrize(
    ("size", "cause"), [(0, "not a GGUF file"), (10, "damaged"), (2000, "damaged"), (-1, "cut short")]
)
def test_a_truncated_file_is_refused(file, size, cause):
    file.write_bytes(file.read_bytes()[:size])
    assert cause in refusal(file)


def test_a_corrupt_header_gives_a_result_or_one_line(file):
    whole, rng, refused = file.read_bytes(), random.Random(0), 0
    for _ in range(150):
        data = bytearray(whole)
        data[rng.randrange(6000)] = rng.randrange(256)
        file.write_bytes(data)
        try:
            resolve(file)
        except InputError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused > 20


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("/no/such/model.gguf", "was not found"),
        ("model.gguf", "was not found"),
        ("models/model.gguf", "was not found"),
        ("./folder", "was not found"),
        ("~nobody-at-all/folder", "was not found"),
        ("x" * 400 + "/y/z", "was not found"),
        ("a\0b", "cannot be printed"),
        ("owner/repo:weights.bin", "owner/repo:file.gguf"),
        ("owner/repo:../up.gguf", "owner/repo:file.gguf"),
    ],
)
def test_a_name_that_means_nothing_is_refused_without_the_network(model, cause):
    assert cause in refusal(model)


def test_other_local_things_are_refused_by_name(file, checkpoint, tmp_path):
    assert "name its folder" in refusal(checkpoint / "model.safetensors")
    assert f"such as {str(file)!r}" in refusal(tmp_path)
    assert "revision is for models on the hub" in refusal(file, revision="main")
    os.mkfifo(tmp_path / "pipe.gguf")
    assert "not a regular file" in refusal(tmp_path / "pipe.gguf")
