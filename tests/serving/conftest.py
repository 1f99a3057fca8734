"""Two servers for all these tests, since each takes seconds to start."""

import shutil
from contextlib import closing, contextmanager

import httpx
import huggingface_hub.constants
import openai
import pytest
from gradio_client import Client

from tests.server import Server

LOGIN = "operator:a long password"

# No test may reach the hub, and gradio_client would report its use there.
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "GRADIO_ANALYTICS_ENABLED": "False"}


def pytest_itemcollected(item):
    # The client calls the whole completions API deprecated.
    item.add_marker(pytest.mark.filterwarnings("ignore:deprecated$:DeprecationWarning"))


@pytest.fixture(scope="package", autouse=True)
def _offline():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _OFFLINE.items():
            patch.setenv(name, value)
        # These two were read when the hub's client was imported.
        patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        patch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield


@contextmanager
def _serving(*arguments, **options):
    with (
        Server(*arguments, **options) as server,
        httpx.Client(base_url=server.url, timeout=60) as server.http,
    ):
        yield server


def gradio_client(server, downloads, **options):
    return closing(Client(server.url, download_files=downloads, analytics_enabled=False, **options))


@pytest.fixture(scope="package")
def _own(_offline, tmp_path_factory):
    top = tmp_path_factory.mktemp("own")
    (top / "temporary").mkdir()
    with _serving(top / "home", environment={"TMPDIR": str(top / "temporary")}) as server:
        yield server


@pytest.fixture(scope="module")
def own(_own):
    """As its owner starts it: no options."""
    if _own.process.poll() is not None:
        _own.log.unlink()
        _own.start()
    return _own


@pytest.fixture(scope="package")
def shared(_offline, tmp_path_factory, tiny_model):
    """With a login and a folder of models. Its home lies under both its working and the temporary folder."""
    top = tmp_path_factory.mktemp("shared")
    for folder in ("models", "private"):
        (top / folder / "inner").mkdir(parents=True)
        shutil.copy(tiny_model, top / folder / "tiny.gguf")
    environment = {"WORKBENCH_LOGIN": LOGIN, "WORKBENCH_HOME": "home", "TMPDIR": str(top)}
    with _serving(top / "home", "--models", "models", environment=environment, folder=top) as server:
        yield server


@pytest.fixture
def own_home(own, monkeypatch):
    """Lets a test read and fill that server's database."""
    monkeypatch.setenv("WORKBENCH_HOME", str(own.home))


@pytest.fixture
def client(own, own_home):
    with openai.OpenAI(base_url=f"{own.url}/v1", api_key="unused") as opened:
        yield opened


@pytest.fixture
def complete(client, tiny_model):
    def call(prompt="Hello", extra=None, **fields):
        fields = {"model": str(tiny_model), "max_tokens": 8} | fields
        return client.completions.create(prompt=prompt, extra_body={"threads": 1} | (extra or {}), **fields)

    return call
