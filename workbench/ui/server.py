"""Serving the page."""

from contextlib import closing

from experiments.running import store
from experiments.running.server_queue import Queue
from workbench.api import open_executor
from workbench.ui import page


def serve(port: int | None = None, scheduler: str | None = None) -> None:
    store.database()
    with closing(Queue(open_executor(scheduler))) as queue:
        page.build(queue).launch(server_name="127.0.0.1", server_port=port, **page.appearance())
