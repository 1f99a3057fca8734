import functools
import gc
import os
import shutil

import pytest
from hypothesis import settings

from experiments.engine.settings import DEFAULT_MODEL, ModelSettings
from tests.tiny_model import write_tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Each loads a real model, or starts a worker, a server, a browser or an OpenCL compiler.
SLOW_FIXTURES = {"model_file", "host", "_host", "_own", "restricted", "shared", "chromium", "opencl"}
# Nearly all of their tests start processes.
SLOW_PACKAGES = {"cli", "faults"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A package stays in one process, so that its servers and workers start once.

    The page tests are half the work. They are shared out by file, and go first so that none is left to last.
    """
    items.sort(key=lambda item: item.path.parent.name != "ui")
    for item in items:
        package = item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(item.path.stem if package == "ui" else package))
        if package in SLOW_PACKAGES or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # All that has been imported stays, so searching it for garbage is lost time.
    gc.freeze()


def missing(reason):
    """A user's machine may lack a browser or an OpenCL device. CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    monkeypatch.setenv("WORKBENCH_HOME", str(folder))
    return folder


@pytest.fixture(scope="session", autouse=True)
def _own_machine_lock(tmp_path_factory):
    """Tests time nothing, so they need not queue behind a study that the user is running."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_MACHINE_LOCK", str(tmp_path_factory.mktemp("lock") / "machine.lock"))
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("models") / "tiny.gguf")


@pytest.fixture(scope="session")
def model_file():
    """A real model as a GGUF file, converted once into the user's cache."""
    from experiments.engine.files.resolve import resolve_model

    @functools.cache
    def resolve(name=DEFAULT_MODEL, quant="q8_0"):
        return resolve_model(ModelSettings(model=name, quant=quant), lambda *_: None).path

    return resolve


@pytest.fixture(scope="session")
def opencl():
    from experiments.rope.devices import INSTALL_HINT, usable_devices

    return usable_devices() or missing(f"no usable OpenCL device: {INSTALL_HINT}")


@pytest.fixture(scope="session")
def chromium():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    browser = next(found, None) or missing("Chromium is not on PATH")
    # The same engine without the windows, which take a third of a page test's time.
    return shutil.which("chromium-headless-shell") or browser
