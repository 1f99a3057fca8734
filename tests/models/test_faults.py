import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from tests.models.harness import refusal, resolve
from tests.reference.checkpoints import write_checkpoint

ROOT = Path(__file__).parents[2]
PAUSED_CONVERSION = """
import sys
from tests.models.harness import resolve

def pause(message, fraction, paused=[]):
    if message.startswith("Converting") and fraction > 0.5 and not paused:
        paused.append(print("halfway", flush=True))
        input()

print(resolve(sys.argv[1], pause).sha256)
"""


@pytest.fixture
def halfway(checkpoint):
    """Another process, stopped in the middle of converting the checkpoint until it reads a line."""
    command = [sys.executable, "-c", PAUSED_CONVERSION, checkpoint]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "halfway\n"
        yield process
        process.kill()


@pytest.mark.slow
def test_a_killed_conversion_leaves_no_model_no_lock_and_in_the_end_no_litter(checkpoint, halfway, cache):
    halfway.kill()
    halfway.wait()
    assert list(cache.glob("*.partial")) and not list(cache.glob("*.gguf"))
    assert resolve(resolve(checkpoint).path).quant == "q8_0"
    assert not list(cache.glob("*.partial"))


@pytest.mark.slow
def test_a_second_process_waits_and_uses_the_first_ones_file(checkpoint, halfway):
    said, waiting = [], Event()
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(resolve, checkpoint, lambda message, _: (said.append(message), waiting.set()))
        assert waiting.wait(30)
        first_sha256 = halfway.communicate("\n")[0].strip()
    assert second.result().sha256 == first_sha256
    assert said[0].startswith("Waiting for another process")
    assert not any(message.startswith("Converting") for message in said)


def test_ctrl_c_removes_the_draft(checkpoint, cache):
    def interrupt(_, fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        resolve(checkpoint, interrupt)
    assert not list(cache.glob("*.partial")) and not list(cache.glob("*.gguf"))


def test_too_little_room_is_refused_before_writing(checkpoint, cache, monkeypatch):
    usage = shutil.disk_usage(checkpoint)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    message = refusal(checkpoint, quant="f32")
    assert "No space left on device (0.4 MB are needed and 0.1 MB are free)" in message
    assert str(cache) in message and not list(cache.rglob("*.gguf"))


@pytest.mark.parametrize("quant", ["q8_0", "q4_0"])
@pytest.mark.slow
def test_a_write_that_fails_midway_names_the_cache_and_leaves_nothing(checkpoint, cache, quant):
    script = f"""
import resource
from tests.models.harness import refusal
from experiments.engine.files import convert, quantize

def limited(function):
    return lambda *args: (resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)), function(*args))

if {quant!r} == "q8_0":
    convert._write = limited(convert._write)
quantize.quantize = limited(quantize.quantize)
print(refusal({str(checkpoint)!r}, quant={quant!r}))
"""
    message = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout
    assert f"into {cache} (WORKBENCH_CACHE)" in message and "disk" in message
    assert not list(cache.rglob("*.gguf"))


def test_a_cache_that_cannot_be_written_is_named(checkpoint, cache):
    cache.parent.write_text("a file where the folder should be")
    assert "(WORKBENCH_CACHE): Not a directory" in refusal(checkpoint)


@pytest.mark.parametrize("harm", ["delete", "truncate", "alter", "records"])
def test_a_harmed_conversion_is_made_again(checkpoint, cache, harm):
    first = resolve(checkpoint)
    whole = first.path.read_bytes()
    if harm == "delete":
        first.path.unlink()
    elif harm == "records":
        for record in cache.rglob("*.json"):
            record.write_text('{"stamp": ')
    else:
        first.path.write_bytes(whole[:5000] if harm == "truncate" else whole[:-99] + bytes(99))
    assert resolve(checkpoint) == first
    assert first.path.read_bytes() == whole


@pytest.mark.parametrize(
    ("file", "size", "cause"),
    [
        ("config.json", None, "it has no config.json"),
        ("tokenizer.json", None, "it has no tokenizer.json"),
        ("model.safetensors.index.json", None, "it has no model.safetensors"),
        ("model-00002-of-00002.safetensors", None, "lacks 'model-00002-of-00002.safetensors'"),
        ("config.json", 20, "config.json is damaged"),
        ("tokenizer.json", 0, "tokenizer.json is damaged"),
        ("model-00001-of-00002.safetensors", 0, "no safetensors header"),
        ("model-00001-of-00002.safetensors", 100, "no safetensors header"),
        ("model-00001-of-00002.safetensors", -1, "cut short"),
    ],
)
def test_a_missing_or_truncated_checkpoint_file_is_named(tmp_path, file, size, cause):
    path = write_checkpoint(tmp_path / "sharded", shards=2) / file
    path.unlink() if size is None else path.write_bytes(path.read_bytes()[:size])
    assert cause in refusal(path.parent)


@pytest.mark.parametrize(
    ("old", "new", "cause"), [(b'"dtype"', b'"DTYPE"', "header"), (b"[64]", b"[63]", "shape")]
)
def test_a_corrupt_safetensors_header_is_named(checkpoint, old, new, cause):
    path = checkpoint / "model.safetensors"
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    message = refusal(checkpoint)
    assert "model.safetensors is damaged" in message and cause in message
