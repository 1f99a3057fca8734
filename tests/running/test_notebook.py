"""Samplers and metrics that a notebook or a script defines, and plug-ins that are edited while we run."""

import hashlib
import linecache
import subprocess
import sys

import pytest

from experiments.children.control import Listener
from experiments.decoding.method import METHODS
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.job import Job
from experiments.jobs.replay import submit_replay
from experiments.sampling.base import SAMPLERS, TOP_KS
from storage import environments

CELL = """
from pydantic import field_validator
from workbench import Sampler, setting

class Only(Sampler):
    type = "only"
    shift: int = setting(0, "Added to the token.", ge=0)

    @field_validator("shift")
    @classmethod
    def _even(cls, value):
        return value // 2 * 2

    def apply(self, candidates, step):
        return candidates.keep(candidates.ids == letter() + self.shift)

def letter():
    return ord(LETTER)

LETTER = "a"
"""
ONLY = {"samplers": [{"type": "only", "shift": 3}], "max_tokens": 3}


class Warnings(Listener):
    def __init__(self):
        self.told = []

    def warning(self, message):
        self.told.append(message)


@pytest.fixture
def cell(monkeypatch):
    """Runs code as IPython does: in one namespace, with its source in linecache alone."""
    namespace = {"__name__": "__main__"}
    for registry in (SAMPLERS, TOP_KS, METHODS):
        monkeypatch.setattr(registry, "_plugged_in", {})

    def run(source):
        name = f"/no/such/cell-{hash(source)}.py"
        monkeypatch.setitem(linecache.cache, name, (len(source), None, source.splitlines(True), name))
        exec(compile(source, name, "exec"), namespace)

    return run


def texts(result):
    return set(result.trials["text"])


def hashes(result):
    return [each["samplers"] for each in environments.of_experiment(store.database(), result.id).values()]


@pytest.mark.parametrize("keys", [{}, {"mode": "throughput"}, {"arrivals": 1000}])
def test_a_notebooks_sampler_runs_with_its_hash_and_the_notebooks_present_values(cell, run, keys):
    cell(CELL)
    first = run(ONLY, **keys)
    assert texts(first) == {"ccc"}
    assert hashes(first) == [{"only": hashlib.sha256(CELL.encode()).hexdigest()}]
    cell("LETTER = 'k'")
    assert texts(run(ONLY, **keys)) == {"mmm"}
    cell("LETTER = 'a'")
    assert texts(run(ONLY, **keys)) == {"ccc"}
    cell(CELL.replace("+ self.shift", "- self.shift").replace('"a"', '"z"'))
    assert texts(run(ONLY, **keys)) == {"xxx"}


def test_a_notebooks_top_k_and_a_subclass_of_a_built_in_run(cell, run):
    cell(
        "import numpy as np\n"
        "from workbench import TopK\n"
        "from experiments.sampling.top_k import TopKFilter\n"
        "class Mine(TopK):\n"
        "    def select(self, logits, k): return np.argsort(-logits)[:k]\n"
        "class Narrow(TopKFilter):\n"
        "    k: int = 1\n"
    )
    assert texts(run({"samplers": [{"type": "narrow", "impl": "mine"}]})) == texts(run())


def test_a_notebooks_method_runs_and_a_failure_names_its_line(cell, run):
    cell(
        source := "from workbench import Method\n"
        "class Short(Method):\n"
        "    n: int = 2\n"
        "    async def decode(self, branch):\n"
        "        return await branch.generate(4 // self.n)\n"
    )
    result = run(configs={"two": {"method": "short"}, "none": {"method": {"type": "short", "n": 0}}})
    assert len(result.trials["text"][0]) == 2 and "line 5: ZeroDivisionError" in result.trials["error"][1]
    assert hashes(result) == [{"method.short": hashlib.sha256(source.encode()).hexdigest()}]


def test_an_object_that_cannot_be_sent_is_named_before_anything_runs(cell, run):
    cell(CELL + "import threading; LETTER = threading.Lock()")
    with pytest.raises(InputError, match=r"the sampler only runs in another process.*_thread.lock"):
        run(ONLY)


def test_a_warm_worker_follows_a_plug_ins_edits_and_its_removal(home, run):
    plain = {"samplers": [{"type": "min_p", "p": 1}], "max_tokens": 3}
    built_in = texts(run(plain))
    (home / "plugins").mkdir()
    source = CELL.replace('"only"', '"min_p"\n    p: float = 0')
    for letter in "ab":
        (file := home / "plugins" / "mine.py").write_text(source.replace('"a"', repr(letter)))
        assert texts(run(plain)) == {letter * 3}
    file.unlink()
    assert texts(run(plain)) == built_in


def test_an_edit_does_not_reach_a_job_that_is_running(home, submit, finish):
    class Editor(Listener):
        def stored(self, *_):
            file.write_text(CELL.replace('"a"', '"k"'))

    (home / "plugins").mkdir(parents=True)
    (file := home / "plugins" / "mine.py").write_text(CELL)
    assert texts(finish(submit(ONLY, prompts=["a", "b"]), Editor())) == {"ccc"}


def test_going_on_with_other_code_is_refused_or_told(cell, run, finish):
    def resume(result, listener=None):
        return finish(Job.resume(store.database(), result.id, latency_sample=1), listener)

    both = {"prompts": ["a", "b"], "mode": "throughput"}
    chain = {"samplers": [{"type": "min_p"}], "max_tokens": 3}
    built_in = run(chain, **both)
    cell(source := CELL.replace('"only"', '"min_p"\n    p: float = 0\n    min_keep: int = 0'))
    with pytest.raises(InputError, match="began with the built-in min_p, which a plug-in now replaces"):
        resume(built_in)
    own = run({"samplers": [{"type": "min_p"}], "max_tokens": 3}, **both)
    cell(source + "# Edited")
    resume(own, told := Warnings())
    assert "in place of the built-in one" in told.told[0] and "min_p has changed" in told.told[1]

    cell(CELL)
    gone = run(ONLY)
    SAMPLERS._plugged_in.clear()
    with pytest.raises(InputError, match=r"unknown sampler 'only'.*define that in this program first"):
        submit_replay(store.database(), gone.id)


@pytest.mark.slow
def test_a_scripts_sampler_runs_and_replays_in_another_process(tmp_path, tiny_model):
    (tmp_path / "helper.py").write_text("def code(letter): return ord(letter)")
    base = ONLY | {"model": str(tiny_model), "threads": 1}
    (script := tmp_path / "script.py").write_text(
        CELL.replace("ord(", "helper.code(")
        + f"""
import sys, helper, workbench
if sys.argv[1:]:
    print(workbench.replay(1, progress=False).verification.identical)
else:
    print(*workbench.run({{"prompts": ["a"], "base": {base!r}}}, progress=False).trials["text"])
"""
    )
    for arguments, printed in (([], "ccc\n"), (["replay"], "True\n")):
        done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
        assert done.stdout == printed, done.stderr
