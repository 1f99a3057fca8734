"""llama.cpp's own server, for `bench share` to race when `llama-server` is on the path."""

import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from experiments.errors import TrialError

PROGRAM = "llama-server"
SLOTS = 8
_START_S = 120
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def server(path: str, threads: int) -> Iterator[Callable[[Sequence[dict[str, Any]]], float]]:
    """Gives a function that keeps every slot busy with these requests, and returns the seconds for all."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = {"model": path, "threads": threads, "parallel": SLOTS, "ctx-size": 1024 * SLOTS, "port": port}
    # Its cache of old prompts would answer a later round from an earlier one.
    flags |= {"host": "127.0.0.1", "cache-ram": 0}
    command = [PROGRAM, *(part for name, value in flags.items() for part in (f"--{name}", str(value)))]

    def ask(route: str, body: dict[str, Any] | None = None) -> Any:
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/{route}", data, {"Content-Type": "application/json"}
        )
        with _opener.open(request) as answer:
            return json.load(answer)

    def seconds(requests: Sequence[dict[str, Any]]) -> float:
        for slot in range(SLOTS):
            ask("completion", {"prompt": [0], "n_predict": 1, "id_slot": slot})
        started = time.perf_counter()
        with ThreadPoolExecutor(SLOTS) as clients:
            answers = list(clients.map(lambda body: ask("completion", body), requests))
        if [each["tokens_predicted"] for each in answers] != [each["n_predict"] for each in requests]:
            raise TrialError(f"{PROGRAM} did not generate the tokens that it was asked for")
        return time.perf_counter() - started

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + _START_S
            while not _answers(ask):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise TrialError(f"{PROGRAM} did not start: run `{' '.join(command)}` to see why")
                time.sleep(0.2)
            yield seconds
        finally:
            process.kill()


def _answers(ask: Callable[[str], Any]) -> bool:
    with suppress(OSError):
        return bool(ask("health"))
    return False
