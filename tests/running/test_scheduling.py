"""Sharing the machine. Most of these have units that only sleep, and so need no model."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import groupby, product, repeat
from types import SimpleNamespace

import psutil
import pytest

from experiments.children.control import Control, Listener
from experiments.errors import Cancelled, TrialError
from experiments.execution import workers
from experiments.execution.host import Host
from experiments.execution.scheduling import claims, hold, line, suspension
from experiments.execution.scheduling.lock import machine_lock_path
from experiments.execution.scheduling.slices import in_slices
from experiments.history import store
from experiments.jobs.queue import Queue
from experiments.spec.settings import Settings
from experiments.worker.messages import Generate, GenerateGroup, WarmUp
from storage.records import ExperimentRecord, TrialKey
from tests.processes import COMMAND, start, stored_ok, tokens_by_key, until, write_experiment
from tests.tiny_model import write_tiny_model
from workbench.result import Result


def unit(config, prompt):
    talk = SimpleNamespace(trials=[(0, TrialKey(config, prompt, 0, 0, 0))])
    return SimpleNamespace(
        kind="single",
        block=prompt // 8,
        conversations=[talk],
        settings={"max_tokens": 1},
        preflight=SimpleNamespace(hashes={}),
        name=(prompt, config),
    )


def pairs(prompts):
    return [unit(config, prompt) for prompt, config in product(range(prompts), (0, 1))]


def waiters():
    return line.in_order(hold._line_at(machine_lock_path()).tickets())


class Runner(threading.Thread, Listener):
    """Logs each unit as (job, prompt, configuration), and each warm-up."""

    def __init__(self, log, what, units, short=False, during=lambda work: None):
        super().__init__(daemon=True)
        self.log, self.units, self.during, self.told = log, units, during, []
        self.claim = claims.Claim(what, short)
        self.start()

    def progress(self, message, fraction=None):
        self.told.append(message)

    def run(self):
        what = self.claim.what
        with claims.claiming(self.claim), hold.machine(Control(self)):
            for work in in_slices(self.units, lambda work: self.log.append((what, "warm"))):
                self.log.append((what, *work.name))
                self.during(work)


def run_beside(units, arrivals, monkeypatch, **constants):
    """The log of a study, during whose units the jobs in `arrivals` come."""
    for name, value in constants.items():
        monkeypatch.setattr(hold, name, value)
    log, others = [], {}

    def during(work):
        for what, own, short in arrivals.get(work.name, ()):
            others[what] = Runner(log, what, own, short)
            until(lambda: others[what].told)  # noqa: B023

    Runner(log, "study", units, during=during).join()
    for other in others.values():
        other.join()
    return log, others


def test_a_short_job_waits_for_one_unit_and_another_study_stays_out_of_the_pair(monkeypatch):
    arrivals = {(1, 0): [("other", pairs(1), False), ("call", [unit(0, 0)], True)]}
    log, others = run_beside(pairs(3), arrivals, monkeypatch, UNNOTICED_S=0, DEFER_S=0, SLICE_S=60)
    assert log[2:6] == [("study", 1, 0), ("call", 0, 0), ("study", "warm"), ("study", 1, 1)]
    assert [entry[0] for entry in log[6:]] == ["study"] * 2 + ["other"] * 2
    assert others["other"].told[0] == "Waiting for another job on this machine: study (about 60 s)"
    assert others["call"].told[0].startswith("Waiting for another job on this machine: study")


def test_a_quick_pair_is_finished_first(monkeypatch):
    log, _ = run_beside(pairs(3), {(1, 0): [("call", [unit(0, 0)], True)]}, monkeypatch, UNNOTICED_S=60)
    assert log[2:6] == [("study", 1, 0), ("study", 1, 1), ("call", 0, 0), ("study", "warm")]


@pytest.mark.parametrize("short", [False, True])
def test_studies_alternate_by_whole_pairs_and_so_does_a_short_job_that_is_not(short, monkeypatch):
    monkeypatch.setattr(hold, "RELOAD_FRACTION", float("inf"))
    monkeypatch.setattr(hold, "LONGEST_MATCH_S", 0)
    arrivals = {(0, 0): [("other", pairs(3), short)]}
    log, _ = run_beside(pairs(3), arrivals, monkeypatch, SLICE_S=0, SHORT_S=0, UNNOTICED_S=60)
    slices = [(what, [entry[1:] for entry in own]) for what, own in groupby(log, lambda entry: entry[0])]
    assert [what for what, _ in slices] == ["study", "other"] * 3
    assert [own for _, own in slices[2:]] == [
        [("warm",), (prompt, 0), (prompt, 1)] for prompt in (1, 1, 2, 2)
    ]


def test_a_block_that_changes_models_is_one_pair(monkeypatch):
    units = [unit(config, prompt) for block in (0, 8) for config in (0, 1) for prompt in (block, block + 1)]
    log, _ = run_beside(units, {(0, 0): [("other", pairs(1), False)]}, monkeypatch, SLICE_S=0)
    assert [entry[0] for entry in log[:5]] == ["study"] * 4 + ["other"]


def test_short_jobs_cannot_starve_a_study_and_a_silent_waiter_is_passed_over():
    now = time.time()
    tickets = [
        line.Ticket(what="late", short=True, due=now + hold.DEFER_S + 1, renewed=now),
        line.Ticket(what="study", short=False, due=now + hold.DEFER_S, renewed=now),
        line.Ticket(what="call", short=True, due=now + 1, renewed=now),
        line.Ticket(what="suspended", short=True, due=now - 9, renewed=now - line.SILENT_S - 1),
    ]
    assert [ticket.what for ticket in line.in_order(tickets)] == ["call", "study", "late"]


def test_tickets_quote_no_prompt_and_garbled_ones_block_nothing(tmp_path, monkeypatch):
    assert claims.Claim.of(ExperimentRecord("Completion: a secret", "api", 7)).what == "API call #7"
    monkeypatch.setenv("WORKBENCH_MACHINE_LOCK", str(tmp_path / "lock"))
    (folder := tmp_path / "lock.line").mkdir()
    (folder / "cut.ticket").write_text('{"what": "x", "sho')
    (folder / "folder.ticket").mkdir()
    (folder / "killed.ticket").write_text('{"what": "x", "short": true, "holds": true}')
    with hold.machine(Control(cancelled=lambda: True)):
        assert not (folder / "killed.ticket").exists()
    assert sorted(os.listdir(folder)) == ["cut.ticket", "folder.ticket"]


@pytest.mark.slow
def test_a_call_beside_a_study_reloads_nothing_and_changes_no_token(submit, run, tmp_path, monkeypatch):
    other = str(write_tiny_model(tmp_path / "other.gguf", seed=1))
    configs = {"greedy": {}, "sampled": {"samplers": [{"type": "top_k", "k": 8}]}}
    study = {"prompts": [f"Prompt {number}" for number in range(12)], "configs": configs}
    asked, loads, ask = [], [], workers.Child.ask

    class Loads(Listener):
        def progress(self, message, fraction=None):
            loads.append(message)

    def noting(child, request, control, show=None):
        if isinstance(request, Generate | WarmUp):
            asked.append((type(request), request.setup.settings["max_tokens"]))
            if asked.count((Generate, 16)) in (3, 9, 15) and asked[-1] == (Generate, 16):
                queue.add(submit({"model": other, "max_tokens": 2}))
                queue.add(submit({"max_tokens": 2, "context": 1024}))
                until(lambda: len(waiters()) == 2)
        return ask(child, request, Control(Loads()), show)

    alone = run(**study)
    # The waits above would look like a suspension.
    monkeypatch.setattr(suspension, "GAP_S", float("inf"))
    monkeypatch.setattr(workers.Child, "ask", noting)
    with closing(Queue(store.database(), Host())) as queue:
        list(queue.watch(number := queue.add(submit(**study)), draws=False))
    assert tokens_by_key(Result(queue.db, number)) == tokens_by_key(alone)
    assert sum(message.startswith("Loading") for message in loads) == 2
    after_calls = [asked[place + 1] for place, each in enumerate(asked) if each == (Generate, 2)]
    assert after_calls == [(Generate, 2), (WarmUp, 16)] * 3


@pytest.mark.slow
def test_an_untimed_group_is_paused_for_a_short_job_and_keeps_its_tokens(submit, run, monkeypatch):
    base = {"max_tokens": 200, "ignore_eos": True, "samplers": [{"type": "top_k", "k": 8}]}
    study = {"mode": "throughput", "seeds": list(range(claims.SHORT_TRIALS + 1))}
    answered, ask = [], workers.Child.ask

    def noting(child, request, control, show=None):
        if isinstance(request, GenerateGroup):
            queue.add(submit())
            until(waiters)
        answer = ask(child, request, control, show)
        answered.append(type(request))
        return answer

    alone = run(base, **study)
    monkeypatch.setattr(workers.Child, "ask", noting)
    monkeypatch.setattr(workers, "PAUSE_AFTER_S", 0)
    monkeypatch.setattr("experiments.children.process.POLL_S", 0.01)
    with closing(Queue(store.database(), Host())) as queue:
        list(queue.watch(number := queue.add(submit(base, **study)), draws=False))
    assert [kind for kind in answered if kind in (Generate, GenerateGroup)] == [Generate, GenerateGroup]
    assert tokens_by_key(Result(queue.db, number)) == tokens_by_key(alone)


def test_waiting_workers_are_ended_when_memory_is_short(monkeypatch):
    class Idle:
        alive, pid = True, os.getpid()

        def __init__(self, environment):
            self.environment = environment

        def close(self):
            self.alive = False

    monkeypatch.setattr(workers, "_WorkerProcess", Idle)
    pool = workers.Workers()

    def worker_of_a_new_job(**settings):
        monkeypatch.setattr(workers, "current_hold", lambda: SimpleNamespace(ended=False))
        return pool.get(Settings(**settings))

    monkeypatch.setattr(workers.memory, "free_bytes", lambda: 1 << 50)
    first, on_gpu = worker_of_a_new_job(model="a/a"), worker_of_a_new_job(model="a/b", gpu_layers=1)
    assert worker_of_a_new_job(model="a/a") is first and on_gpu.alive
    third = worker_of_a_new_job(model="a/c")
    assert (first.alive, on_gpu.alive) == (True, False)
    monkeypatch.setattr(workers.memory, "free_bytes", lambda: 1 << 20)
    assert worker_of_a_new_job(model="a/d").alive and not first.alive and not third.alive


@pytest.mark.slow
def test_a_command_line_study_gives_way_and_a_suspended_waiter_blocks_nobody(run, tiny_model, tmp_path):
    base = {"model": tiny_model, "max_tokens": 64, "threads": 1}
    study = {"name": "Long", "prompts": ["a"], "repeats": 5000, "base": base}
    with start("run", write_experiment(tmp_path, study)) as process:
        try:
            until(stored_ok)
            assert run().status == "finished"
            with hold.machine(Control()):
                assert [(ticket.what, ticket.name) for ticket in waiters()] == [("#1", "Long")]
                assert any("Waiting for another job" in told for told in process.stderr)
                process.send_signal(signal.SIGSTOP)
            assert run(repeats=claims.SHORT_TRIALS + 1).status == "finished"
            before = store.find(store.database(), 1).ok
            process.send_signal(signal.SIGCONT)
            until(lambda: store.find(store.database(), 1).ok > before)
        finally:
            process.kill()


def test_a_study_keeps_the_machine_for_as_long_as_a_waiting_one_will(monkeypatch):
    monkeypatch.setattr(hold, "SLICE_S", 0)
    waiting = hold._line_at(machine_lock_path())
    slow = line.Ticket(what="long units", short=False, slice_s=60, pid=1)
    with claims.claiming(claims.Claim("study", short=False)), hold.machine(Control(cancelled=lambda: True)):
        waiting.put(slow)
        try:
            hold.current_hold().give_way(0, 0)
            assert hold.current_hold().returns == 0
            slow.slice_s = 0
            waiting.put(slow)
            with pytest.raises(Cancelled):
                hold.current_hold().give_way(0, 0)
        finally:
            waiting.remove(slow)


def test_untimed_steps_get_a_slice_of_ten_times_their_reloading(monkeypatch):
    """A judge that takes 5 s to reload and 2 s an output judges 23 outputs in a slice, and not one."""
    now, steps_in_slice = [0.0], [0]
    monkeypatch.setattr(hold, "monotonic", lambda: now[0])
    monkeypatch.setattr(hold, "UNNOTICED_S", -1)
    monkeypatch.setattr(hold.Hold, "_rest", lambda *_: None)
    other = line.Ticket(what="study", short=False, slice_s=2, pid=1)
    with claims.claiming(claims.Claim("judge", short=False)), hold.machine(Control()):
        own = hold.current_hold()
        # The other study is always waiting, and is done at once whenever it is let in.
        monkeypatch.setattr(hold, "in_order", lambda _: [other] if own._ticket.holds else [])
        while len(steps_in_slice) < 4:
            now[0] += 7 if own.returns and not steps_in_slice[-1] else 2
            steps_in_slice[-1] += 1
            hold.give_way()
            if own.returns == len(steps_in_slice):
                steps_in_slice.append(0)
    assert steps_in_slice == [1, 23, 23, 0]


def test_a_measurement_with_a_gap_is_taken_again_after_a_warm_up_and_not_for_ever(monkeypatch):
    now, log = [0.0], []
    monkeypatch.setattr(suspension, "time", lambda: now[0])

    def measure(control, gaps):
        log.append("measure")
        now[0] += next(gaps)
        return len(log)

    with hold.machine(Control()):
        once = partial(measure, gaps=iter([60, 0]))
        assert suspension.uninterrupted(once, Control(), lambda: log.append("warm")) == 3
        assert log == ["measure", "warm", "measure"]
        with pytest.raises(TrialError, match="suspended during each of 5 attempts"):
            suspension.uninterrupted(partial(measure, gaps=repeat(60)), Control())


HOLDER = """
import sys
from experiments.children.control import Control
from experiments.execution.scheduling.hold import machine
with machine(Control()):
    print("holds", flush=True)
    sys.stdin.read()
