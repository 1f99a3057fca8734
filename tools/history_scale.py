"""How History, Compare and export scale with the number of stored trials.

    python -m tools.history_scale build FOLDER      # a small real run, copied into scratch databases
    python -m tools.history_scale time FOLDER       # the functions that the pages call, interleaved
    python -m tools.history_scale browser FOLDER    # from a click on History to its list, in Chromium
    python -m tools.history_scale memory FOLDER     # export's peak memory at two sizes

`small` holds one experiment of 1,000 trials. `large` holds the same one and 99,000 more trials, in one
experiment of 50,000 and many of 1,000 and of 10, so that both the trials and the list are long.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from time import perf_counter, sleep

import psutil
from playwright.sync_api import Page

import workbench
from experiments.benchmarks import timing
from experiments.engine.settings import DEFAULT_MODEL
from experiments.execution.host import Host
from experiments.history import store
from experiments.jobs.queue import Queue
from storage import environments, experiments, trials
from storage.database import Database
from storage.records import ExperimentRecord, TrialRecord
from tests.server import Server
from tools.browser import chromium

CONFIGS = {"greedy": {}, "dry": {"samplers": [{"type": "dry", "multiplier": 0.8}, {"type": "greedy"}]}}
OPENINGS = (
    "The town council met",
    "My uncle's boat",
    "On the last day of term",
    "The recipe says",
    "At dawn",
)

COMPARED, BIGGEST = 1, 2
"""Ids: the experiment of 1,000 trials in both databases, and that of 50,000 in the large one."""
SIZES = {"small": [1_000], "large": [1_000, 50_000, *[1_000] * 29, *[10] * 2_000]}

# Milliseconds from the click until a new table has been painted.
_OPEN_HISTORY = """async (tab) => {
    const frame = () => new Promise(requestAnimationFrame);
    const table = () => document.querySelector("#history table");
    const before = table(), started = performance.now();
    tab.click();
    while (!table() || table() === before) await frame();
    await frame();
    return performance.now() - started;
}"""


def database(folder: Path, name: str) -> Database:
    os.environ["WORKBENCH_HOME"] = str(folder / name)
    return store.database()


def build(folder: Path, model: str) -> None:
    if folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} is not empty: give a new folder")
    source = database(folder, "source")
    base = {"model": model, "max_tokens": 128, "template": "raw", "threads": 1}
    run = workbench.run({"prompts": list(OPENINGS), "seeds": [1], "base": base, "configs": CONFIGS})
    generated = list(trials.stream(source, run.id, status="ok"))
    if len(generated) != len(CONFIGS) * len(OPENINGS):
        sys.exit(f"the run to copy did not finish: {run.record.error}")
    for name, sizes in SIZES.items():
        db = database(folder, name)
        for environment in environments.of_experiment(source, run.id).values():
            environments.add(db, environment)
        for number, size in enumerate(sizes):
            copies = size // len(generated)
            definition = experiments.definition(source, run.id)
            definition["prompts"] = [f"{text} ({copy})" for copy in range(copies) for text in OPENINGS]
            records = (_copied(trial, copy, len(generated)) for copy in range(copies) for trial in generated)
            record = ExperimentRecord(
                f"Copy {number}", "experiment", status="finished", tags=[f"set {number % 7}"]
            )
            experiments.create(db, record, definition, experiments.configurations(source, run.id), records)
        print(f"{name}: {len(sizes):,} experiments, {sum(sizes):,} trials")


def _copied(trial: TrialRecord, copy: int, units: int) -> TrialRecord:
    key = trial.key._replace(prompt_index=copy * len(OPENINGS) + trial.key.prompt_index)
    return TrialRecord(key, copy * units + trial.unit, trial.timed, trial.outcome)


def time_pages(folder: Path, rounds: int) -> None:
    from workbench.ui.compare.tab import open_comparison
    from workbench.ui.history.detail import open_history
    from workbench.ui.kit.panel import Fields, Reply
    from workbench.ui.shell import Shell

    shells = {name: Shell(Queue(database(folder, name), Host())) for name in SIZES}

    def timed(name: str, page: Callable[[Shell], Reply]) -> float:
        started = perf_counter()
        reply = page(shells[name])
        elapsed_us = 1e6 * (perf_counter() - started)
        if reply.error:
            sys.exit(reply.error)
        return elapsed_us

    pages = {
        "History opens": (partial(open_history, fields=Fields()), 5 * rounds),
        "An experiment opens in History": (
            partial(open_history, fields=Fields(id=str(COMPARED))),
            2 * rounds,
        ),
        "A comparison of 1,000 trials opens": (
            partial(open_comparison, fields=Fields(ids=str(COMPARED))),
            rounds,
        ),
    }
    for case, (page, times) in pages.items():
        _race(case, {name: partial(timed, name, page) for name in SIZES}, times)


def time_browser(folder: Path, rounds: int) -> None:
    def timed(page: Page) -> float:
        page.get_by_role("tab", name="Rate").click()
        page.wait_for_timeout(500)
        return 1000 * page.get_by_role("tab", name="History").evaluate(_OPEN_HISTORY)

    with ExitStack() as stack:
        browser, pages = stack.enter_context(chromium()), {}
        for name in SIZES:
            pages[name] = browser.new_page(viewport={"width": 1280, "height": 900})
            pages[name].goto(stack.enter_context(Server(folder / name)).url)
        _race("History opens", {name: partial(timed, page) for name, page in pages.items()}, 3 * rounds)


def _race(case: str, contenders: dict[str, Callable[[], float]], rounds: int) -> None:
    small, large = timing.rows(case, timing.race(contenders, rounds), "small")
    print(
        f"{case}: {small['median_us'] / 1000:.1f} ms with 1,000 stored, {large['median_us'] / 1000:.1f} ms "
        f"with 100,000; ratio {large['ratio']:.2f} [{large['ratio_low']:.2f}, {large['ratio_high']:.2f}] "
        f"over {rounds} rounds"
    )


def export_memory(folder: Path) -> None:
    """Each export is a process of its own, so that its peak is its own."""
    db = database(folder, "large")
    for format in ("csv", "jsonl", "bundle"):
        for number in (COMPARED, BIGGEST):
            output = folder / "exported"
            command = ["-m", "workbench", "export", str(number), "--format", format, "-o", str(output)]
            peak_mb = _peak_mb([sys.executable, *command])
            size_mb, total = output.stat().st_size / 1e6, store.find(db, number).total
            print(f"{format}, {total:,} trials: {size_mb:.0f} MB written, peak memory {peak_mb:.0f} MB")
            output.unlink()


def _peak_mb(command: list[str]) -> float:
    """Sampled, since the peak that the system reports for a child starts at its parent's size."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        sleep(0.01)
    if process.returncode:
        sys.exit(f"this failed: {' '.join(command)}")
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["build", "time", "browser", "memory"])
    parser.add_argument("folder", type=Path, help="for the scratch databases, which take about 1 GB")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="generates the trials that are copied")
    parser.add_argument("--rounds", type=int, default=11, help="of the comparison; quicker pages get more")
    given = parser.parse_args()
    if given.step == "build":
        build(given.folder, given.model)
    elif not (given.folder / "large").is_dir():
        sys.exit(f"{given.folder} has no databases: run the step build first")
    elif given.step == "time":
        time_pages(given.folder, given.rounds)
    elif given.step == "browser":
        time_browser(given.folder, given.rounds)
    else:
        export_memory(given.folder)


if __name__ == "__main__":
    main()
