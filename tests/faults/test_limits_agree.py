"""What is accepted at a limit can be run, exported, imported and replayed."""

import json
import resource

import pytest

import workbench
from experiments import limits
from experiments.errors import InputError, one_line
from experiments.spec import files
from experiments.spec.expansion import expand
from storage.files import replacing
from tests.processes import tokens_by_key
from tests.tiny_model import CHAT_TEMPLATE, write_tiny_model


def nested(depth):
    return [nested(depth - 1)] if depth else "x"


def schema(depth):
    return {"type": "array", "items": schema(depth - 1)} if depth else {"type": "integer"}


GROWING = {
    "a column": lambda size: {"prompts": [{"text": "a", "columns": {"deep": nested(size)}}]},
    "a setting": lambda size: {"configs": {"deep": {"template_args": {"deep": nested(size)}}}},
    "a swept value": lambda size: {"sweep": {"template_args": [{"deep": nested(size)}]}},
    "a schema": lambda size: {
        "configs": {"deep": {"samplers": [{"type": "json_schema", "schema": schema(size)}]}}
    },
    "a chain": lambda size: {"configs": {"long": {"samplers": [{"type": "top_k", "k": 9}] * size}}},
}


@pytest.mark.slow
def test_the_largest_that_is_accepted_makes_the_round_trip(tmp_path, monkeypatch):
    model = write_tiny_model(tmp_path / "model.gguf", template="{{ deep is defined }}" + CHAT_TEMPLATE)
    start = {"prompts": ["a"], "seeds": [1], "base": {"model": str(model), "max_tokens": 3, "threads": 1}}
    path = tmp_path / "study.json"

    def largest(grow):
        for size in range(1, 1000):
            path.write_text(json.dumps(start | grow(size)))
            try:
                expand(files.load(path))
            except InputError as error:
                assert limits.NESTING.most - 8 < size <= limits.CHAIN.most + 1, error
                return grow(size - 1)
        pytest.fail("it was never refused")

    found = [largest(grow) for grow in GROWING.values()]
    configs = {
        str(place): own for place, each in enumerate(found) for own in each.get("configs", {}).values()
    }
    for number, keys in enumerate([found[0] | {"configs": configs}, found[2]]):
        path.write_text(json.dumps(start | keys))
        result = workbench.run(path, progress=False)
        assert result.status == "finished"
        result.export(tmp_path / "again.yaml")
        assert files.load(tmp_path / "again.yaml") == files.load(path)
        result.export(tmp_path / "study.zip")
        monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path / f"home-{number}"))
        replayed = workbench.replay(workbench.import_bundle(tmp_path / "study.zip").id, progress=False)
        assert tokens_by_key(replayed) == tokens_by_key(result)


def test_a_file_that_grows_too_large_is_named(tmp_path):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        with pytest.raises(OSError) as refused, replacing(tmp_path / "rows.csv") as draft:
            draft.write_bytes(bytes(200))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert one_line(refused.value) == f"File too large: {tmp_path / 'rows.csv'}"
    assert not list(tmp_path.glob("rows*"))