"""


@pytest.mark.slow
def test_suspended_holders_are_passed_and_the_job_that_passed_them_has_the_machine_alone():
    def is_free():
        with suppress(Cancelled), hold.machine(Control(cancelled=lambda: True)):
            return True
        return False

    with ExitStack() as stack:
        holders = []
        for _ in range(3):
            if holders:
                holders[-1].send_signal(signal.SIGSTOP)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            holders.append(stack.enter_context(subprocess.Popen([sys.executable, "-c", HOLDER], **pipes)))
            stack.callback(holders[-1].kill)
            assert holders[-1].stdout.readline() == b"holds\n"
            assert not is_free()
        for suspended in holders[:2]:
            suspended.kill()
            suspended.wait()
            assert not is_free()
        holders[2].communicate()
        assert is_free()


@pytest.mark.slow
def test_ctrl_z_lets_others_go_on_and_the_interrupted_trial_is_timed_again(run, tiny_model, tmp_path, home):
    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "gate.py").write_text(GATE.format(folder=str(tmp_path)))
    base = {
        "model": tiny_model,
        "max_tokens": 40,
        "ignore_eos": True,
        "threads": 1,
        "samplers": [{"type": "gate"}],
    }
    file = write_experiment(tmp_path, {"prompts": ["a"], "seeds": [1], "base": base})
    command = [*COMMAND, "run", file]
    # The kernel ignores Ctrl-Z in a process group that no shell could wake.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            until(lambda: (tmp_path / "reached").exists() or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            process.send_signal(signal.SIGTSTP)
            until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
            stopped_at = time.monotonic()
            assert run().status == "finished"
            time.sleep(max(0, stopped_at + 1.5 * suspension.GAP_S - time.monotonic()))
            (tmp_path / "open").touch()
            stopped_ms = (time.monotonic() - stopped_at) * 1e3
            process.send_signal(signal.SIGCONT)
            assert "suspended during a measurement" in process.communicate()[1]
        finally:
            process.kill()
    (trial,) = Result(store.database(), 1).trials.itertuples()
    assert (trial.status, trial.n_tokens) == ("ok", 40) and trial.total_ms < stopped_ms


GATE = """
import pathlib, time
from workbench import Sampler

