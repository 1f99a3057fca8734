"""Call a function in a fresh process.

An OpenCL runtime reads its configuration once, installs signal handlers and may crash, so a process that
outlives the work never loads one.
"""

import pickle
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from experiments.children import Child, private_streams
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
    with closing(Child(__name__, environment or {})) as child:
        child.send((function, arguments, progress is not None))
        for kind, value in iter(child.receive, None):
            if kind == "result":
                return value
            if kind == "error":
                raise value
            assert progress
            progress(*value)
        raise TrialError(f"a child process {child.cause_of_death()}")


def _serve() -> None:
    requests, channel = private_streams()

    def send(kind: str, value: Any) -> None:
        channel.write(pickle.dumps((kind, value)))
        channel.flush()

    function, arguments, reports = pickle.load(requests)
    relay = [lambda *message: send("progress", message)] if reports else []
    try:
        send("result", pkgutil.resolve_name(function)(*arguments, *relay))
    except EXPECTED as error:
        send("error", error)


if __name__ == "__main__":
    _serve()
