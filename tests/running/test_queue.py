import threading
from contextlib import closing

import pytest

from experiments.children.control import Control, Listener
from experiments.execution.host import Host
from experiments.execution.scheduling.hold import machine
from experiments.history import store
from experiments.jobs.queue import Queue
from tests.processes import until

ENDLESS = {"max_tokens": 4000, "ignore_eos": True}


def status(number):
    return store.find(store.database(), number).status


def test_jobs_take_turns_stream_and_are_cancelled_one_by_one(submit):
    with closing(Queue(store.database(), Host())) as queue:
        running = queue.add(submit(ENDLESS, repeats=1000), stream=True)
        waiting, last = queue.add(submit()), queue.add(submit(), stream=True)
        next(live for live in queue.watch(running, draws=False) if live.texts)
        assert (status(running), status(waiting)) == ("running", "queued")

        store.cancel(store.database(), waiting)
        until(lambda: status(waiting) == "cancelled")
        assert status(running) == "running"

        store.cancel(store.database(), running)
        *_, live = queue.watch(last, draws=False)
        # A job gives up the machine before it stores its last status, so the next one can end first.
        until(lambda: status(running) != "running")
        assert (status(running), status(last)) == ("cancelled", "finished")
        assert live.texts[0][1] == store.find_trial(store.database(), 1002).outcome.text

        with pytest.raises(ZeroDivisionError):
            queue.call(lambda executor: 1 / 0).result()
        unfinished = [queue.add(submit(ENDLESS, repeats=1000)), queue.add(submit())]
        until(lambda: status(unfinished[0]) == "running")
    assert [status(number) for number in unfinished] == ["interrupted"] * 2


def test_a_job_waits_for_the_machine(submit, finish):
    job, told = submit(), threading.Event()

    class Waiting(Listener):
        def progress(self, message, fraction=None):
            if "Waiting for another job" in message:
                told.set()

    with machine(Control()):
        thread = threading.Thread(target=finish, args=(job, Waiting()))
        thread.start()
        assert told.wait(30) and status(job.id) == "queued"
    thread.join()
    assert status(job.id) == "finished"
