"""What goes wrong with the process that owns a job, or with its disk."""

import json
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import workbench
from experiments.history import store
from experiments.jobs.job import Job
from storage import experiments, trials
from tests.faults.traps import HANG, ended
from tests.processes import command, start, tokens_by_key, until, write_experiment
from tests.server import Server

THROUGHPUT = {"mode": "throughput", "batch": 2, "seeds": [1, 2, 3, 4]}


def check_resume(finish, experiment):
    """Results are kept as they are, and the rest come once, as in a run that nothing broke."""
    db = store.database()
    record, kept = store.find(db, 1), list(trials.stream(db, 1, status="ok"))
    assert 0 < record.ok == len(kept) < record.total
    whole = finish(Job.resume(db, 1))
    assert (whole.status, whole.record.ok) == ("finished", record.total)
    assert [trials.find(db, trial.id) for trial in kept] == kept
    assert tokens_by_key(whole) == tokens_by_key(finish(experiment))
    db.check()


@pytest.mark.parametrize(
    ("stop", "status", "keys"),
    [(signal.SIGINT, 130, {}), (signal.SIGTERM, 130, THROUGHPUT), (signal.SIGKILL, -9, THROUGHPUT)],
    ids=["Ctrl-C", "SIGTERM", "SIGKILL"],
)
def test_a_stopped_command_keeps_its_results_and_leaves_no_worker(
    finish, study, traps, tmp_path, stop, status, keys
):
    traps.in_trial(HANG)
    with start("run", write_experiment(tmp_path, study(**keys))) as run:
        worker = traps.caught()
        assert workbench.load(1).status == "running"
        run.send_signal(stop)
        _, errors = run.communicate(timeout=20)
    assert run.returncode == status and "Traceback" not in errors
    until(lambda: ended(worker), 10)
    record = workbench.load(1).record
    assert record.status == "interrupted"
    assert record.error.endswith(("resume runs what is missing", "resume it to run the missing trials"))
    check_resume(finish, study(**keys))


def test_a_command_killed_mid_write_loses_only_that_write(finish, study, traps, tmp_path):
    traps.in_write(committed=3)
    assert command("run", write_experiment(tmp_path, study())).returncode == -signal.SIGKILL
    assert (workbench.load(1).status, workbench.load(1).record.ok) == ("interrupted", 3)
    check_resume(finish, study())


def test_a_full_disk_is_named_and_what_is_stored_can_still_be_read(finish, study, tmp_path):
    def files_up_to(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    experiment = study(seeds=[1, 2, 3, 4, 5])
    assert experiments.search(store.database()) == []
    ran = command("run", write_experiment(tmp_path, experiment), preexec_fn=files_up_to(400_000))
    assert ran.returncode == 2 and "Traceback" not in ran.stderr
    assert "workbench.db" in ran.stderr and "the disk is full" in ran.stderr.splitlines()[-1]

    listed = command("list", "--json", preexec_fn=files_up_to(50_000))
    assert json.loads(listed.stdout)[0]["ok"] == workbench.load(1).record.ok
    assert workbench.load(1).status in ("failed", "interrupted")
    check_resume(finish, experiment)


# Root may write anywhere, so it becomes another user, after imports that the other may be unable to read.
AS_ANOTHER_USER = """
import os, sys
import storage.experiments
from experiments.errors import EXPECTED
from experiments.children.control import Control
from experiments.execution.scheduling.hold import machine
from experiments.history import store
os.chdir(sys.argv[1])
if os.getuid() == 0:
    os.chroot(".")
    os.setuid(int(sys.argv[2]))
os.environ.update(WORKBENCH_HOME="home", WORKBENCH_MACHINE_LOCK="tmp/machine.lock")
try:
    store.database()
except EXPECTED as error:
    print(error)
with machine(Control(cancelled=lambda: True)):
    print("locked")
"""


def test_a_read_only_home_is_named_and_another_users_machine_lock_is_shared(tmp_path):
    for name, mode in (("home", 0o555), ("tmp", 0o1777), (".", 0o755)):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name).chmod(mode)
    lock = tmp_path / "tmp" / "machine.lock"
    lock.touch()
    lock.chmod(0o444)
    if os.getuid() == 0:
        os.chown(lock, 60_001, 60_001)
    script = [sys.executable, "-c", AS_ANOTHER_USER, tmp_path, "60002"]
    printed = subprocess.run(script, capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    refusal, locked = printed.stdout.splitlines()
    assert "cannot be written: make its folder writable, or set WORKBENCH_HOME" in refusal
    assert locked == "locked" and list((tmp_path / "home").iterdir()) == []


CREATE = """
import os, sys
from pathlib import Path
import alembic.command
from storage import experiments
from storage.database import Database
from storage.records import ExperimentRecord

for round in range(3):
    gate, opener = os.pipe()
    for _ in range(6):
        if os.fork() == 0:
            os.close(opener)
            os.read(gate, 1)
            db = Database(Path(sys.argv[1], str(round), "workbench.db"))
            os.write(1, b"%d\\n" % experiments.create(db, ExperimentRecord("a", "experiment"), {}))
            os._exit(0)
    os.close(opener)
    assert [os.wait()[1] for _ in range(6)] == [0] * 6
"""


def test_six_processes_create_the_database_at_once(tmp_path):
    printed = subprocess.run([sys.executable, "-c", CREATE, tmp_path], capture_output=True, text=True)
    assert sorted(printed.stdout.split()) == sorted("123456" * 3), printed.stderr


def test_eight_clients_and_a_command_at_once_and_then_a_server_killed_mid_write(
    finish, study, traps, home, tmp_path
):
    from gradio_client import Client

    def call(seed):
        client = Client(server.url, verbose=False, analytics_enabled=False)
        try:
            number = client.predict(study(seeds=[seed]), True, api_name="/run")["experiment"]
            return number, client.predict(number, api_name="/results")
        finally:
            client.close()

    file = write_experiment(tmp_path, study(seeds=list(range(8))))
    traps.in_write(committed=2 * 64 + 3)
    with Server(home) as server, ThreadPoolExecutor(8) as threads:
        answers = threads.map(call, range(8))
        ran = command("run", file, "--json")
        assert ran.returncode == 0, ran.stderr
        numbers, rows = zip(*answers, strict=True)
        expected = tokens_by_key(workbench.load(json.loads(ran.stdout)["experiment"]))
        found = [
            ((r["config"], r["prompt_index"], r["seed"], 0, 0), r["token_ids"]) for own in rows for r in own
        ]
        assert len(set(numbers)) == 8 and sorted(found) == sorted(expected.items())

        workers = psutil.Process(server.process.pid).children()
        # The answer races with the server's death.
        with suppress(Exception):
            call(0)
        assert server.process.wait(30) == -signal.SIGKILL
    until(lambda: workers and all(map(ended, workers)), 10)

    last, *others = experiments.search(store.database())
    assert [(record.status, record.ok == record.total) for record in others] == [("finished", True)] * 9
    assert (last.status, last.ok) == ("interrupted", 3)
    assert tokens_by_key(finish(Job.resume(store.database(), last.id))).items() <= expected.items()
