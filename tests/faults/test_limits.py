"""Limits on an experiment and on memory. Those of prompt files, checks and bundles are tested with them."""

import tracemalloc
from contextlib import contextmanager
from statistics import median

import psutil
import pytest

from experiments import limits
from experiments.children.call import call_in_child
from experiments.engine import memory
from experiments.engine.context import Context
from experiments.engine.context_params import context_bytes, refuse_beyond_memory
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import documents, files
from storage import experiments
from tests.tiny_model import write_tiny_model
from tools.worker_memory import readings

MANY = list(range(1, 3001))
TOP_K = {"samplers": [{"type": "top_k"}]}


@contextmanager
def refused_in_little_memory(cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            yield
        assert tracemalloc.get_traced_memory()[1] < 10 * limits.MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"repeats": 10**15}, "1,000,000,000,000,000 trials"),
        ({"seeds": range(10**30)}, "limit is 1,000,000 trials"),
        ({"seeds": MANY, "sweep": {"max_tokens": MANY[:1000]}}, "3,000,000 trials"),
        ({"sweep": {"max_tokens": MANY, "context": MANY, "threads": MANY}}, "27,000,000,000 configurations"),
        ({"base": TOP_K, "sweep": {"samplers.top_k.k": MANY}}, "3,000 configurations"),
        ({"configs": {str(number): {"samplers": "never parsed"} for number in MANY}}, "3,000 configurations"),
        ({"prompts": ["a" * 1_000_001]}, "1,000,001 characters"),
        ({"prompts": [{"text": "a", "check": "regex", "expected": "(a{999}){999}"}]}, "100,000 items"),
        ({"base": {"samplers": [{"type": "top_k"}] * 65}}, "at most 64 stages"),
    ],
    ids=range(9),
)
def test_an_experiment_past_a_limit_is_refused_before_it_is_expanded_or_stored(keys, cause):
    db = store.database()
    files.load({"prompts": ["a"], "base": TOP_K}).model_dump()
    with refused_in_little_memory(cause):
        Job.submit(db, files.load({"prompts": ["a"]} | keys))
    assert experiments.search(db) == []


def test_a_latency_pass_past_the_limit_adds_nothing(study, traps, monkeypatch):
    db = store.database()
    Job.submit(db, files.load(study(mode="throughput"))).abandon("cancelled")
    monkeypatch.setattr(limits, "TRIALS", limits.TRIALS._replace(most=10))
    with pytest.raises(InputError, match="11 trials"):
        Job.resume(db, 1, latency_sample=3)
    assert (store.find(db, 1).total, store.find(db, 1).status) == (8, "cancelled")
    Job.resume(db, 1, latency_sample=2).abandon("cancelled")


def test_files_past_a_limit_are_refused_unread(tmp_path):
    with (tmp_path / "sparse.yaml").open("wb") as file:
        file.truncate(limits.INPUT_FILE.most + 1)
    with refused_in_little_memory("sparse.yaml is too large"):
        files.load(tmp_path / "sparse.yaml")
    with refused_in_little_memory("aliases expanded"):
        documents.parse(f"a: &a [{'x' * 500_000}]\nb: [{'*a, ' * 1000}]")
    loop = {"prompts": ["a"]}
    loop["base"] = loop
    with pytest.raises(InputError, match="33 levels"):
        files.load(loop)


@pytest.mark.parametrize(
    ("membership", "top", "names"),
    [
        ("0::/job/step", "sys/fs/cgroup", ("memory.max", "memory.current", "")),
        (
            "4:memory:/job/step",
            "sys/fs/cgroup/memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ),
    ],
)
def test_free_memory_is_within_the_limit_of_a_group_above_ours(tmp_path, membership, top, names):
    limit, usage, prefix = names
    assert memory.free_bytes(tmp_path) == pytest.approx(psutil.virtual_memory().available, rel=0.2)
    for name, text in {
        "proc/self/cgroup": membership,
        f"{top}/job/{limit}": "1000",
        f"{top}/job/{usage}": "900",
        f"{top}/job/memory.stat": f"anon 600\n{prefix}active_file 100\n{prefix}inactive_file 200",
        f"{top}/job/step/{limit}": "9223372036854771712" if prefix else "max",
        f"{top}/job/step/{usage}": "800",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.free_bytes(tmp_path) == 400


def bytes_of_a_forward_pass(path, settings):
    with Model(path) as model:
        before = memory.private_bytes()
        with Context(model, settings, cells=4096) as context:
            context.prefill([65] * 4096)
            return memory.private_bytes() - before


def test_the_estimate_covers_a_real_forward_pass_and_every_worker(tiny_model, monkeypatch):
    settings = ContextSettings(flash_attention=False)
    # In a new process: this one would reuse memory that earlier tests have freed.
    used = call_in_child(f"{__name__}:bytes_of_a_forward_pass", tiny_model, settings)
    with Model(tiny_model) as model:
        needed = context_bytes(model, settings, 4096, 1)
        # The cache itself is a tenth of this.
        assert 0.6 * needed < used < 1.15 * needed
        monkeypatch.setattr(memory, "free_bytes", lambda: needed + 1)
        refuse_beyond_memory([(model, settings)], 4096, 1)
        with pytest.raises(InputError, match="in each of 2 workers needs"):
            refuse_beyond_memory([(model, settings)], 4096, 1, workers=2)


def test_beams_that_no_memory_holds_are_refused_before_any_trial(finish, study, tmp_path):
    # Terabytes.
    model = write_tiny_model(tmp_path / "wide.gguf", head_size=2, heads=128, context=1 << 24)
    with pytest.raises(InputError, match=r"needs .* GiB is free: lower context, max_tokens, beam_width"):
        finish(study({"beam_width": 64, "max_tokens": 1 << 20, "model": model, "flash_attention": False}))
    assert store.find(store.database(), 1).failed == 0


def test_a_workers_memory_stays_flat(tiny_model, tmp_path):
    """The smallest thing that a switch frees, RoPE's table of angles, is a megabyte."""
    models = [str(tiny_model), str(write_tiny_model(tmp_path / "other.gguf", seed=1))]
    megabytes = [reading for *_, reading in readings(models, trials=120, switches=11)]
    assert median(megabytes[-5:]) - median(megabytes[:5]) < 3.5, megabytes
