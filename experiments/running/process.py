"""A worker process, as its owner sees it."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from experiments.decoding.records import Cancelled
from experiments.errors import TrialError
from experiments.running import messages
from experiments.running.listener import Control

POLL_S = 0.25
CANCEL_GRACE_S = 0.75
START_UP_S = 60
"""The least that a new worker is given to load its libraries, whatever the stall timeout."""


class WorkerProcess:
    """It exits when its pipe closes, so it cannot outlive an owner that is killed."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = dict(environment)
        # NumPy's BLAS threads would sit beside ggml's, and nothing here needs them.
        variables = os.environ | self.environment | {"OPENBLAS_NUM_THREADS": "1"}
        root = str(Path(__file__).parents[2])
        if root != sysconfig.get_path("purelib"):
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "experiments.running.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=variables,
            # Ctrl-C is for the owner, which stores what it has and then ends the worker.
            start_new_session=True,
        )
        self.pid = self._process.pid
        self._started = False
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._events.put(pickle.load(self._process.stdout))
        self._events.put(None)

    def _send(self, message: object) -> None:
        assert self._process.stdin is not None
        # If the worker is dead, its closed output says so, along with the cause.
        with suppress(OSError, ValueError):
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def ask(self, request: object, control: Control, show: Callable[[str], None] | None = None) -> Any:
        """The answer to one request. Raises the worker's error, TrialError if it dies, or Cancelled."""
        try:
            self._send(request)
            answer = self._wait(control, show)
        except BaseException:
            # It is somewhere in the middle of the request, and its next message would answer the wrong one.
            self.close()
            raise
        if answer.error is not None:
            raise answer.error
        return answer.value

    def _wait(self, control: Control, show: Callable[[str], None] | None) -> messages.Answer:
        heard = monotonic()
        give_up = None
        while True:
            with suppress(queue.Empty):
                match self._events.get(timeout=POLL_S):
                    case None:
                        raise TrialError(self._cause_of_death())
                    case messages.Answer() as answer:
                        return answer
                    case messages.Shown(text):
                        if show:
                            show(text)
                        self._send(messages.GO_ON)
                    case messages.Progress(message, fraction) if message:
                        control.listener.progress(message, fraction)
                heard, self._started = monotonic(), True
            if give_up is None and control.cancelled():
                self._send(messages.CANCEL)
                give_up = monotonic() + CANCEL_GRACE_S
            if give_up is not None and monotonic() > give_up:
                raise Cancelled
            if monotonic() - heard > max(control.stall_timeout_s, 0 if self._started else START_UP_S):
                raise TrialError(
                    f"the worker hung: no progress for {control.stall_timeout_s:g} s (stall_timeout_s)"
                )

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        how = f"exited with status {status}"
        if status < 0:
            name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
            if name == "SIGKILL":
                return "the worker was killed (SIGKILL), by someone or for lack of memory"
            how = f"crashed ({name})"
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 16_000))
        lines = [
            line.strip() for line in self._log.read().decode(errors="replace").splitlines() if line.strip()
        ]
        # ggml prints a backtrace after the line that matters.
        telling = [
            line for line in lines if "GGML_ASSERT" in line or "what():" in line or "fatal error" in line
        ]
        return ": ".join([f"the worker {how}", *(line[:300] for line in (telling or lines)[-1:])])

    def close(self) -> None:
        """It holds nothing that needs saving, so it is simply killed."""
        self._process.kill()
        self._process.wait()
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        self._log.close()
