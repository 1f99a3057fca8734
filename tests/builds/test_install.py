"""The choice between a prebuilt wheel and a compile, against an index on loopback."""

import hashlib
import socket
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata
from pathlib import Path

import pytest

from tools import install_llama
from tools.install_llama import PACKAGE, X86_FLAGS, main, pinned_version

SOURCE = f"{PACKAGE}=={pinned_version()}"


@pytest.fixture
def installs(tmp_path, monkeypatch):
    """What pip was asked to install, on a machine that has nothing yet and whose CPU fits."""
    calls = []

    def pip_install(arguments, variables=None):
        calls.append((Path(arguments[0]).name, *arguments[1:], *(variables or {}).values()))
        return True

    monkeypatch.setattr(install_llama, "pip_install", pip_install)
    monkeypatch.setattr(install_llama, "installed", lambda _: str(len(calls)) if calls else None)
    monkeypatch.setattr(install_llama, "ANSWER_S", 60)
    monkeypatch.setattr(install_llama, "RECEIPT", tmp_path / "receipt")
    monkeypatch.setattr(install_llama, "CPU_INFO", tmp_path / "cpuinfo")
    install_llama.CPU_INFO.write_text(f"flags : {' '.join(X86_FLAGS)}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    return calls


@pytest.fixture
def serve(tmp_path):
    """Packs the installed package as a wheel again, and returns the address of an index that lists it."""
    folder = tmp_path / "index" / PACKAGE
    folder.mkdir(parents=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def publish(tag="any", libraries=True, sha256=None, damage=None):
        wheel = folder / f"llama_cpp_python-{pinned_version()}-py3-none-{tag}.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            for file in metadata.files(PACKAGE):
                if file.parts[0].startswith("llama_cpp") and file.suffix != ".pyc":
                    sound = libraries or "lib" not in file.parts
                    archive.writestr(str(file), file.read_binary() if sound else b"for another system")
        if damage:
            wheel.write_bytes(damage(wheel.read_bytes()))
        sha256 = sha256 or hashlib.sha256(wheel.read_bytes()).hexdigest()
        (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{wheel.name}#sha256={sha256}">wheel</a>')
        return f"http://127.0.0.1:{server.server_port}"

    yield publish
    server.shutdown()
    server.server_close()


def assert_compiled(installs, capsys, reason):
    assert installs == [(SOURCE, "-DLLAVA_BUILD=OFF")]
    assert reason in capsys.readouterr().out


@pytest.mark.slow
def test_a_wheel_that_loads_is_installed_once(installs, serve):
    variables = {"WHEEL_INDEX": serve()}
    main(variables)
    main(variables)
    assert installs == [(f"llama_cpp_python-{pinned_version()}-py3-none-any.whl",)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({}, "does not load here (RuntimeError: Failed to load shared library"),
        ({"tag": "linux_vax"}, "has no wheel of"),
        ({"sha256": "0" * 64}, "DO NOT MATCH THE HASHES"),
        ({"damage": lambda data: data.replace(b"another system", b"another sYstem")}, "is corrupt"),
        ({"damage": lambda data: data[: len(data) // 2]}, "its download failed"),
    ],
)
def test_a_wheel_that_does_not_serve_gives_way_to_a_compile(installs, serve, capsys, fault, reason):
    main({"WHEEL_INDEX": serve(libraries=False, **fault)})
    assert_compiled(installs, capsys, reason)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("listens", "reason"), [(False, "Connection refused"), (True, "did not answer in 1 s")]
)
def test_an_index_that_is_down_or_silent(installs, capsys, monkeypatch, listens, reason):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
            monkeypatch.setattr(install_llama, "ANSWER_S", 1)
        main({"WHEEL_INDEX": f"http://127.0.0.1:{port.getsockname()[1]}"})
    assert_compiled(installs, capsys, reason)


def test_a_wheel_that_pip_refuses_gives_way_to_a_compile(installs, capsys, monkeypatch):
    install = install_llama.pip_install
    monkeypatch.setattr(install_llama, "download", lambda *_: Path("bad.whl"))
    monkeypatch.setattr(install_llama, "check_loads", lambda *_: None)
    monkeypatch.setattr(install_llama, "pip_install", lambda *given: given[0] == [SOURCE] and install(*given))
    main({})
    assert_compiled(installs, capsys, "pip could not install bad.whl")


def test_an_old_cpu_asks_no_index(installs, capsys, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.delattr(install_llama, "download")
    install_llama.CPU_INFO.write_text("flags : sse4_2 avx f16c fma4")
    main({})
    assert_compiled(installs, capsys, "this CPU lacks avx2, bmi2, fma.")


def test_an_empty_index_is_not_asked(installs, capsys):
    main({"WHEEL_INDEX": ""})
    assert_compiled(installs, capsys, "WHEEL_INDEX is empty")


def test_a_build_that_is_asked_for_is_compiled_once_and_then_kept(installs, monkeypatch):
    monkeypatch.delattr(install_llama, "install_wheel")
    installs.append("a wheel")
    native, cuda = {"BUILD": "native"}, {"CMAKE_ARGS": "-DGGML_CUDA=on"}
    for variables in ({}, native, native, cuda, {}, cuda):
        main(variables)
    afresh = SOURCE, "--no-cache-dir", "--no-binary", PACKAGE
    assert installs[1:] == [(*afresh, "-DLLAVA_BUILD=OFF"), (*afresh, "-DLLAVA_BUILD=OFF -DGGML_CUDA=on")]
    installs.append("a wheel, by hand")
    main(cuda)
    assert installs[-1] == installs[2]


def test_an_unknown_build_is_refused(installs):
    with pytest.raises(SystemExit, match="BUILD is native or empty, got 'cuda'"):
        main({"BUILD": "cuda"})
