"""Refusing to start."""

import signal
import socket

import pytest

from experiments.errors import InputError
from workbench.cli import main
from workbench.server.access import accounts, address


@pytest.fixture
def refused(capsys, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.delenv(accounts.VARIABLE, raising=False)

    def start(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["ui", *map(str, arguments)])
        (line,) = capsys.readouterr().err.splitlines()
        assert ended.value.code == 2
        return line

    return start


@pytest.fixture
def no_socket(monkeypatch):
    monkeypatch.setattr(address, "listen", lambda *_: pytest.fail("it went on to listen"))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "lab.invalid", "localhost.invalid"])
def test_beyond_loopback_it_needs_a_login(refused, no_socket, host):
    assert "needs a login" in refused("--host", host)


def test_other_refusals_take_one_line(refused, no_socket, tmp_path):
    assert "is not a folder" in refused("--models", tmp_path / "absent")
    assert "absent" in refused("--login-file", tmp_path / "absent")


def test_a_damaged_database_is_named(refused, no_socket, home):
    home.mkdir()
    (home / "workbench.db").write_text("no database " * 1000)
    assert "workbench.db" in refused()


def test_a_busy_port_is_refused_if_named_and_else_passed_over(refused, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in refused("--port", port)
        monkeypatch.setattr(address, "DEFAULT_PORTS", [port, 0])
        with address.listen("127.0.0.1", None) as listener:
            assert listener.getsockname()[1] != port


def test_logins_come_from_a_private_file_and_the_environment(tmp_path, monkeypatch):
    file = tmp_path / "logins"
    file.write_text("# Staff\nfirst:pass:word 1\n\nsecond:password 2\n")
    file.chmod(0o604)
    with pytest.raises(InputError, match="chmod 600"):
        accounts.read_logins(file)
    file.chmod(0o600)
    monkeypatch.setenv(accounts.VARIABLE, "third:password 3")
    assert accounts.read_logins(file) == ["third:password 3", "first:pass:word 1", "second:password 2"]
    assert accounts.read_logins(None) == []
    for login, cause in [
        ("", "name:password"),
        ("hunter2hunter2", "name:password"),
        ("a:hunter2", "at least 8"),
    ]:
        monkeypatch.setenv(accounts.VARIABLE, login)
        with pytest.raises(InputError, match=cause) as refusal:
            accounts.read_logins(None)
        assert "hunter2" not in str(refusal.value)
