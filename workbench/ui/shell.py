"""What every action is given, and the way from one tab to another."""

from urllib.parse import urlencode

from experiments.jobs.queue import Queue

TABS = {
    "playground": "Playground",
    "experiment": "Experiment",
    "history": "History",
    "compare": "Compare",
    "rate": "Rate",
    "inspect": "Inspector",
    "lab": "Lab",
    "machine": "Machine",
}


class Shell:
    def __init__(self, queue: Queue) -> None:
        self.queue, self.db = queue, queue.db


def link(tab: str, **params: object) -> str:
    """An address that opens a tab with these fields. The page follows it without reloading."""
    return "?" + urlencode({"tab": tab, **params})
