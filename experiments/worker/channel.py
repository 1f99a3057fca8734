"""The worker's end of the pipes."""

import os
import pickle
import queue
import threading
from time import monotonic
from typing import Any

from experiments.children import private_streams
from experiments.decoding.records import Cancelled
from experiments.worker import messages

BEAT_S = 0.5
PROGRESS_EVERY_S = 0.2


class Channel:
    def __init__(self) -> None:
        self._input, self._output = private_streams()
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
                if message == messages.CANCEL:
                    self._cancelled = True
                    continue
                if message != messages.GO_ON:
                    self._cancelled = False
                self._inbox.put(message)
        finally:
            # The owner has gone, perhaps killed. Exit now, whatever the main thread is in the middle of.
            os._exit(0)

    def next_request(self) -> Any:
        return self._inbox.get()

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
            self.send(messages.Progress(message, fraction))

    def beat(self) -> None:
        """Show a sign of life now and then, and raise Cancelled if that has been asked."""
        if self._cancelled:
            raise Cancelled
        if monotonic() - self._last_sent > BEAT_S:
            self.send(messages.Progress())

    def show(self, text: str) -> None:
        self.send(messages.PartialText(text))
        self._inbox.get()
