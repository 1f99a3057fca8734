"""A server with a login and a folder of models, and the guards that every server has."""

import asyncio
import http.client
import re

import httpx
import openai
import pytest
from gradio_client.exceptions import AppError, AuthenticationError
from starlette.responses import PlainTextResponse

from experiments import limits
from tests.serving.conftest import LOGIN, gradio_client
from workbench.server.access import login
from workbench.server.access.gate import Gate

KEY = {"Authorization": f"Bearer {LOGIN}"}
NAME, PASSWORD = LOGIN.split(":")


def upload(server, name, content, **options):
    return server.http.post("/gradio_api/upload", files={"files": (name, content)}, **options).json()[0]


def refusal(server, model, **fields):
    answer = server.http.post(
        "/v1/completions", json={"prompt": "a", "model": str(model)} | fields, headers=KEY
    )
    assert answer.status_code == 400
    return answer.json()["error"]["message"].replace(str(model), "MODEL")


def test_every_route_needs_the_login(shared):
    page = shared.http.get("/", headers=KEY).text
    asset = re.search(r"assets/[\w.-]+\.js", page)[0]
    uploaded = upload(shared, "notes.txt", b"private", headers=KEY)
    readable = ["/", "/config", "/theme.css", "/favicon.ico", f"/{asset}", "/gradio_api/info", "/v1/models"]
    for path in (*readable, f"/gradio_api/file={uploaded}"):
        assert shared.http.get(path, headers=KEY).status_code == 200
        assert shared.http.get(path, auth=(NAME, PASSWORD)).status_code == 200
        assert shared.http.get(path).status_code == 401
    for route in (
        "queue/join",
        "queue/data",
        "upload",
        "cancel",
        "component_server",
        "heartbeat/a",
        "nothing",
    ):
        for method in ("GET", "POST", "HEAD", "OPTIONS"):
            assert shared.http.request(method, f"/gradio_api/{route}").status_code == 401
    assert "gradio" not in shared.http.get("/").text


def test_a_session_starts_with_the_form_and_ends_with_logout(shared):
    with httpx.Client(base_url=shared.url) as browser:
        assert 'value="tab=history&amp;id=1"' in browser.get("/?tab=history&id=1").text
        form = {"username": NAME, "password": "wrong", "query": '"><b>'}
        wrong = browser.post("/login", data=form)
        assert (wrong.status_code, "<b>" in wrong.text, dict(browser.cookies)) == (401, False, {})
        right = browser.post("/login", data=form | {"password": PASSWORD, "query": "tab=history&id=1"})
        assert right.headers["location"] == "./?tab=history&id=1"
        assert "HttpOnly" in right.headers["set-cookie"]
        assert browser.get("/v1/models").status_code == 200
        browser.get("/logout")
        assert browser.cookies
        assert browser.get("/v1/models").status_code == 401


def test_a_browser_is_never_shown_json_at_the_login(own, shared):
    browser = {"Accept": "text/html"}
    assert own.http.get("/login", headers=browser).headers["location"] == "./"
    for headers, form in (({}, {}), ({"Origin": "null"}, {}), ({}, {"username": "a" * 9000})):
        answer = shared.http.post("/login", data=form, headers=browser | headers)
        assert answer.is_client_error and answer.headers["content-type"].startswith("text/")


def test_both_clients_log_in_and_use_the_allowed_folder(shared, tmp_path):
    model = str(shared.home.parent / "models" / "tiny.gguf")
    with openai.OpenAI(base_url=f"{shared.url}/v1", api_key=LOGIN) as client:
        assert [each.id for each in client.models.list()][1:] == [model]
        answer = client.completions.create(model=model, prompt="Hi", max_tokens=2, extra_body={"threads": 1})
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key=f"{NAME}:not the password").models.list()
    with pytest.raises(AuthenticationError), gradio_client(shared, tmp_path):
        pass
    with gradio_client(shared, tmp_path, auth=(NAME, PASSWORD)) as client:
        assert client.predict(answer.experiment, api_name="/results")[0]["text"] == answer.choices[0].text
        assert client.predict(answer.experiment, "csv", api_name="/export").endswith(".csv")
        judged = {"prompts": ["a"], "base": {"model": model}, "judge": model.replace("models", "private")}
        with pytest.raises(AppError, match="is not allowed"):
            client.predict(judged, api_name="/run")
    assert (shared.home / "workbench.db").is_file()


def test_refusals_do_not_tell_which_paths_exist(shared):
    top = shared.home.parent
    assert refusal(shared, top / "private/tiny.gguf") == refusal(shared, top / "private/absent.gguf")
    assert "is not allowed" in refusal(shared, top / "private/tiny.gguf")
    # Both are spelled as hub ids, and the first is also a folder under the server's working folder.
    assert refusal(shared, "private/inner") == refusal(shared, "private/absent")
    assert "cannot be fetched" in refusal(shared, "private/inner")


