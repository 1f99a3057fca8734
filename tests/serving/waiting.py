import time

from experiments.history import store
from storage import experiments

ENDLESS = {"max_tokens": 200_000, "context": 200_000, "ignore_eos": True, "threads": 1}
"""Settings with which the tiny model runs until it is stopped."""


def until(found):
    deadline = time.monotonic() + 60
    while not (value := found()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def newest_once(status):
    def newest():
        return [record for record in experiments.search(store.database(), limit=1) if record.status == status]

    return until(newest)[0]
