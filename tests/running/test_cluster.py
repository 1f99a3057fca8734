"""A real scheduler and real workers, on loopback."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

import workbench
from experiments import release
from experiments.children.control import Control, Listener
from experiments.decoding.method import METHODS
from experiments.execution.cluster import coordinator, link
from experiments.execution.scheduling import hold
from experiments.execution.work import work_of
from experiments.history import store
from experiments.jobs.job import Job
from experiments.metrics.metric import METRICS
from experiments.spec import files, planning
from experiments.spec.expansion import expand
from experiments.worker.messages import Preflight
from tests.processes import start, stored_ok, tokens_by_key, until, write_experiment
from tests.running.test_notebook import CELL, ONLY
from tests.server import free_port
from tests.tiny_model import write_tiny_model
from workbench.api import open_executor


class Dask:
    """Nothing here waits for a process to start, so that all load their libraries at the same time."""

    def __init__(self, stack, folder):
        self._stack, self.folder = stack, folder
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("scheduler", "--port", str(port))

    def _start(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *local],
            cwd=self.folder,
            env=os.environ
            | {
                "WORKBENCH_HOME": str(self.folder / "home"),
                "PYTHONPATH": os.pathsep.join(
                    [str(self.folder / "site"), str(Path(workbench.__file__).parents[1])]
                ),
            },
            stderr=subprocess.DEVNULL,
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def worker(self):
        return self._start("worker", self.address, "--no-nanny", "--nthreads", "1")

    def wait_for(self, count):
        with Client(self.address, timeout=60, set_as_default=False) as client:
            until(lambda: len(client.nthreads()) == count)


def study(model):
    return {
        "prompts": [f"Prompt {number}" for number in range(12)],
        "seeds": [1, 2, 3],
        "base": {"model": str(model), "max_tokens": 12, "threads": 1},
        "configs": {"greedy": {}, "sampled": {"samplers": [{"type": "top_k", "k": 8}]}},
    }


def test_a_cluster_through_losses_a_newcomer_and_mismatches(run, tiny_model, tmp_path, home, monkeypatch):
    """One story, since each process takes seconds to start."""
    (tmp_path / "hosts" / "site").mkdir(parents=True)
    with ExitStack() as stack:
        dask = Dask(stack, tmp_path / "hosts")
        doomed, survivor = dask.worker(), dask.worker()
        local = run(**study(tiny_model))
        dask.wait_for(2)
        monkeypatch.setattr(hold, "RETRY_S", 0.001)
        lose_a_worker_and_the_coordinator(dask, doomed, write_experiment(tmp_path, study(tiny_model)))
        resumed = resume_and_hand_over_to_a_newcomer(dask, survivor)
        assert (resumed.status, resumed.record.ok) == ("finished", 72)
        assert tokens_by_key(resumed) == tokens_by_key(local)
        assert not (dask.folder / "home" / "workbench.db").exists()

        send_the_coordinators_classes(dask, tiny_model, home, monkeypatch)
        shutil.copy(tiny_model, tmp_path / "model.gguf")
        monkeypatch.chdir(tmp_path)
        refuse_another_model_and_version(dask)
        refuse_another_checkout(dask, tiny_model, tmp_path, monkeypatch)


def lose_a_worker_and_the_coordinator(dask, doomed, file):
    with start("run", file, "--scheduler", dask.address) as run:
        assert any("of 72 trials" in line for line in run.stderr)
        until(lambda: stored_ok() >= 4)
        # Each worker now gets a parcel and waits with it, so the job cannot end before the kills.
        with hold.machine(Control()):
            time.sleep(0.3)
            doomed.kill()
            assert any("was lost; its trials will run again" in line for line in run.stderr)
            run.kill()
    assert workbench.load(2).status == "interrupted"


def resume_and_hand_over_to_a_newcomer(dask, survivor):
    before, newcomers = stored_ok(), []

    class HandOver(Listener):
        def stored(self, done, total, seconds_left):
            if done > before and not newcomers:
                assert done < total
                survivor.kill()
                newcomers.append(dask.worker())

    dask.wait_for(1)
    Job.resume(store.database(), 2).run(open_executor(dask.address), HandOver())
    assert newcomers
    return workbench.load(2)


def send_the_coordinators_classes(dask, model, home, monkeypatch):
    """The hosts have neither its plug-in's file nor its program."""
    (home / "plugins").mkdir()
    (home / "plugins" / "only.py").write_text(CELL)
    for registry in (METHODS, METRICS):
        monkeypatch.setattr(registry, "_plugged_in", {})

    class Twice(workbench.Method):
        async def decode(self, branch):
            return await branch.generate(2)

    class Cs(workbench.Metric):
        name, definition, better = "cs", "How often c occurs.", "higher"

        def score(self, output):
            return output.text.count("c")

    base = ONLY | {"model": str(model), "threads": 1, "method": "twice"}
    rows = workbench.run({"prompts": ["a"], "base": base}, scheduler=dask.address, progress=False).trials
    assert rows[["text", "cs"]].values.tolist() == [["cc", 2]]


