"""A child process as its owner sees it: starting it, asking it, and saying why it ended."""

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

from experiments.children.channel import CANCEL, GO_ON, Answer, PartialText, Progress
from experiments.children.control import Control
from experiments.errors import Cancelled, TrialError

POLL_S = 0.25
CANCEL_GRACE_S = 0.75
START_UP_S = 60
"""The least that a new child is given to load its libraries, whatever the stall timeout."""
EXIT_S = 5
"""How long a child that has closed its output is given to end."""
LOG_BYTES = 1 << 24
LOG_TAIL_BYTES = 16_000


class Hung(TrialError):
    """A child gave no sign of life in the time that it had."""


class Child:
    """Runs a module of ours. On Linux it cannot outlive this process, whatever it is stuck in."""

    def __init__(self, module: str, name: str, environment: Mapping[str, str]) -> None:
        self.environment, self._name, self._started = dict(environment), name, False
        # Or ggml attaches a debugger when it aborts, which takes seconds and buries the cause.
        variables = os.environ | {"GGML_NO_BACKTRACE": "1"} | dict(environment)
        root = str(Path(__file__).parents[2])
        if root != sysconfig.get_path("purelib"):
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [root, variables.get("PYTHONPATH")]))
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        their_end, our_end = os.pipe()
        self._lifeline = os.fdopen(our_end, "wb")
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=variables,
                pass_fds=[their_end] if sys.platform == "linux" else [],
                # Ctrl-C is for the parent, which stores what it has and then ends the child.
                start_new_session=True,
            )
            self.pid = self._process.pid
            _kill_at_end_of_file(their_end, self.pid)
        finally:
            os.close(their_end)
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="child-output", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def _send(self, message: object) -> None:
        assert self._process.stdin is not None
        # If the child is dead, its closed output says so, along with the cause.
        with suppress(OSError, ValueError):
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        try:
            with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
                while True:
                    self._events.put(pickle.load(self._process.stdout))
        finally:
            self._events.put(None)

    def ask(self, request: object, control: Control, show: Callable[[str], None] | None = None) -> Any:
        """The answer to one request. Raises the child's error, TrialError if it dies, or Cancelled."""
        try:
            if self._started:
                # So that the log stays small, and an old line is not taken for a cause of death.
                self._clear_log()
            self._send(request)
            answer = self._wait(control, show)
        except BaseException:
            # It is somewhere in the middle of the request, and its next message would answer the wrong one.
            self.close()
            raise
        if answer.error is not None:
            raise answer.error
        return answer.value

    def _wait(self, control: Control, show: Callable[[str], None] | None) -> Answer:
        # Counted in polls, so that time in which this process was suspended is not held against the child.
        silent_s = 0.0
        give_up = None
        while True:
            try:
                event = self._events.get(timeout=POLL_S)
            except queue.Empty:
                silent_s += POLL_S
                if os.fstat(self._log.fileno()).st_size > LOG_BYTES:
                    self._clear_log()
            else:
                silent_s, self._started = 0.0, True
                match event:
                    case None:
                        raise TrialError(f"{self._name} {self._cause_of_death()}")
                    case Answer():
                        return event
                    case PartialText(text):
                        if show:
                            show(text)
                        self._send(GO_ON)
                    case Progress(message, fraction) if message:
                        control.listener.progress(message, fraction)
            if give_up is None and control.cancelled():
                self._send(CANCEL)
                give_up = monotonic() + CANCEL_GRACE_S
            if give_up is not None and monotonic() > give_up:
                raise Cancelled
            if silent_s > max(control.stall_timeout_s, 0 if self._started else START_UP_S):
                raise Hung(
                    f"{self._name} hung: no progress for {control.stall_timeout_s:g} s (stall_timeout_s)"
                )

    def _clear_log(self) -> None:
        self._log.seek(0)
        self._log.truncate()

    def printed(self) -> str:
        """The end of what it has printed since the last request began."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        return self._log.read().decode(errors="replace")

    def _cause_of_death(self) -> str:
        """It completes a sentence that begins with the child's name."""
        try:
            status = self._process.wait(EXIT_S)
        except subprocess.TimeoutExpired:
            return "sent a message that cannot be read"
        how = f"ended with status {status}"
        if status < 0:
            name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
            if name == "SIGKILL":
                return "was killed (SIGKILL), by someone or for lack of memory"
            if name == "SIGBUS":
                return "crashed (SIGBUS), as happens when a model file is overwritten while it is in use"
            how = f"was stopped ({name})" if name in ("SIGTERM", "SIGHUP") else f"crashed ({name})"
        lines = list(filter(None, map(str.strip, self.printed().splitlines())))
        # Native libraries may print more after the line that matters.
        telling = [
            line for line in lines if any(s in line for s in ("GGML_ASSERT", "what():", "fatal error"))
        ]
        return ": ".join([how, *(line[:300] for line in (telling or lines)[-1:])])

    def close(self) -> None:
        """A child holds nothing that needs saving, so it is simply killed."""
        self._lifeline.close()
        self._process.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            assert stream is not None
            with suppress(OSError):
                stream.close()


def _kill_at_end_of_file(pipe: int, group: int) -> None:
    """Have the kernel kill a process group when the pipe's other end closes.

    A watching thread cannot run while native code holds the GIL, and PR_SET_PDEATHSIG fires as soon as the
    thread that started the child ends.
    """
    if sys.platform == "linux":
        import fcntl

        with suppress(ProcessLookupError):
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
