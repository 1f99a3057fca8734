"""Call a function in a fresh process.

An OpenCL runtime reads its configuration once, installs signal handlers and may crash, so a process that
outlives the work never loads one.
"""

import math
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from experiments.children.channel import Channel
from experiments.children.control import Control, Listener
from experiments.children.process import Child


class _Relay(Listener):
    def __init__(self, tell: Callable[..., None] | None) -> None:
        self._tell = tell

    def progress(self, message: str, fraction: float | None = None) -> None:
        if self._tell:
            self._tell(message, *([] if fraction is None else [fraction]))


def call_in_child(
    function: str,
    *arguments: Any,
    environment: Mapping[str, str] | None = None,
    progress: Callable[..., None] | None = None,
    cancelled: Callable[[], bool] = lambda: False,
) -> Any:
    """Return the result of `function`, which is named as `module:name` so that only the child imports it.

    With `progress`, the function gets a relay to it as a last argument.
    """
    with closing(Child(__name__, "a child process", environment or {})) as child:
        return child.ask(
            (function, arguments, progress is not None), Control(_Relay(progress), cancelled, math.inf)
        )


if __name__ == "__main__":
    channel = Channel()
    channel.serve(lambda call: pkgutil.resolve_name(call[0])(*call[1], *[channel.progress] * call[2]))
