import shutil
from contextlib import closing

import pytest

from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.execution.host import Host
from experiments.history import store
from experiments.jobs.replay import report, submit_replay
from experiments.plugins import is_built_in
from experiments.rope.settings import BACKENDS
from experiments.sampling.base import SAMPLERS
from tests.tiny_model import write_tiny_model

SAMPLED = [{"type": "top_k", "k": 8}]


def test_every_sampler_beams_and_every_backend_replay_identically_in_a_new_process(run, opencl):
    configs = {
        name: {"samplers": [{"type": name}]} for name, cls in SAMPLERS.all().items() if is_built_in(cls)
    }
    for rope in BACKENDS:
        configs[f"{rope} beams"] = {"rope": rope, "beam_width": 3}
        configs[f"{rope} sampled beams"] = {"rope": rope, "beam_width": 3, "samplers": SAMPLED}
    original = run(configs=configs, prompts=["Hello", {"turns": ["a", "b"]}])
    with closing(Host()) as fresh:
        replay = submit_replay(store.database(), original.id).run(fresh, Listener())
    found = report(store.database(), replay.id)
    assert [check.verdict for check in found.trials] == ["identical"] * (3 * len(configs))
    assert found.identical and found.changes == []


def test_an_override_is_reported_with_the_first_token_that_differs(run, finish):
    original = run({"samplers": SAMPLED})
    replay = finish(submit_replay(store.database(), original.id, overrides={"samplers.top_k.k": 2}))
    before, after = original.trials["token_ids"][0], replay.trials["token_ids"][0]
    (check,) = replay.verification.trials
    at = check.first_difference
    assert (before[:at], before[at], after[at]) == (after[:at], check.original_token, check.replay_token)
    assert before[at] != after[at] and not replay.verification.identical
    assert [line.split(":")[0] for line in replay.verification.changes] == ["setting samplers"]
    with pytest.raises(InputError, match="no configuration has the stage 'dry'"):
        submit_replay(store.database(), original.id, overrides={"samplers.dry.base": 2})


def test_a_changed_model_is_named_and_a_deleted_one_refused(run, finish, tiny_model, tmp_path):
    model = shutil.copy(tiny_model, tmp_path / "model.gguf")
    original = run({"model": model})
    write_tiny_model(tmp_path / "new.gguf", seed=1).replace(model)
    found = finish(submit_replay(store.database(), original.id)).verification
    assert not found.identical and [line.split(":")[0] for line in found.changes] == ["model.sha256"]
    model.unlink()
    with pytest.raises(InputError, match=r"model\.gguf"):
        finish(submit_replay(store.database(), original.id))


@pytest.mark.parametrize(("keys", "count"), [({}, 1), ({"mode": "throughput", "batch": 1}, 4)])
def test_one_trial_is_replayed_with_its_unit(run, finish, keys, count):
    original = run({"samplers": SAMPLED}, seeds=list(range(8)), **keys)
    trial = int(original.trials["trial"][5])
    found = finish(submit_replay(store.database(), original.id, trial)).verification
    assert found.identical and len(found.trials) == count
    assert trial in [check.original for check in found.trials]


def test_a_replay_with_nothing_to_compare_is_no_success(submit, finish):
    (job := submit()).abandon("cancelled")
    found = finish(submit_replay(store.database(), job.id)).verification
    assert not found.identical and found.summary().startswith("Nothing was checked")
