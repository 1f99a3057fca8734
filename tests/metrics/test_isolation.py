"""A user's metric that hangs, crashes, exits or prints."""

import json
import threading
import time

import psutil
import pytest

from experiments.children.control import Control
from experiments.errors import Cancelled
from experiments.metrics.metric import METRICS, Metric, Output
from experiments.metrics.scoring import score_output
from experiments.plugin_transfer import held_for_a_job
from tests.faults.traps import ended
from tests.processes import command

PLUGIN = """
import ctypes, os, sys
from experiments.metrics.metric import Metric

print("loading"); os.write(1, b"loading\\n"); ctypes.CDLL(None).puts(b"loading")

class Moody(Metric):
    name, definition, better = "moody", "Does what the prompt's column says.", "neither"
    calls = 0

    def score(self, output):
        exec(output.columns.get("do", ""))
        self.calls += 1
        return self.calls

class Steady(Metric):
    name, definition, better = "steady", "Its process.", "neither"

    def score(self, output):
        return os.getpid()
"""
# With the GIL held, as in native code that never returns.
HANG = "ctypes.PyDLL(None).sleep(300)"


@pytest.fixture(autouse=True)
def _registry(monkeypatch):
    monkeypatch.setattr(METRICS, "_plugged_in", {})


@pytest.fixture
def plugin(home):
    (home / "plugins").mkdir(parents=True)
    (file := home / "plugins" / "moody.py").write_text(PLUGIN)
    return file


def scores_of(action="", **control):
    return score_output(Output("a b a b", columns={"do": action}), control=Control(**control))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (HANG, "hung: no progress for 1 s (stall_timeout_s)"),
        ("ctypes.string_at(0)", "crashed (SIGSEGV)"),
        ("os._exit(3)", "ended with status 3"),
        ("sys.exit(3)", "SystemExit: 3"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    ],
)
def test_a_plugin_loses_only_its_own_value(plugin, action, cause):
    scores = scores_of(action, stall_timeout_s=1)
    assert list(scores.errors) == ["moody"] and cause in scores.errors["moody"]
    assert (scores.values["moody"], scores.values["rep_2"]) == (None, 1 / 3) and scores.values["steady"]
    assert scores_of().values["moody"] == 1


def test_one_instance_of_the_code_that_was_loaded_serves_every_output(plugin):
    with held_for_a_job():
        plugin.write_text(PLUGIN.replace("+= 1", "+= 5"))
        assert [scores_of().values["moody"] for _ in range(3)] == [1, 2, 3]
    assert scores_of().values["moody"] == 5


@pytest.mark.slow
def test_a_hung_plugin_can_be_cancelled(plugin):
    process = psutil.Process(int(scores_of().values["steady"]))
    with pytest.raises(Cancelled):
        scores_of(HANG, cancelled=lambda: True)
    assert ended(process)


def test_a_metric_of_the_program_keeps_its_objects_and_is_stopped_too(capsys):
    seen, lock = [], threading.Lock()

    class Own(Metric):
        name, definition, better = "own", "Notes what it saw.", "neither"

        def score(self, output):
            with lock:
                print("scoring")
                seen.append(output.text)
                while output.columns["do"]:
                    time.sleep(0.01)
            return len(seen)

    assert "stall_timeout_s" in scores_of("loop", stall_timeout_s=0.1).errors["own"]
    with pytest.raises(Cancelled):
        scores_of("loop", cancelled=lambda: True)
    assert (scores_of(stall_timeout_s=30).values["own"], len(seen)) == (3, 3)
    assert capsys.readouterr() == ("", "scoring\n" * 3)


@pytest.mark.slow
def test_what_a_plugin_prints_leaves_json_whole(plugin, tiny_model, tmp_path):
    noise = "print('scoring'); os.write(1, b'scoring'); os.system('echo scoring')"
    prompts = [{"text": "a", "columns": {"do": action}} for action in (noise, HANG)]
    base = {"model": str(tiny_model), "max_tokens": 2, "threads": 1}
    (file := tmp_path / "study.json").write_text(
        json.dumps({"prompts": prompts, "base": base, "stall_timeout_s": 3})
    )
    ran = command("run", file, "--json")
    assert ran.returncode == 0 and json.loads(ran.stdout)
    assert ran.stderr.count("scoring") == 3 and "the metric moody failed" in ran.stderr
