"""The door to Dask: which workers there are, and calls to one of them that notice when it is lost."""

import logging
import queue
import uuid
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

from experiments.errors import InputError, TrialError, one_line

CONNECT_TIMEOUT_S = 10
ROLL_CALL_S = 1.0


class Reply(NamedTuple):
    worker: str
    value: Any = None
    error: BaseException | None = None
    lost: bool = False

    def result(self) -> Any:
        if self.error is not None:
            raise InputError(f"worker {self.worker}: {one_line(self.error)}")
        return self.value


class Link:
    """Each worker has at most one call at a time. Dask is not left to move it: the caller decides."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                "a cluster needs Dask: pip install '.[cluster]' in the project's folder"
            ) from None
        # Dask logs a traceback for each thing that is reported here in one line.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self.address = address
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {address}: {one_line(error)}") from None
        self._calls: dict[str, Any] = {}
        self._done: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._workers: list[str] = []
        self._asked_at = -ROLL_CALL_S

    def workers(self) -> list[str]:
        if monotonic() - self._asked_at >= ROLL_CALL_S:
            try:
                if self._client.status != "running":
                    raise OSError("the connection closed")
                self._workers = sorted(self._client.nthreads())
            except OSError as error:
                raise TrialError(
                    f"lost the Dask scheduler at {self.address} ({one_line(error)}); resume goes on"
                ) from None
            self._asked_at = monotonic()
        return self._workers

    def start(self, worker: str, function: Callable[..., Any], *arguments: Any) -> None:
        # Wrapped, or Dask would search every list and dataclass in the arguments for its own tasks.
        call = _Call(function, arguments)
        key = f"workbench-{uuid.uuid4().hex}"
        future = self._calls[worker] = self._client.submit(call, key=key, workers=[worker], pure=False)
        future.add_done_callback(lambda done: self._done.put((worker, done)))

    def reply(self, timeout_s: float) -> Reply | None:
        from distributed import KilledWorker

        for worker in self._calls.keys() - set(self.workers()):
            self._calls.pop(worker).cancel()
            return Reply(worker, lost=True)
        try:
            worker, future = self._done.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if worker not in self._calls or self._calls[worker] is not future:
            return None
        try:
            reply = Reply(worker, future.result(timeout=ROLL_CALL_S * 5))
        except TimeoutError:
            # The worker died with its result, or the result is large. The roll call tells which.
            self._done.put((worker, future))
            return None
        except Exception as error:
            reply = Reply(worker, error=error, lost=future.cancelled() or isinstance(error, KilledWorker))
        del self._calls[worker]
        return reply

    def everywhere(self, function: Callable[..., Any], *arguments: Any, workers: list[str]) -> dict[str, Any]:
        """A quick call, outside the workers' task threads. A worker's error is returned as its value."""
        return self._client.run(function, *arguments, workers=workers, on_error="return")

    def tell_all(self, function: Callable[..., Any], *arguments: Any) -> None:
        """As far as that is possible: the scheduler may be what is gone."""
        with suppress(OSError, RuntimeError):
            if self._client.status == "running":
                self._client.run(function, *arguments, on_error="ignore")

    def close(self) -> None:
        self._client.close()


class _Call:
    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self) -> Any:
        return self._function(*self._arguments)
