import os
import subprocess
import sys

import numpy as np
import psutil

from experiments.worker import load
from tests.processes import until


def test_a_busy_neighbour_is_flagged_and_the_measured_processes_are_not_counted(monkeypatch):
    cpu = min(os.sched_getaffinity(0))
    busy = subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"])
    try:
        os.sched_setaffinity(busy.pid, [cpu])
        meter = load.OutsideLoad([cpu])
        spent = psutil.Process(busy.pid).cpu_times().user
        until(lambda: psutil.Process(busy.pid).cpu_times().user > spent + 0.3)
        assert meter.disturbed()

        # A CPU on which nothing else ran, whatever this machine is doing.
        monkeypatch.setattr(load, "_cpu_times", lambda: [(cpu, psutil.Process(busy.pid).cpu_times())])
        meter = load.OutsideLoad([cpu], [busy.pid])
        until(lambda: psutil.Process(busy.pid).cpu_times().user > spent + 0.6)
        assert not meter.disturbed()
    finally:
        busy.kill()
        busy.wait()


def test_peak_memory_covers_only_what_follows_the_reset():
    np.ones(200_000_000 // 8)
    high = load.peak_memory_mb()
    load.reset_peak_memory()
    assert load.peak_memory_mb() < high - 150
