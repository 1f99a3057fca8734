"""The worker's end of the pipes."""

import os
import pickle
import queue
import threading
from time import monotonic
from typing import Any

from experiments.decoding.records import Cancelled
from experiments.running import messages

BEAT_S = 0.5


class Channel:
    def __init__(self) -> None:
        # Private copies, so that a plug-in or library that prints or reads cannot corrupt a message.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._sending = threading.Lock()
        self._cancelled = False
        self._last_sent = monotonic()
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
        self.send(messages.Progress(message, fraction))

    def beat(self) -> None:
        """Show a sign of life now and then, and raise Cancelled if that has been asked."""
        if self._cancelled:
            raise Cancelled
        if monotonic() - self._last_sent > BEAT_S:
            self.send(messages.Progress())

    def show(self, text: str) -> None:
        self.send(messages.Shown(text))
        self._inbox.get()
