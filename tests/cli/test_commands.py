"""The commands of the public contract, as a script would use them."""

import csv
import io
import json
import shlex
import signal
import subprocess
import sys
import zipfile

import pytest

import workbench
from tests.processes import write_experiment
from workbench.cli import main

HOSTILE = '=1+1 <b>{{7*7}}</b> [red]"x"\x1b[2J'

# fmt: off
CONTRACT = {
    "experiment", "trial", "config", "settings", "prompt", "prompt_index", "turn", "seed", "sampler_seed",
    "repeat", "status", "error", "finish_reason", "prompt_token_ids", "token_ids", "text", "total_ms",
    "ttft_ms", "ms_per_token", "tokens_per_s", "rope_calls", "rope_device", "thread_cpus", "perplexity",
    "rep_4",
}
# fmt: on


@pytest.fixture
def cli(capfd, monkeypatch):
    """In this process, which saves a second of imports for each call."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        sys.stdout.flush()
        printed = capfd.readouterr()
        assert (ended.value.code or 0) == status, printed.err
        return printed

    return call


@pytest.fixture(scope="module")
def studied(tiny_model, tmp_path_factory):
    """A bundle of one real experiment."""
    folder = tmp_path_factory.mktemp("studied")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_HOME", str(folder))
        experiment = {
            "name": HOSTILE,
            "prompts": [HOSTILE, "b", "c"],
            "seeds": [1, 2],
            "base": {"model": tiny_model, "max_tokens": 12, "threads": 1},
            "configs": {
                "greedy": {},
                "beams": {"beam_width": 2},
                "k": {"samplers": [{"type": "top_k", "k": 8}]},
            },
        }
        return workbench.run(experiment, progress=False).export(folder / "study.zip")


def test_run_list_replay_and_resume(cli, tiny_model, tmp_path):
    file = write_experiment(
        tmp_path, {"prompts": ["Hello"], "base": {"model": tiny_model, "max_tokens": 8, "threads": 1}}
    )
    ran = cli("run", file, "--json")
    assert json.loads(ran.out).items() >= {"experiment": 1, "status": "finished", "ok": 1}.items()
    assert "trials" in ran.err
    assert "1 of 1 trials gave identical tokens" in cli("replay", 1).out
    changed = json.loads(cli("replay", 1, "--set", "max_tokens=5", "--json", status=1).out)
    assert (changed["identical"], changed["checks"][0]["first_difference"]) == (False, 5)
    listed = json.loads(cli("list", "--json").out)
    assert [(each["id"], each["name"]) for each in listed] == [
        (3, "Replay of experiment"),
        (2, "Replay of experiment"),
        (1, "experiment"),
    ]
    assert "max_tokens: 5" in cli("export", 3, "--format", "yaml").out
    assert "finished, 1 of 1" in cli("resume", 1).out
    cli("delete", 3, "--yes")
    assert len(json.loads(cli("list", "--json").out)) == 2


def test_tables_keep_text_as_text(cli, studied):
    assert json.loads(cli("import", studied, "--json").out)["experiment"] == 1
    rows = [json.loads(line) for line in cli("export", 1, "--format", "jsonl").out.splitlines()]
    assert len(rows) == 18 and all(row.keys() >= CONTRACT for row in rows)
    assert rows[0]["prompt"] == HOSTILE
    cells = list(csv.DictReader(io.StringIO(cli("export", 1, "--format", "csv", "--config", "k").out)))
    assert [cell["prompt"] for cell in cells][:3] == [f"'{HOSTILE}", f"'{HOSTILE}", "b"]
    assert [float(cell["total_ms"]) for cell in cells] == [
        row["total_ms"] for row in rows if row["config"] == "k"
    ]
    listing = cli("list").out
    assert "[red]" in listing and "\x1b" not in listing

    compared = json.loads(cli("compare", 1, "--json", "--baseline", "k").out)
    assert all(row.keys() >= {"config", "metric", "estimate", "low", "high", "verdict"} for row in compared)
    assert {row["baseline"] for row in compared if row["config"] == "greedy"} == {"k"}
    assert "| Metric |" in cli("export", 1, "--format", "md").out
    assert r"\begin{tabular}" in cli("export", 1, "--format", "latex").out


def test_files_and_configurations_export(cli, studied, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("import", studied)
    assert cli("export", 1, "--format", "html").out == "experiment-1.html\n"
    assert "workbench replay 1" in (tmp_path / "experiment-1.html").read_text()
    cli("export", 1, "--chart", "beam_tree", "-o", "tree.html")
    assert "Plotly.newPlot" in (tmp_path / "tree.html").read_text()

    cli("export", 1, "--config", "k", "-o", "k.yaml")
    again = workbench.run("k.yaml", progress=False).trials
    assert list(again["token_ids"]) == list(workbench.load(1).trials.query("config == 'k'")["token_ids"])

    commands = cli("export", 1, "--format", "llama-cli").out
    assert commands.count("# Will not carry over") == commands.count("llama.cpp has no beam search") == 1
    flags = shlex.split(commands.splitlines()[-1])
    assert (flags[flags.index("--top-k") + 1], flags[flags.index("--n-predict") + 1]) == ("8", "12")

    cli("export", 1, "--chart", "heatmap", "-o", "tree.html", status=2)
    assert "Plotly.newPlot" in (tmp_path / "tree.html").read_text() and not list(tmp_path.glob(".*partial"))


def test_a_bundle_carries_data_only_and_imports_once(cli, studied, tmp_path):
    assert sorted(zipfile.ZipFile(studied).namelist()) == ["manifest.json", "trials.jsonl"]
    first, second = (json.loads(cli("import", studied, "--json").out) for _ in range(2))
    assert (first["trials_added"], second) == (18, {"experiment": 1, "new": False, "trials_added": 0})
    cli("export", 1, "--format", "bundle", "-o", tmp_path / "again.zip")
    trials = [
        [json.loads(line) | {"id": 0} for line in zipfile.ZipFile(path).read("trials.jsonl").splitlines()]
        for path in (studied, tmp_path / "again.zip")
    ]
    assert trials[0] == trials[1]
    assert workbench.replay(1, progress=False).verification.identical


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "missing.yaml"], "missing.yaml"),
        (["run", "holzman"], "did you mean 'holtzman'"),
        (["replay", "7"], "there is no experiment 7"),
        (["export", "9" * 40, "--format", "csv"], "there is no experiment"),
        (["import", __file__], "is not a bundle"),
        (["pin-plan", "--policy", "compat"], "pinning"),
    ],
)
def test_bad_input_is_one_line_and_status_2(cli, arguments, cause):
    printed = cli(*arguments, status=2)
    assert printed.out == "" and printed.err.count("\n") == 1 and cause in printed.err


def test_a_corrupt_model_is_bad_input(cli, tiny_model, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(tiny_model.read_bytes()[:50_000])
    printed = cli(
        "run", write_experiment(tmp_path, {"prompts": ["a"], "base": {"model": "cut.gguf"}}), status=2
    )
    assert printed.err.splitlines()[-1].startswith("Error: ") and "cut.gguf" in printed.err.splitlines()[-1]
    assert "Traceback" not in printed.err


PLUGIN = """
import workbench

