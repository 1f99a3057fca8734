"""Bundled tasks and users' own, on small model-written records in each data set's form."""

import gzip
import threading

import pytest
from huggingface_hub import constants

from experiments.children.control import Listener
from experiments.decoding.prompting import raw_text
from experiments.errors import InputError
from experiments.execution.work import case_of
from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.spec.prompts.readers import bundled_tasks
from tests.models.loopback_hub import Hub
from tests.prompts.test_mapping import lines, parquet

TRAIN = [
    {"question": f"Twice {n}?", "answer": f"2*{n} = <<2*{n}={2 * n}>>{2 * n}\n#### {2 * n}"} for n in range(6)
]
RECORDS = {
    "gsm8k": {"question": "Twice 600?", "answer": "It doubles.\n#### 1,200"},
    "math500": {"problem": "Halve $1$.", "solution": r"It is $\boxed{\frac12}$.", "answer": r"\frac12"},
    "humaneval": {
        "prompt": "def one():\n",
        "entry_point": "one",
        "test": "\n\ndef check(f):\n    assert f() == 1\n",
    },
    "ifeval": {"prompt": "Use no comma.", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]},
}
EXAMPLES = "".join(f"Question: {each['question']}\nAnswer: {each['answer']}\n\n" for each in TRAIN[:5])


@pytest.fixture
def load(tmp_path):
    for name, record in RECORDS.items():
        (tmp_path / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines([record]).encode()))
    (tmp_path / "train.jsonl").write_text(lines(TRAIN))

    def load(prompts, folder=tmp_path, **keys):
        listener = Listener()
        listener.warning = load.warnings.append
        return files.from_data({"prompts": prompts, **keys}, folder, listener)

    load.warnings = []
    return load


def given(experiment):
    return raw_text(case_of(experiment.prompts[0], 0).messages)


@pytest.mark.parametrize(
    ("task", "ending", "expected", "check"),
    [
        ("gsm8k", "Question: Twice 600?\nAnswer:", "1,200", "number"),
        ("math500", "in \\boxed{}.\nSolution:", r"\frac12", "math"),
        ("humaneval", "def one():\n", "def check(f):\n    assert f() == 1\n\ncheck(one)", "tests"),
        ("ifeval", "Use no comma.", None, "ifeval"),
    ],
)
def test_a_task_reads_its_data_sets_form(load, task, ending, expected, check):
    experiment = load({"task": task, "file": f"{task}.jsonl.gz"}, run_code=True)
    assert given(experiment).endswith(ending)
    assert (experiment.prompts[0].expected, experiment.prompts[0].check) == (expected, check)
    assert expand(experiment)[0].settings.heal == (task == "humaneval")
    assert ["published with 5 examples" in each for each in load.warnings] == [True] * (task == "gsm8k")
    assert all((bundled_tasks()[task].source, bundled_tasks()[task].licence))


@pytest.mark.parametrize("task", RECORDS)
def test_a_data_sets_file_alone_is_pointed_to_its_task(load, task):
    try:
        load({"file": f"{task}.jsonl.gz"})
    except InputError as error:
        load.warnings.append(str(error))
    assert [f"`task: {task}` fits" in each for each in load.warnings] == [True]


def test_any_key_of_a_task_is_overridden_beside_it(load):
    source = {"task": "gsm8k", "file": "gsm8k.jsonl.gz", "shots": {"file": "train.jsonl"}}
    experiment = load(source, base={"max_tokens": 9})
    assert given(experiment) == EXAMPLES + "Question: Twice 600?\nAnswer:"
    assert experiment.base == {"max_tokens": 9, "stop": ["Question:", "</s>", "<|im_end|>"]}
    shots = {"file": "train.jsonl", "n": 1, "answer": " So."}
    with pytest.raises(InputError, match=r"train.jsonl, line 1: answer names the field ' So.'"):
        load(source | {"shots": shots})
    changed = load(
        source | {"text": "{{ question }}", "check": "exact", "shots": {"file": "train.jsonl", "n": 1}}
    )
    assert given(changed) == "Twice 0? 2*0 = <<2*0=0>>0\n#### 0\n\nTwice 600?"
    assert changed.prompts[0].check == "exact"
    assert (given(load(source | {"shots": 0})), load.warnings) == ("Question: Twice 600?\nAnswer:", [])


def test_a_users_task_finds_its_files_beside_itself(load, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    (folder / "train.jsonl").write_text(lines([{"q": "Sky?", "a": "blue"}]))
    (folder / "test.jsonl").write_text(lines([{"q": "Grass?", "a": "green"}]))
    task = "license: CC0\nfile: test.jsonl\ntext: q\nexpected: a\n"
    task += "shots: {file: train.jsonl, n: 1}\nbase: {stop: .}"
    (folder / "task.yaml").write_text(task)
    experiment = load({"task": "mine/task.yaml"})
    assert (given(experiment), experiment.base) == ("Sky? blue\n\nGrass?", {"stop": "."})
    (tmp_path / "test.jsonl").write_text(lines([{"q": "Snow?", "a": "white"}]))
    assert given(load({"task": "mine/task.yaml", "file": "test.jsonl"})) == "Sky? blue\n\nSnow?"
    (folder / "task.yaml").write_text("txt: q")
    with pytest.raises(InputError, match=r"task.yaml: unknown key 'txt': did you mean 'text'"):
        load({"task": "mine/task.yaml"})
    with pytest.raises(InputError, match="did you mean 'gsm8k'"):
        load({"task": "GSM-8K"})


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        # The loopback hub serves models, whose addresses lack only the word datasets.
        monkeypatch.setattr(constants, "REPO_TYPES_URL_PREFIXES", {})
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_without_a_file_the_pinned_data_set_is_downloaded_once(load, hub):
    with pytest.raises(InputError, match=r"from the data set openai/gsm8k \(the hub answered 404\)"):
        load({"task": "gsm8k"})
    commit = bundled_tasks()["gsm8k"].file.partition("@")[2][:40]
    splits = {"test": [RECORDS["gsm8k"]], "train": TRAIN}
    served = {f"main/{split}-00000-of-00001.parquet": parquet(rows) for split, rows in splits.items()}
    hub.repos["openai/gsm8k"] = {commit: (commit, served)}
    assert given(load({"task": "gsm8k"})) == EXAMPLES + "Question: Twice 600?\nAnswer:"
    assert hub.downloads == list(served)
    hub.requests = 0
    assert (len(load({"task": "gsm8k"}, folder=None).prompts), hub.requests) == (1, 0)


@pytest.mark.parametrize(
    "source",
    [
        {"task": "gsm8k", "file": "train.jsonl"},
        {"task": "math500", "set": "stories", "text": "text", "shots": {"file": "train.jsonl"}},
        {"task": "./task.yaml"},
        {"file": f"hf://datasets/some/one@{'0' * 40}/a.csv"},
    ],
)
def test_a_browser_names_no_file_but_a_bundled_tasks_own(load, hub, source):
    with pytest.raises(InputError, match="upload it instead"):
        load(source, folder=None)
    assert hub.requests == 0
