"""How long a 16-token API call takes beside a running study, over the time that it is allowed.

It is allowed one of the study's units and twice its own idle time. Idle and busy rounds alternate, with the
study run by the server and then by a command. Last, eight clients call at once beside it. Run it on an idle
machine, from a clone, with `python -m tools.fair_slices`.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from gradio_client import Client
from openai import OpenAI

import workbench
from experiments.engine.settings import DEFAULT_MODEL
from experiments.history import store
from storage import experiments
from tests.processes import start, until, write_experiment
from tests.server import Server

CLIENTS = 8
Call = Callable[[int], tuple[str, float]]
"""From a seed, to the text and the seconds that it took."""


def study_of(model: str, tokens: int) -> dict[str, Any]:
    return {
        "name": "Two thousand trials",
        "prompts": [f"On day {day} of the voyage, the captain wrote" for day in range(1, 101)],
        "seeds": list(range(10)),
        "base": {"model": model, "template": "raw", "max_tokens": tokens, "ignore_eos": True},
        "configs": {"greedy": {}, "min-p": {"samplers": [{"type": "min_p", "p": 0.1}]}},
    }


@contextmanager
def running(study: dict[str, Any], server: Server, by_command: bool) -> Iterator[int]:
    db, process = store.database(), None
    if by_command:
        process = start("run", write_experiment(server.home, study))
    else:
        with closing(Client(server.url, verbose=False, analytics_enabled=False)) as client:
            client.predict(study, api_name="/run")
    (record,) = until(lambda: [each for each in experiments.search(db, statuses=["running"]) if each.ok])
    try:
        yield record.id
        if store.find(db, record.id).status != "running":
            raise SystemExit("the study ended before the calls did")
    finally:
        store.cancel(db, record.id)
        until(lambda: store.find(db, record.id).status != "running")
        if process:
            process.communicate()


def finished(number: int) -> dict[tuple[Any, ...], Any]:
    rows = workbench.load(number).trials.query("status == 'ok'").itertuples()
    return {(row.config, row.prompt_index, row.seed): row for row in rows}


def measure(server: Server, call: Call, study: dict[str, Any], rounds: int, calls: int) -> None:
    chance, answers = random.Random(0), {seed: call(seed)[0] for seed in range(2 * CLIENTS)}
    tokens: dict[tuple[Any, ...], set[tuple[int, ...]]] = {}

    def note(number: int) -> list[float]:
        rows = finished(number)
        for key, row in rows.items():
            tokens.setdefault(key, set()).add(tuple(row.token_ids))
        return [row.total_ms / 1e3 for row in rows.values()]

    for by_command in (False, True):
        idle, busy, units = [], [], []
        for _ in range(rounds):
            idle += [call(seed)[1] for seed in range(5)]
            with running(study, server, by_command) as number:
                for seed in range(calls):
                    time.sleep(chance.uniform(0, 0.8))
                    busy.append(call(seed)[1])
            units += note(number)
        alone, unit, slow = statistics.median(idle), statistics.median(units), np.quantile(busy, 0.95)
        print(
            f"Study run by {'a command' if by_command else 'the server'}: unit {unit:.3f} s, idle call "
            f"{alone:.3f} s; beside it, median {statistics.median(busy):.3f} s and 95th percentile "
            f"{slow:.3f} s of {len(busy)} calls: {slow / (unit + 2 * alone):.2f} of the time allowed"
        )
    with running(study, server, False) as number, ThreadPoolExecutor(CLIENTS) as clients:
        together = [text for text, _ in clients.map(call, answers)]
    note(number)
    right = sum(text == answers[seed] for seed, text in enumerate(together))
    print(f"{CLIENTS} clients at once: {right} of {len(answers)} answers are those of an idle server")
    changed = sum(len(found) > 1 for found in tokens.values())
    print(f"Of {len(tokens)} trials of the study, {changed} had other tokens in one of its runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--study-model", help="Default: the same.")
    parser.add_argument("--tokens", type=int, default=32, help="Of each trial of the study.")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--calls", type=int, default=20, help="In each round.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_HOME"] = str(home := Path(folder, "home"))
        with (
            Server(home) as server,
            OpenAI(base_url=f"{server.url}/v1", api_key="-", max_retries=0) as client,
        ):

            def call(seed: int) -> tuple[str, float]:
                started = time.perf_counter()
                answer = client.completions.create(
                    model=options.model, prompt="Once upon a time", seed=seed, extra_body={"ignore_eos": True}
                )
                return answer.choices[0].text, time.perf_counter() - started

            study = study_of(options.study_model or options.model, options.tokens)
            measure(server, call, study, options.rounds, options.calls)


if __name__ == "__main__":
    main()
