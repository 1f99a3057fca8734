"""A stored study reads columns, keeps what is costly, and says what its whole rows would."""

import csv
import dataclasses
import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import workbench
from experiments.analysis import seeds
from experiments.analysis.comparison import compare
from experiments.analysis.study import Source
from experiments.errors import InputError
from experiments.history import derived, store
from storage import trial_columns, votes
from storage.records import VoteRecord
from tests.cli.test_commands import cli  # noqa: F401 (a fixture)

pytestmark = pytest.mark.slow

HOT = {"samplers": [{"type": "temperature", "t": 2}, {"type": "sample"}]}


@pytest.fixture(scope="module")
def bundle(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    prompts = [
        {"text": f"Say {n}", "expected": n, "check": "number", "columns": {"kind": "ab"[n % 2]}}
        for n in range(3)
    ]
    prompts += [{"turns": ["One", "Two"]}, {"messages": [{"role": "user", "content": "Three"}]}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_HOME", str(folder))
        experiment = {"prompts": prompts, "seeds": [1, 2], "primary": ["perplexity", "pass_at_2"]}
        experiment |= {"base": {"model": tiny_model, "max_tokens": 8, "threads": 1, "template": "raw"}}
        experiment |= {"configs": {"greedy": {}, "hot": HOT, "beams": {"beam_width": 2}}}
        return workbench.run(experiment, progress=False).export(folder / "study.zip")


@pytest.fixture
def result(bundle, monkeypatch):
    monkeypatch.setattr(derived, "FEWEST_TRIALS", 1)
    return workbench.import_bundle(bundle)


def test_light_columns_give_what_whole_rows_give(result):
    light = result.study
    assert not {"text", "token_ids", "logprobs", "settings"} & set(light.trials)
    whole = dataclasses.replace(light, trials=result.trials, source=Source())
    pd.testing.assert_frame_equal(compare(light).frame(), compare(whole).frame())
    assert compare(light).summaries == compare(whole).summaries
    names = ["text", "answer", "token_ids", "settings", "trial_uuid", "beams", "prompt", "columns", "machine"]
    read = light.read(light.trials[::-5], *names)[names]
    assert read.to_dict("records") == result.trials[::-5][names].to_dict("records")


def test_what_is_costly_is_computed_once_and_never_outlives_a_change(result, monkeypatch, home):
    before = result.compare().frame()
    with monkeypatch.context() as patch:
        patch.delattr(trial_columns, "scan")
        patch.delattr(seeds, "score_groups")
        pd.testing.assert_frame_equal(workbench.load(1).compare().frame(), before)
        assert workbench.load(1).compare("self_bleu", baseline="hot", by="kind").frame()["n"].tolist()[0] == 2
    with closing(sqlite3.connect(store.database().path)) as connection, connection:
        connection.execute(
            "UPDATE trials SET text = 'a b', metrics = json_set(metrics, '$.perplexity', 1e308)"
        )
    rows = workbench.load(1).compare("perplexity,self_bleu").rows
    assert [row.estimate for row in rows] == pytest.approx([1e308, 100] * 3)
    for file in (kept := sorted((home / "derived").rglob("*.npz"))):
        file.write_bytes(file.read_bytes()[:300])
    assert len(kept) == 3 and workbench.load(1).compare("perplexity,self_bleu").rows == rows
    store.delete(store.database(), 1)
    assert not list((home / "derived").iterdir())


def test_several_experiments_load_as_one(result):
    both = workbench.load([1, workbench.replay(1, progress=False).record.uuid, "#1"])
    assert both.ids == [1, 2] and len(both.trials) == 2 * len(result.trials)
    assert "#2 greedy against #1 greedy: the outputs are identical (12 pairs)" in str(
        both.compare("rep_2,correct")
    )
    assert [trace.name for trace in both.chart("beam_width", metrics="logprob").data if trace.showlegend] == [
        f"#{number} {name}" for name in ("greedy", "hot") for number in (1, 2)
    ]
    with pytest.raises(InputError, match="at least one experiment"):
        workbench.load([])


def test_the_terminal_leads_with_the_scoreboard_and_slices_and_explains_it(result, cli):  # noqa: F811
    printed = cli("compare", 1).out
    assert printed.startswith(str(result.compare(["perplexity", "pass_at_2", "tokens_spent", "gflops"])))
    assert "(exploratory)" not in printed and "Time per token (exploratory)" in cli("compare", 1, "--all").out
    sliced = json.loads(cli("compare", 1, "--by", "kind", "--metric", "logprob", "--json").out)
    own = result.trials.query("config == 'hot' and prompt == 'Say 1'")["logprob"].mean()
    assert [row["slice"] for row in sliced[::3]] == ["a", "b", "(none)"]
    assert sliced[4]["estimate"] == pytest.approx(own)
    why = result.differences("hot", "logprob")
    assert (why["value"] - why["baseline_value"]).abs().is_monotonic_decreasing
    assert (
        f"[token {why['first_difference'][0] + 1}>]"
        in cli("compare", 1, "--why", "hot", "--metric", "logprob").out
    )
    table = cli("export", 1, "--format", "md", "--metric", "correct", "--metric", "total_ms").out
    assert table.startswith("| Configuration | Correct answers (%) ↑ | Total time (ms) ↓ | Cut off |\n")
    assert "are for an experiment's md" in cli("export", 1, "-f", "csv", "--metric", "correct", status=2).err


def test_votes_are_exported_with_what_was_voted_on(result, tmp_path):
    with pytest.raises(InputError, match="no votes"):
        result.export(tmp_path / "none.jsonl", "votes")
    left, right = (result.trials.query(f"config == '{name}'").iloc[0] for name in ("hot", "greedy"))
    votes.add(store.database(), [VoteRecord(left["trial_uuid"], right["trial_uuid"], "right")])
    vote = json.loads(result.export(tmp_path / "votes.jsonl", "votes").read_text())
    expected = {"prompt": "Say 0", "left": "hot", "right": "greedy", "winner": "right", "preferred": "greedy"}
    assert vote.items() >= (expected | {"left_text": left["text"], "right_trial": right["trial"]}).items()
    with result.export(tmp_path / "votes.csv", "votes").open(newline="") as file:
        assert next(csv.DictReader(file)).items() >= expected.items()