def test_no_key_reads_a_file_of_the_server(shared, tmp_path):
    private = shared.home.parent / "private"
    (private / "there.json").write_text('[{"text": "A private text"}]')

    def refusals(path):
        chain = {"file": path}
        for experiment in (
            {"prompts": {"file": path}},
            {"prompts": {"task": path}},
            {"prompts": {"task": "gsm8k", "file": path}},
            {"prompts": {"set": "answers", "shots": {"file": path, "n": 1}}},
            {"prompts": ["a"], "base": {"samplers": chain}},
            {"prompts": ["a"], "configs": {"own": {"samplers": chain}}},
            {"prompts": ["a"], "sweep": {"samplers": [chain]}},
            {"prompts": ["a"], "base": {"samplers": f"--grammar-file {path}"}},
            {"prompts": ["a"], "base": {"samplers": f"--json-schema-file {path}"}},
        ):
            with pytest.raises(AppError) as refused:
                client.predict(experiment, api_name="/run")
            yield str(refused.value)
        for samplers in (chain, f"--grammar-file {path}"):
            yield refusal(shared, "a/b", samplers=samplers)

    with gradio_client(shared, tmp_path, auth=(NAME, PASSWORD)) as client:
        there, absent = (list(refusals(str(private / f"{name}.json"))) for name in ("there", "other"))
    assert [message.replace("there.json", "other.json") for message in there] == absent
    assert not any("A private text" in message or "No such file" in message for message in there + absent)


def test_the_database_and_other_files_are_not_served(shared):
    top, uploaded = shared.home.parent, upload(shared, "a.txt", b"a", headers=KEY)
    around = uploaded.rsplit("/", 1)[0] + "/%2E%2E" * 3 + "/home/workbench.db"
    files = [top / "home/workbench.db", top / "home/absent.db", "home/workbench.db", around, shared.url]
    answers = [shared.http.get(f"/gradio_api/file={file}", headers=KEY) for file in files]
    assert {(answer.status_code, answer.text) for answer in answers} == {(403, answers[0].text)}
    for route in (f"gradio_api/proxy={shared.url}", "gradio_api/runs", "monitoring", "docs", "openapi.json"):
        assert shared.http.get(f"/{route}", headers=KEY).status_code == 404


def test_an_upload_is_no_model_even_for_the_owner(own, tiny_model):
    assert "is an upload" in refusal(own, upload(own, "tiny.gguf", tiny_model.read_bytes()))


def test_other_web_pages_are_refused(own, shared):
    def status(server=own, **headers):
        return server.http.get("/v1/models", headers=KEY | headers).status_code

    assert status(Host="localhost:1234", Origin="http://localhost:1234") == 200
    assert status(Host="[::1]:1234") == status(Origin=own.url) == 200
    assert status(Host="rebound.invalid") == status(Host="127.0.0.1.invalid") == 403
    assert status(Origin="http://page.invalid") == status(Origin="null") == status(Origin=shared.url) == 403
    assert status(**{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}) == 403
    assert status(**{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}) == 200
    assert status(shared, Host="proxy.invalid", Origin="https://proxy.invalid") == 200
    assert status(shared, Origin="http://page.invalid") == 403


@pytest.mark.parametrize(
    ("route", "limit"), [("/v1/completions", limits.INPUT_FILE), ("/gradio_api/upload", limits.BUNDLE)]
)
def test_a_body_that_states_too_large_a_size_is_not_read(own, route, limit):
    connection = http.client.HTTPConnection("127.0.0.1", own.port, timeout=30)
    connection.request("POST", route, headers={"Content-Length": str(limit.most + 1)})
    answer = connection.getresponse()
    assert (answer.status, f"{limit.most:,}" in answer.read().decode()) == (413, True)
    connection.close()


@pytest.mark.parametrize("route", ["/v1/completions", "/gradio_api/queue/join"])
def test_a_body_of_no_stated_size_is_cut_off(own, route):
    chunks = (b" " * limits.MIB for _ in range(limits.INPUT_FILE.most // limits.MIB + 1))
    assert (
        own.http.post(route, content=chunks, headers={"Content-Type": "application/json"}).status_code == 413
    )


def test_wrong_passwords_are_rationed_and_sessions_expire(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(login, "monotonic", lambda: now[0])
    app = Gate(login.Login(PlainTextResponse("in"), [LOGIN], 1), owner_only=False)

    async def scenario():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://127.0.0.1"
        ) as client:

            async def log_in(password):
                return (
                    await client.post("/login", data={"username": NAME, "password": password})
                ).status_code

            assert {await log_in("wrong") for _ in range(login.WRONG_TRIES)} == {401}
            assert await log_in(PASSWORD) == 429
            now[0] += login.WRONG_TRIES_WINDOW_S + 1
            assert await log_in(PASSWORD) == 200
            assert (await client.get("/config")).text == "in"
            now[0] += login.SESSION_S
            assert (await client.get("/config")).status_code == 401

    asyncio.run(scenario())


def test_a_methods_model_and_a_models_own_chain_are_admitted_first(shared):
    allowed, private = (shared.home.parent / folder / "tiny.gguf" for folder in ("models", "private"))
    assert "is not allowed" in refusal(
        shared, allowed, method={"type": "contrastive", "amateur": str(private)}
    )
    assert "is not allowed" in refusal(shared, private, samplers="model", temperature=0.5)
