"""Running the real command, and waiting for what it does."""

import json
import os
import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "workbench"]


def command(*arguments, environment=None, **options):
    variables = os.environ | (environment or {})
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=variables, **options
    )


def start(*arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def write_experiment(folder, experiment):
    path = folder / "experiment.json"
    path.write_text(json.dumps(experiment, default=str))
    return path


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def stored_ok():
    """Successful trials of the newest experiment."""
    from experiments.history import store
    from storage import experiments

    return sum(record.ok for record in experiments.search(store.database(), limit=1))


def tokens_by_key(result):
    trials = result.trials
    keys = trials[["config", "prompt_index", "seed", "repeat", "turn"]].itertuples(index=False, name=None)
    found = dict(zip(keys, trials["token_ids"], strict=True))
    assert len(found) == len(trials), "a trial is stored twice"
    return found