class Fickle(workbench.Sampler):
    type = "fickle"
    at: int = 99

    def apply(self, candidates, step):
        if len(step.tokens(include_prompt=False)) == self.at:
            raise RuntimeError("no thanks")
        return candidates

class Length(workbench.Metric):
    name, definition, better = "length_over_size", "Characters over the size column.", "neither"

    def score(self, output):
        return len(output.text) / output.columns["size"]
"""


def test_plug_ins_work_in_sweeps_scores_and_replay(tiny_model, tmp_path, home):
    from tests.processes import command

    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "mine.py").write_text(PLUGIN.split("class Length")[0])
    base = {"model": tiny_model, "max_tokens": 12, "threads": 1, "samplers": [{"type": "fickle"}]}
    experiment = {
        "prompts": [{"text": "a", "columns": {"size": 4}}],
        "base": base,
        "sweep": {"samplers.fickle.at": [99, 8]},
    }
    ran = command("run", write_experiment(tmp_path, experiment))
    assert ran.returncode == 1
    assert "1 of 2 trials failed" in ran.stderr and "fickle" in ran.stderr and "no thanks" in ran.stderr

    (home / "plugins" / "mine.py").write_text(PLUGIN)
    script = (
        "import workbench; t = workbench.score(1).trials; print(t.length_over_size[0] * 4 == len(t.text[0]));"
        "v = workbench.replay(1).verification; print(v.identical, sorted(c.split(':')[0] for c in v.changes))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.stdout == "True\nTrue ['metrics.length_over_size', 'samplers.fickle']\n", printed.stderr


@pytest.mark.parametrize("arguments", [["--help"], ["list"]])
def test_light_commands_load_no_heavy_library(arguments):
    script = (
        "import atexit, sys; from workbench.cli import main;"
        "heavy = {'gradio', 'llama_cpp', 'pyopencl', 'pandas', 'scipy'};"
        "atexit.register(lambda: print(heavy & set(sys.modules)));"
        f"main({arguments})"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines()[-1] == "set()"