def refuse_another_model_and_version(dask):
    write_tiny_model(dask.folder / "model.gguf", seed=1)
    # One path that names another file in each process, as a path may on each host.
    experiment = study("/proc/self/cwd/model.gguf")
    with pytest.raises(workbench.InputError, match=r"worker tcp://\S+ has another .*model.gguf: its hash is"):
        workbench.run(experiment, scheduler=dask.address, progress=False)

    stale = dask.folder / "site" / "decoding_workbench-0.0.1.dist-info"
    stale.mkdir()
    (stale / "METADATA").write_text("Name: decoding-workbench\nVersion: 0.0.1\n")
    with pytest.raises(workbench.InputError, match=r"has decoding-workbench 0\.0\.1, and the coordinator"):
        workbench.run(experiment, scheduler=dask.address, progress=False)
    assert [workbench.load(number).record.ok for number in (4, 5)] == [0, 0]


def refuse_another_checkout(dask, tiny_model, empty, monkeypatch):
    shutil.rmtree(dask.folder / "site" / "decoding_workbench-0.0.1.dist-info")
    # Workers import the function by its name, so only the coordinator hashes another folder.
    monkeypatch.setattr(release.source_hash.__wrapped__, "__defaults__", (empty,))
    release.source_hash.cache_clear()
    try:
        with pytest.raises(workbench.InputError, match=r"worker tcp://\S+ runs another checkout"):
            workbench.run(study(tiny_model), scheduler=dask.address, progress=False)
    finally:
        release.source_hash.cache_clear()


def test_an_unreachable_scheduler_is_named(tiny_model, monkeypatch):
    monkeypatch.setattr(link, "CONNECT_TIMEOUT_S", 0.3)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(workbench.InputError, match=f"cannot reach the Dask scheduler at {address}"):
        workbench.run(study(tiny_model), scheduler=address, progress=False)


@pytest.mark.parametrize("sweep", [{}, {"quant": ["f32", "q8_0"]}])
def test_all_configurations_and_repeats_of_a_prompt_and_seed_share_a_parcel(sweep):
    experiment = files.load(study("org/model") | {"repeats": 2, "sweep": sweep})
    configs = expand(experiment)
    preflight = {
        position: Preflight({"model": config.settings.quant}, 1) for position, config in enumerate(configs)
    }
    units = [[trial.record()] for trial in planning.plan(experiment, configs)]
    parcels = list(coordinator._parcels(work_of(experiment, configs, preflight, units)))
    homes = {}
    for number, parcel in enumerate(parcels):
        for work in parcel:
            key = work.conversations[0].trials[0][1]
            assert homes.setdefault((key.prompt_index, key.seed), number) == number
    assert (len(homes), len(parcels)) == (36, 5 if sweep else 36)
    assert sum(map(len, parcels)) == len(units)
