"""A way of decoding from one file, with a second model of its own."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import workbench
from experiments.decoding.method import METHODS
from experiments.engine import memory
from experiments.engine.context import Context
from experiments.engine.context_params import context_bytes, refuse_beyond_memory
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError
from experiments.metrics.metric import METRICS
from experiments.spec import files
from tests.processes import command, write_experiment
from tests.tiny_model import write_tiny_model

TOY = '''
from workbench import Method, ModelName, gather, setting


class Against(Method):
    """Take the token that a second model likes least beside the first."""

    amateur: ModelName = setting(help="The second model.")
    weight: float = setting(1, "How much it counts.")

    async def decode(self, branch):
        other = branch.beside(model=self.amateur)
        while not branch.done:
            expert, amateur = await gather(branch.logits(), other.logits())
            for each in (branch, other):
                each.append((expert - self.weight * amateur).argmax())
        branch.record("columns_seen", len(branch.columns))
        return branch
'''

REFUSING = """
import sys
from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.execution.host import Host
from experiments.history import store
from experiments.jobs.replay import submit_replay

def admit(settings):
    if "amateur" in settings["model"]:
        raise InputError("not that one")

job = submit_replay(store.database(), 1)
assert [each["model"] for each in job.loads()] == sys.argv[1:]
job.run(Host(admit), Listener())
"""


@pytest.mark.slow
def test_a_method_from_one_file_runs_is_stored_and_replays(home, tmp_path, tiny_model):
    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "toy.py").write_text(TOY)
    amateur = write_tiny_model(tmp_path / "amateur.gguf", seed=1)
    method = {"type": "against", "amateur": str(amateur)}
    prompt = {"text": "Hi", "expected": "4", "columns": {"topic": "sums", "Solution": "2 + 2 = 4"}}
    base = {"model": tiny_model, "max_tokens": 3, "threads": 1, "template": "raw", "method": method}
    experiment = {"prompts": [prompt], "base": base, "mode": "throughput", "latency_sample": 1}
    assert command("run", write_experiment(tmp_path, experiment), "--json").returncode == 0

    expected = list(b"Hi")
    with Model(tiny_model) as one, Model(amateur) as other:
        for _ in range(3):
            with Context(one, cells=16) as first, Context(other, cells=16) as second:
                expected.append(int((first.prefill(expected) - second.prefill(expected)).argmax()))
    rows = command("export", 1, "--format", "jsonl").stdout.splitlines()
    assert [json.loads(row)["token_ids"] for row in rows] == [expected[2:]] * 2
    with Model(tiny_model) as model:
        cost = {
            "tokens_spent": 3,
            "gflops": pytest.approx(2 * 2 * model.n_parameters * 4 / 1e9),
            "columns_seen": 1,
        }
    assert [{name: json.loads(row)[name] for name in cost} for row in rows] == [cost] * 2
    assert command("export", 1, "-o", tmp_path / "study.zip").returncode == 0
    assert json.loads(command("replay", 1, "--json").stdout)["identical"]

    refused = subprocess.run(
        [sys.executable, "-c", REFUSING, tiny_model, amateur], capture_output=True, text=True
    )
    assert "InputError: not that one" in refused.stderr

    shutil.copy(tiny_model, amateur)
    assert "amateur.gguf has changed" in command("resume", 1, "--latency-sample", 1).stderr


@pytest.mark.slow
def test_each_trial_has_its_own_instance_and_costs_the_same_in_both_modes(tmp_path, tiny_model, monkeypatch):
    monkeypatch.setattr(METHODS, "_plugged_in", {})

    class Panel(workbench.Method):
        members: tuple[workbench.ModelName, ...] = ()
        seen: list[int] = workbench.setting([], "Nothing, at first.")

        def for_prompt(self, prompt, columns):
            return columns["missing"] if prompt == "Fail" else self

        async def decode(self, branch):
            async def rated(each, length):
                await (await each.generate(length)).rate()

            await workbench.gather(*(rated(branch.fork(), length) for length in (3, 1, 2)))
            for member in self.members * 2:
                self.seen.append((await branch.beside(model=member).logits()).argmax())
            branch.record("seen", len(self.seen))
            return await branch.generate()

    members = [str(write_tiny_model(tmp_path / f"{seed}.gguf", seed=seed)) for seed in (1, 2)]
    base = {"model": str(tiny_model), "max_tokens": 3, "threads": 1, "depth": 5}
    study = {
        "prompts": ["Hi", "Ho"],
        "judge": str(tiny_model),
        "base": base | {"method": {"type": "panel", "members": members}},
    }
    timed, shared = (
        workbench.run(study | mode, progress=False).trials
        for mode in ({}, {"mode": "throughput", "batch": 1})
    )
    assert [*timed.seen, *shared.seen] == [4] * 4
    assert timed.gflops.tolist() == shared.gflops.tolist()
    unjudged = workbench.run(study | {"judge": None}, progress=False).trials
    assert f"failed at {__file__}, line " in unjudged.error[0]
    with pytest.raises(InputError, match="prompt 2: method panel: for_prompt failed: KeyError"):
        workbench.dry_run(study | {"prompts": ["Hi", "Fail"]}, progress=False)


def test_a_methods_model_is_found_beside_the_experiment_file(tmp_path):
    (small := tmp_path / "small.gguf").touch()
    (tmp_path / "guidance").touch()
    method = {"type": "contrastive", "amateur": "small.gguf"}
    sweep = {"method": [method, "guidance"], "method.amateur": ["small.gguf"]}
    found = files.from_data({"prompts": ["Hi"], "base": {"method": method}, "sweep": sweep}, tmp_path)
    anchored = method | {"amateur": str(small)}
    assert found.base["method"] == anchored
    assert found.sweep == {"method": [anchored, "guidance"], "method.amateur": [str(small)]}


@pytest.mark.filterwarnings("ignore:Field name")
def test_a_parameter_may_not_be_hidden_by_what_every_method_has():
    with pytest.raises(InputError, match="rollback is Method's own"):

        class Backtrack(workbench.Method):
            rollback: int = 3


def test_the_memory_estimate_counts_every_model(tiny_model, monkeypatch):
    with Model(tiny_model) as model:
        context = model, ContextSettings()
        monkeypatch.setattr(memory, "free_bytes", lambda: 1.5 * context_bytes(*context, 512, 1))
        refuse_beyond_memory([context], 512, 1)
        with pytest.raises(InputError, match="GiB is free"):
            refuse_beyond_memory([context, context], 512, 1)


def test_tokens_that_are_taken_back_leave_no_trace(tiny_model):
    with Model(tiny_model) as model, closing(Context(model, cells=64)) as context:
        context.prefill(list(b"Hello"))
        straight = context.decode(list(b"!"), 5, 0).copy()
        context.take_back(0, 5)
        context.prefill(list(b" there"), start=5)
        context.take_back(0, 5)
        np.testing.assert_array_equal(context.decode(list(b"!"), 5, 0), straight)


@pytest.mark.slow
def test_each_token_has_a_row_whether_or_not_its_details_were_stored(home, tiny_model):
    class MeanRank(workbench.Metric):
        name, definition, better = "mean_rank", "The mean rank of the tokens.", "lower"

        def score(self, output):
            assert "".join(output.pieces) == output.text and len(output.entropies) == 6
            return np.mean(output.ranks)

    base = {"model": str(tiny_model), "max_tokens": 6, "threads": 1, "samplers": [{"type": "top_k", "k": 20}]}
    try:
        result = workbench.run({"prompts": ["Hi", "Ho"], "seeds": [1], "base": base}, progress=False)
    finally:
        METRICS._plugged_in.clear()
    tokens, trials = result.tokens(), result.trials
    assert list(tokens.columns) == ["trial", "position", "token", "piece", "logprob", "entropy", "rank"]
    assert tokens.groupby("trial")["rank"].mean().to_dict() == dict(
        zip(trials.trial, trials.mean_rank, strict=True)
    )
    assert result.tokens(int(trials.trial[1])).logprob.tolist() == trials.logprobs[1]
    with closing(sqlite3.connect(home / "workbench.db")) as db, db:
        db.execute("UPDATE trials SET token_details = NULL")
    pd.testing.assert_frame_equal(workbench.load(1).tokens(), tokens, atol=1e-3)
