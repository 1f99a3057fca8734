"""Without a login, the server admits the user who started it, and root."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import anyio
import pytest

from workbench.server.access import gate, peers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's table of connections")


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def make(listen_on, connect_to):
            family = socket.AF_INET6 if ":" in listen_on else socket.AF_INET
            try:
                listener = stack.enter_context(socket.create_server((listen_on, 0), family=family))
                client = stack.enter_context(
                    socket.create_connection((connect_to, listener.getsockname()[1]))
                )
            except OSError:
                pytest.skip("this machine has no IPv6")
            accepted = stack.enter_context(listener.accept()[0])
            return client, (accepted.getpeername()[:2], accepted.getsockname()[:2])

        yield make


@pytest.mark.parametrize("hosts", [("127.0.0.1",) * 2, ("::1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1")])
def test_an_own_connection_is_known_and_a_closed_one_is_not_taken_for_roots(connect, hosts):
    client, ends = connect(*hosts)
    client.shutdown(socket.SHUT_WR)
    assert peers.is_own_or_root(*ends)
    client.close()
    assert not peers.is_own_or_root(*ends)


def test_the_way_of_other_systems_finds_an_own_connection(connect):
    client, ends = connect("127.0.0.1", "127.0.0.1")
    assert peers.is_in_an_own_process(*ends)
    client.close()
    assert not peers.is_in_an_own_process(*ends)


AS_ANOTHER_USER = """
import http.client, os, sys, encodings.idna
os.setuid(60_002)
for path in ("/", "/config", "/v1/models", "/gradio_api/info"):
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", path)
    answer = connection.getresponse()
    print(answer.status, b"only the user who started it" in answer.read())
"""


def test_another_user_is_refused_everywhere_and_a_header_changes_nobodys_address(own):
    assert own.http.get("/v1/models", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 200
    if os.getuid() != 0:
        pytest.skip("only root can become another user")
    printed = subprocess.check_output([sys.executable, "-c", AS_ANOTHER_USER, str(own.port)], text=True)
    assert printed.splitlines() == ["403 True"] * 4


def test_a_connection_is_checked_once_and_a_later_one_from_the_same_port_again(monkeypatch):
    verdicts, served, statuses = iter([True, False]), [], []
    monkeypatch.setattr(gate, "is_own_or_root", lambda *_: next(verdicts))

    async def app(scope, receive, send):
        served.append(scope["client"])

    async def send(message):
        statuses.append(message.get("status"))

    guarded = gate.Gate(app, owner_only=True)
    request = {"type": "http", "method": "GET", "path": "/", "headers": [(b"host", b"localhost")]}
    first, later = (("127.0.0.1", port) for port in (40_000, 40_000))
    for client in (first, first, later):
        anyio.run(guarded, request | {"client": client, "server": ("127.0.0.1", 7860)}, None, send)
    assert served == [first, first] and statuses[0] == 403
