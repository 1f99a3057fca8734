"""`run --dry-run` and `--limit`, and the estimate of a study's time."""

import json

import pytest

import workbench
from experiments.execution import environment
from experiments.history import store
from experiments.jobs import estimate
from experiments.jobs.estimate import Pace
from experiments.jobs.outline import outline
from experiments.spec import files
from storage import experiments
from tests.cli.test_commands import cli  # noqa: F401 (a fixture)


@pytest.mark.slow
def test_a_dry_run_shows_what_the_model_gets_and_stores_nothing(cli, tiny_model, tmp_path, monkeypatch):  # noqa: F811
    (tmp_path / "p.csv").write_bytes(
        "q,answer\nUn café?,oui\nSky?,blue\nSea?,grey\nSun?,red\n".encode("cp1252")
    )
    keys = {
        "prompts": {"file": "p.csv", "text": "Q: {{ q }}", "shots": {"n": 1, "answer": "answer"}},
        "seeds": [1, 2],
        "base": {"model": str(tiny_model), "max_tokens": 4, "threads": 1},
        "configs": {"chat": {}, "raw": {"template": "raw"}},
    }
    (file := tmp_path / "e.json").write_text(json.dumps(keys))
    printed = cli("run", file, "--dry-run", "--limit", 2, "--json")
    plan = json.loads(printed.out)
    assert (plan["trials"], plan["configs"], plan["estimate"]["seconds"]) == (8, ["chat", "raw"], None)
    assert all(
        word in printed.err and word in str(plan["warnings"]) for word in ("cp1252", "expected: answer")
    )
    assert experiments.search(store.database()) == []

    trials = workbench.run(file, limit=1, progress=False).trials
    given = {row.config: row.prompt_token_ids for row in trials.itertuples()}
    special = {257: b"<|start|>", 258: b"<|end|>", 256: b"th"}
    texts = {
        name: b"".join(special.get(t) or bytes([t]) for t in ids).decode() for name, ids in given.items()
    }
    assert texts == {"chat": plan["prompts"][0], "raw": "Q: Un café? oui\n\nQ: Sky?"}
    assert "<|start|>assistant\noui<|end|>" in texts["chat"]

    words = cli("run", file, "--dry-run", "--extend", 1).out
    assert "8 trials in latency mode. Those that experiment 1 lacks" in words
    assert "Estimated time: about" in words
    configs = store.configurations_of(store.database(), 1)
    (pace,) = set(estimate.stored_paces(store.database(), configs).values())
    assert trials["ms_per_token"].min() <= pace.step_ms <= trials["ms_per_token"].max()
    monkeypatch.setattr(estimate, "machine", lambda: environment.machine() | {"id": "another"})
    assert estimate.stored_paces(store.database(), configs) == {}

    with pytest.raises(workbench.InputError, match="prompt 41: the prompt has"):
        workbench.dry_run({"prompts": ["a"] * 40 + ["a" * 5000], "base": keys["base"]}, progress=False)


def estimated(**keys):
    """At 10 ms a step and 1 ms a prompt token. A prompt has 100 tokens, of which 80 are common to all."""
    prompts = ["x" * 280 + letter * 70 for letter in "abcd"]
    experiment = files.load({"prompts": prompts, "seeds": [1, 2], "base": {"max_tokens": 10}} | keys)
    planned = outline(store.database(), experiment)
    paces = {estimate.pace_key(config.settings.stored()): Pace(10, 1) for config in planned.configs}
    return estimate.estimate(planned, paces)


@pytest.mark.parametrize("method", [None, "best_of"])
def test_the_estimate_of_a_search_grows_with_its_budget(method):
    def seconds(budget):
        base = {"max_tokens": 100, "samplers": [{"type": "temperature"}], "method": method}
        space = {"samplers.temperature.t": {"low": 0.5, "high": 2}}
        tune = {"minimize": "rep_4", "budget": budget, "space": space}
        return estimated(mode="throughput", base=base, tune=tune).seconds

    assert 8 < seconds(200) / seconds(20) < 10


def test_the_estimate_counts_what_each_mode_does():
    assert estimated(repeats=3).seconds == pytest.approx(24 * (0.1 + 0.1))
    assert estimated(arrivals=0.5).seconds == pytest.approx(8 * 2)
    # Greedy seeds are one sequence, and the four prompts one batch.
    batch = 0.1 * (1 + 3 * 0.19)
    for share in (True, False):
        assert estimated(mode="throughput", share=share).seconds == pytest.approx(batch + 0.08 + 4 * 0.02)
    twins = {"mode": "throughput", "sweep": {"min_tokens": [0, 1]}}
    assert estimated(**twins, share=False).seconds == pytest.approx(2 * (batch + 0.08 + 4 * 0.02))
    assert estimated().throughput_seconds == estimated(mode="throughput").seconds


@pytest.mark.parametrize(
    ("keys", "suggested"),
    [
        ({}, True),
        ({"primary": ["correct"], "sweep": {"threads": [1, 2]}}, True),
        ({"sweep": {"threads": [1, 2]}}, False),
        ({"primary": ["correct", "ms_per_token"]}, False),
        ({"sweep": {"speculate": ["none", "lookup"]}}, False),
        ({"tune": {"minimize": "total_ms", "space": {"max_tokens": [1, 2]}}}, False),
        ({"mode": "throughput"}, False),
        ({"arrivals": 2}, False),
    ],
)
def test_throughput_is_suggested_unless_the_study_is_about_time(keys, suggested):
    assert estimated(**keys).suggests_throughput == suggested