class Gate(Sampler):
    "Holds up a trial's 30th token, which no warm-up reaches."
    type = "gate"

    def apply(self, candidates, step):
        folder = pathlib.Path({folder!r})
        step.memory["calls"] = step.memory.get("calls", 0) + 1
        while step.memory["calls"] == 30 and not (folder / "open").exists():
            (folder / "reached").touch()
            time.sleep(0.02)
        return candidates
"""


def test_ctrl_z_waits_for_the_end_of_a_write(monkeypatch):
    raised = []
    monkeypatch.setattr(signal, "raise_signal", raised.append)
    before = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    try:
        with store.database().write():
            signal.getsignal(signal.SIGTSTP)(signal.SIGTSTP, None)
            assert not raised
        assert raised == [signal.SIGTSTP] and signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGTSTP, before)


def test_only_a_users_own_jobs_learn_the_name_of_a_study():
    claim = claims.Claim.of(ExperimentRecord("Secret\x1b[2J", "replay", 8))
    with claims.claiming(claim), hold.machine(Control()):
        files = list(line.folder_of(machine_lock_path()).iterdir())
        assert [file.stat().st_mode & 0o077 for file in files if "Secret" in file.read_text()] == [0]
        (holder,) = line.Line(machine_lock_path()).tickets()
    assert ': #8 "Secret[2J" (' in line.waiting_message(line.Ticket(what="", short=True), holder, [])
    assert not list(line.folder_of(machine_lock_path()).glob("*.name"))
