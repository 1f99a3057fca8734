"""Two users behind nginx, set up as docs/server.md says, with HTTPS and sessions of a few seconds."""

import os
import re
import shutil
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import pytest
from gradio_client import Client

from experiments.history import store
from tests.conftest import missing
from tests.server import Server, free_port
from tests.serving.waiting import ENDLESS, until

pytestmark = pytest.mark.slow

PASSWORD = "a long password"
SESSION_S = 4
BROWSER = {"Accept": "text/html,*/*"}
_FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@pytest.fixture(scope="module")
def lab(_offline, tmp_path_factory, tiny_model):
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or missing("nginx is not installed")
    top, port = tmp_path_factory.mktemp("lab"), free_port()
    (top / "logins").write_text(f"first:{PASSWORD}\nsecond:{PASSWORD}\n")
    (top / "logins").chmod(0o600)
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run(f"{certify} {files}".split(), cwd=top, check=True, capture_output=True)
    options = ["--login-file", top / "logins", "--models", Path(tiny_model).parent]
    with Server(top / "home", *options, "--session-hours", str(SESSION_S / 3600)) as server:
        manual = (Path(__file__).parents[2] / "docs" / "server.md").read_text(encoding="utf-8")
        site = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
        site = site.replace("443", f"127.0.0.1:{port}").replace("http://127.0.0.1:7860", server.url)
        folders = " ".join(f"{name}_temp_path {name};" for name in _FOLDERS)
        (top / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; events {} "
            f"http {{ access_log off; {folders} {site} }}"
        )
        with subprocess.Popen([nginx, "-p", top, "-c", top / "nginx.conf", "-e", "stderr"]) as proxy:
            try:
                until(lambda: (top / "pid").exists() or proxy.poll() is not None)
                trust = ssl.create_default_context(cafile=top / "certificate.pem")
                yield SimpleNamespace(url=f"https://127.0.0.1:{port}", trust=trust, home=server.home)
            finally:
                proxy.kill()


@pytest.fixture
def client_of(lab, monkeypatch):
    monkeypatch.setenv("WORKBENCH_HOME", str(lab.home))
    return lambda name: openai.OpenAI(
        base_url=f"{lab.url}/v1",
        api_key=f"{name}:{PASSWORD}",
        http_client=openai.DefaultHttpxClient(verify=lab.trust),
    )


def test_a_session_expires_says_so_and_leads_back(lab):
    with httpx.Client(base_url=lab.url, verify=lab.trust, headers=BROWSER, follow_redirects=True) as browser:
        for address in ("/login", "/login/", "/gradio_api/file=/a/b.csv"):
            form = browser.get(address)
            assert (form.url.path, "<form" in form.text, "has ended" in form.text) == ("/", True, False)
        login = {"username": "first", "password": PASSWORD, "query": "tab=history"}
        page = browser.post("/login", data=login, headers={"Origin": lab.url})
        logged_in_at = time.monotonic()
        assert (page.status_code, page.url) == (200, f"{lab.url}/?tab=history")
        assert "Secure" in page.history[0].headers["set-cookie"]
        assert "http://127.0.0.1" not in page.text

        time.sleep(SESSION_S - (time.monotonic() - logged_in_at))
        refused = browser.post("/gradio_api/component_server", headers={"Accept": "*/*"})
        assert (refused.status_code, refused.json()["error"]["code"]) == (401, "session_ended")
        form = browser.get("/login?tab=history").text
        assert "Your session has ended." in form and 'value="tab=history"' in form
        assert browser.post("/login", data=login).status_code == 200
        assert "You have logged out." in browser.get("/logout").text


def test_a_stream_passes_while_its_job_runs_and_leaving_cancels_it(client_of, tiny_model):
    request = {
        "model": str(tiny_model),
        "messages": [{"role": "user", "content": "Hi"}],
        "extra_body": ENDLESS,
    }
    with client_of("second") as client, client.chat.completions.create(stream=True, **request) as stream:
        chunks = [next(stream) for _ in range(3)]
        assert all(chunk.choices[0].delta.content for chunk in chunks[1:])
        record = store.find(store.database(), chunks[0].experiment)
        assert (record.status, record.user) == ("running", "second")
    until(lambda: store.find(store.database(), record.id).status == "cancelled")


def test_eight_clients_beside_a_study_lose_nothing(lab, client_of, tiny_model):
    base = {"model": str(tiny_model), "threads": 1}
    names = ["first", "second"] * 4

    def call(seed):
        with client_of(names[seed]) as client:
            return client.completions.create(prompt="Hi", seed=seed, model="", extra_body=base)

    alone = [call(seed).choices[0].text for seed in range(8)]
    options = {"auth": ("first", PASSWORD), "ssl_verify": lab.trust, "analytics_enabled": False}
    with closing(Client(lab.url, headers={"Authorization": f"Bearer first:{PASSWORD}"}, **options)) as client:
        number = client.predict({"prompts": ["a"], "repeats": 2000, "base": base}, api_name="/run")[
            "experiment"
        ]
    db = store.database()
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(call, range(8)))
    study = store.find(db, number)
    store.cancel(db, number)
    assert (study.status, study.user, study.failed) == ("running", "first", 0)
    assert [answer.choices[0].text for answer in answers] == alone and len(set(alone)) == 8
    assert [store.find(db, answer.experiment).user for answer in answers] == names
