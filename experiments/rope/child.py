"""Call a function in a fresh process.

An OpenCL runtime reads its configuration once, installs signal handlers and may crash, so a process that
outlives the work never loads one.
"""

import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from experiments.errors import EXPECTED, TrialError


def call_in_child(
    function: str,
    *arguments: Any,
    environment: Mapping[str, str] | None = None,
    progress: Callable[..., None] | None = None,
) -> Any:
    """Return the result of `function`, which is named as `module:name` so that only the child imports it.

    With `progress`, the function gets a relay to it as a last argument.
    """
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env={**os.environ, **(environment or {})},
        ) as child,
    ):
        assert child.stdin and child.stdout
        try:
            with child.stdin:
                pickle.dump((function, arguments, progress is not None), child.stdin)
            while True:
                kind, value = pickle.load(child.stdout)
                if kind == "result":
                    return value
                if kind == "error":
                    raise value
                assert progress
                progress(*value)
        except (EOFError, pickle.UnpicklingError):
            status = child.wait()
            ending = (
                f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
            )
            log.seek(0)
            last_words = log.read().decode(errors="replace").strip().splitlines()[-1:]
            raise TrialError(": ".join([f"the RoPE process {ending}", *last_words])) from None
        finally:
            child.kill()


def _serve() -> None:
    # Drivers and kernels print to standard output, which must carry only our messages.
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(kind: str, value: Any) -> None:
        pickle.dump((kind, value), channel)
        channel.flush()

    function, arguments, reports = pickle.load(sys.stdin.buffer)
    relay = [lambda *message: send("progress", message)] if reports else []
    try:
        send("result", pkgutil.resolve_name(function)(*arguments, *relay))
    except EXPECTED as error:
        send("error", error)


if __name__ == "__main__":
    _serve()
