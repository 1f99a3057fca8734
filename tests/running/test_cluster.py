"""A real scheduler and real workers, on loopback."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Client

import workbench
from experiments.running.cluster import coordinator, link
from experiments.running.messages import Checked
from experiments.running.work import work_of
from experiments.spec import files, planning
from experiments.spec.expansion import expand
from storage.records import TrialRecord
from tests.processes import start, stored_ok, tokens_by_key, until, write_experiment
from tests.server import free_port
from tests.tiny_model import write_tiny_model


class Dask:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("scheduler", "--port", str(port), "--dashboard-address", "127.0.0.1:0")
        self.client = stack.enter_context(Client(self.address, timeout=60, set_as_default=False))

    def _start(self, *arguments, cwd=None, environment=None):
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"],
            cwd=cwd or self._folder,
            env=os.environ | {"WORKBENCH_HOME": str(self._folder / "worker-home")} | (environment or {}),
            stderr=subprocess.DEVNULL,
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def worker(self, **options):
        common = ["--no-nanny", "--nthreads", "1", "--dashboard-address", "127.0.0.1:0"]
        return self._start("worker", self.address, *common, **options)

    def wait_for(self, count):
        until(lambda: len(self.client.nthreads()) == count)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with ExitStack() as stack:
        yield Dask(stack, tmp_path_factory.mktemp("dask"))


def study(model):
    return {
        "prompts": [f"Prompt {number}" for number in range(12)],
        "seeds": [1, 2, 3],
        "base": {"model": str(model), "max_tokens": 100, "threads": 1},
        "configs": {"greedy": {}, "sampled": {"samplers": [{"type": "top_k", "k": 8}]}},
    }


def test_a_lost_worker_and_a_lost_coordinator_change_no_token(dask, tiny_model, tmp_path):
    doomed, survivor = dask.worker(), dask.worker()
    local = workbench.run(study(tiny_model), progress=False)
    dask.wait_for(2)

    def running_on_cluster(least):
        from experiments.running import store
        from storage import experiments

        return len(experiments.search(store.database())) == 2 and stored_ok() >= least

    run = start("run", write_experiment(tmp_path, study(tiny_model)), "--scheduler", dask.address)
    until(lambda: running_on_cluster(4))
    doomed.kill()
    assert any("was lost; its trials will run again" in line for line in run.stderr)
    run.kill()
    run.communicate()
    assert workbench.load(2).status == "interrupted"

    resumed = workbench.resume(2, scheduler=dask.address, progress=False)
    assert (resumed.status, resumed.record.ok) == ("finished", 72)
    assert tokens_by_key(resumed) == tokens_by_key(local)
    assert not (dask._folder / "worker-home" / "workbench.db").exists()
    survivor.kill()
    dask.wait_for(0)


def test_a_worker_with_another_model_or_version_is_refused_before_any_trial(
    dask, tiny_model, tmp_path, monkeypatch
):
    for name in ("here", "there", "old"):
        (tmp_path / name).mkdir()
    shutil.copy(tiny_model, tmp_path / "here" / "model.gguf")
    write_tiny_model(tmp_path / "there" / "model.gguf", seed=1)
    monkeypatch.chdir(tmp_path / "here")
    other_model = dask.worker(cwd=tmp_path / "there")
    dask.wait_for(1)
    # One path that names another file in each process, as a path may on each host.
    experiment = study("/proc/self/cwd/model.gguf")
    with pytest.raises(workbench.InputError, match=r"worker tcp://\S+ has another .*model.gguf: its hash is"):
        workbench.run(experiment, scheduler=dask.address, progress=False)
    other_model.kill()

    stale = tmp_path / "old" / "decoding_workbench-0.0.1.dist-info"
    stale.mkdir()
    (stale / "METADATA").write_text("Name: decoding-workbench\nVersion: 0.0.1\n")
    dask.wait_for(0)
    old = dask.worker(environment={"PYTHONPATH": str(stale.parent)})
    dask.wait_for(1)
    with pytest.raises(workbench.InputError, match=r"has decoding-workbench 0\.0\.1, and the coordinator"):
        workbench.run(experiment, scheduler=dask.address, progress=False)
    old.kill()
    assert [workbench.load(number).record.ok for number in (1, 2)] == [0, 0]


def test_an_unreachable_scheduler_is_named(tiny_model, monkeypatch):
    monkeypatch.setattr(link, "CONNECT_TIMEOUT_S", 0.3)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(workbench.InputError, match=f"cannot reach the Dask scheduler at {address}"):
        workbench.run(study(tiny_model), scheduler=address, progress=False)


@pytest.mark.parametrize("sweep", [{}, {"quant": ["f32", "q8_0"]}])
def test_all_configurations_and_repeats_of_a_prompt_and_seed_share_a_parcel(sweep):
    experiment = files.load(study("org/model") | {"repeats": 2, "sweep": sweep})
    configs = expand(experiment)
    checked = {position: Checked(config.settings.quant, 1) for position, config in enumerate(configs)}
    units = [[TrialRecord(*trial)] for trial in planning.plan(experiment, configs)]
    parcels = list(coordinator._parcels(work_of(experiment, configs, checked, units)))
    homes = {}
    for number, parcel in enumerate(parcels):
        for work in parcel:
            key = work.conversations[0].trials[0][1]
            assert homes.setdefault((key.prompt_index, key.seed), number) == number
    assert (len(homes), len(parcels)) == (36, 5 if sweep else 36)
    assert sum(map(len, parcels)) == len(units)
