"""The named endpoints, through the real gradio_client."""

import json
from pathlib import Path

import pytest
from gradio_client.exceptions import AppError

import workbench
from tests.serving.conftest import gradio_client


@pytest.fixture(scope="module")
def call(own, tmp_path_factory):
    with gradio_client(own, tmp_path_factory.mktemp("downloads")) as client:
        yield lambda name, *arguments, **named: client.predict(*arguments, api_name=f"/{name}", **named)


def test_run_status_results_and_export(call, own_home, tiny_model, tmp_path):
    base = {"model": str(tiny_model), "max_tokens": 4, "threads": 1}
    described = {"name": "Remote", "prompts": ["One", "=Two"], "base": base, "sweep": {"beam_width": [1, 2]}}
    number = call("run", described)["experiment"]
    status = call("status", number, wait=True)
    assert [status[key] for key in ("name", "kind", "status", "ok", "total")] == [
        "Remote",
        "api",
        "finished",
        4,
        4,
    ]

    exported = Path(call("export", number))
    workbench.load(number).export(tmp_path / "here.jsonl")
    assert exported.read_bytes() == (tmp_path / "here.jsonl").read_bytes()
    rows = [json.loads(line) for line in exported.read_text().split("\n")[:-1]]
    assert call("results", number) == rows
    assert call("results", status["uuid"], offset=1, limit=2) == rows[1:3]

    again = call("run", Path(call("export", number, "yaml")).read_text(), wait=True)
    assert [row["token_ids"] for row in call("results", again["experiment"])] == [
        r["token_ids"] for r in rows
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("run", [{"prompts": ["a"], "base": {"beam_widht": 2}}], "did you mean 'beam_width'"),
        ("run", [{"prompts": {"file": "prompts.csv"}}], "cannot be read from here"),
        ("run", ["study.yaml"], "an experiment is a mapping"),
        ("run", [{"prompts": ["a"], "sweep": {"rope_kernel": ["mine.cl"]}}], "a kernel is code"),
        ("status", [10**6], "there is no experiment"),
        ("results", [1, "two"], "offset must be a whole number"),
        ("export", [[]], "at least one experiment"),
    ],
)
def test_bad_input_names_its_cause(call, name, arguments, cause):
    with pytest.raises(AppError, match=cause):
        call(name, *arguments)


def test_the_handlers_of_the_page_are_private(own, call):
    assert list(own.http.get("/gradio_api/info").json()["named_endpoints"]) == [
        "/run", "/status", "/results", "/export"
    ]  # fmt: skip
    handlers = own.http.get("/config").json()["dependencies"]
    assert sum(each["backend_fn"] for each in handlers) == 4
    name = next(each["api_name"] for each in handlers if each["api_visibility"] == "private")
    with pytest.raises(ValueError, match="Cannot find a function"):
        call(name)
    # Gradio itself would answer these.
    for route in ("call", "call/v2", "run", "api"):
        assert own.http.post(f"/gradio_api/{route}/{name}", json={"data": []}).status_code == 404
    assert own.http.post("/gradio_api/call/status", json={"data": [1, False]}).status_code == 200
