"""A child's end of the pipes, and what it may send."""

import os
import pickle
import queue
import threading
import traceback
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any, NamedTuple

import psutil

from experiments.errors import EXPECTED, Cancelled, InputError, TrialError, one_line

BEAT_S = 0.5
PROGRESS_EVERY_S = 0.2
GO_ON, CANCEL = "go on", "cancel"


class Progress(NamedTuple):
    """Also the sign of life: one without a message says only that the child is not hung."""

    message: str = ""
    fraction: float | None = None


class PartialText(NamedTuple):
    """The text so far. The child waits, off the clock, until it is told to go on."""

    text: str


class Answer(NamedTuple):
    value: Any = None
    error: Exception | None = None


class Channel:
    def __init__(self) -> None:
        # Out of reach of a plug-in or driver that reads or prints.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._sending = threading.Lock()
        self._cancelled = False
        self._last_sent = monotonic()
        self._stage = ""
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            while True:
                message = pickle.load(self._input)
                if message == CANCEL:
                    self._cancelled = True
                    continue
                if message != GO_ON:
                    self._cancelled = False
                self._inbox.put(message)
        finally:
            # The owner has gone, perhaps killed. Exit now, whatever the main thread is in the middle of.
            os._exit(0)

    def serve(self, handle: Callable[[Any], Any]) -> None:
        """Answer requests until the owner goes."""
        while True:
            request = self._inbox.get()
            try:
                answer = Answer(handle(request))
            except Cancelled:
                answer = Answer(error=Cancelled())
            except InputError as error:
                answer = Answer(error=InputError(str(error)))
            except Exception as error:
                if not isinstance(error, EXPECTED):
                    traceback.print_exc()
                answer = Answer(error=TrialError(one_line(error)))
            self.send(answer)

    def send(self, message: object) -> None:
        with self._sending:
            self._output.write(pickle.dumps(message))
            self._output.flush()
            self._last_sent = monotonic()

    def progress(self, message: str, fraction: float | None = None) -> None:
        """A download or conversion reports for every chunk or tensor, which is more than anyone can draw."""
        if (
            message != self._stage
            or fraction in (None, 1)
            or monotonic() - self._last_sent > PROGRESS_EVERY_S
        ):
            self._stage = message
            self.send(Progress(message, fraction))

    def beat(self) -> None:
        """Show a sign of life now and then, and raise Cancelled if that has been asked."""
        if self._cancelled:
            raise Cancelled
        if monotonic() - self._last_sent > BEAT_S:
            # Ctrl-Z reaches only the owner, and other jobs then have the machine.
            while psutil.Process(os.getppid()).status() == psutil.STATUS_STOPPED:
                sleep(BEAT_S / 5)
            self.send(Progress())

    def show(self, text: str) -> None:
        self.send(PartialText(text))
        self._inbox.get()
