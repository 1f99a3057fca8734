"""It ends the server that other tests share. Its name sorts last, which saves starting that again."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import psutil
import pytest

from experiments.history import store
from storage import experiments
from tests.serving.waiting import ENDLESS, newest_once


def test_stopping_interrupts_jobs_tells_clients_and_leaves_nothing(own, client, tiny_model):
    with socket.create_connection(("127.0.0.1", own.port)) as page, ThreadPoolExecutor(1) as pool:
        page.sendall(b"GET /gradio_api/heartbeat/a HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"200" in page.recv(20)
        request = {"model": str(tiny_model), "prompt": "a", "extra_body": ENDLESS}
        running = client.completions.create(stream=True, **request)
        waiting = pool.submit(client.completions.create, **request)
        newest_once("queued")
        process = psutil.Process(own.process.pid)
        workers = process.children(recursive=True)
        assert workers
        assert {tuple(each.laddr) for each in process.net_connections()} == {("127.0.0.1", own.port)}

        db = store.database()
        assert own.stop(signal.SIGTERM) == 130
        assert [record.status for record in experiments.search(db, limit=2)] == ["interrupted"] * 2
        assert not any(worker.is_running() for worker in workers)
        assert waiting.exception().status_code == 503
        with pytest.raises(openai.APIError, match="was closed or crashed"):
            list(running)
    assert list((own.home.parent / "temporary").iterdir()) == []
    assert own.log.read_text() == f"Decoding Workbench is at {own.url} (Ctrl-C stops it)\n"
