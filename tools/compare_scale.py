"""How comparing scales with the number of trials.

    python -m tools.compare_scale build FOLDER    # scratch databases, about 1.3 GB
    python -m tools.compare_scale grow FOLDER     # the commands, at 20,000 trials and at 200,000
    python -m tools.compare_scale tab FOLDER      # the Compare tab, at 200 trials and at 20,000

One trial of each configuration is generated. Those are copied over prompts and five seeds, each copy
with its own English text and numbers. "First" has nothing kept from before, as after an import or an upgrade.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

HERE = Path(__file__).parents[1]
SEEDS, WORDS = range(1, 6), 100
STUDY = {
    "prompts": ["The town council met"],
    "seeds": [1],
    "base": {"max_tokens": 128, "ignore_eos": True, "template": "raw", "threads": 1},
    "configs": {
        f"t={t}": {"samplers": [{"type": "temperature", "t": t}, {"type": "sample"}]}
        for t in (0.5, 0.8, 1, 1.2)
    },
}
COMMANDS = {
    "compare": ["compare", "1"],
    "compare --json": ["compare", "1", "--json"],
    "report": ["export", "1", "--format", "html", "-o", os.devnull],
}


def command(home: Path, *arguments: str) -> tuple[float, float]:
    """CPU seconds and peak MB. A child's peak starts at its parent's size, so this file imports little."""
    environment = os.environ | {"WORKBENCH_HOME": str(home)}
    child = subprocess.Popen(
        [sys.executable, "-m", "workbench", *arguments], cwd=HERE, env=environment, stdout=subprocess.DEVNULL
    )
    _, child.returncode, used = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(f"this failed: workbench {' '.join(arguments)}")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def build(folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / "study.json").write_text(json.dumps(STUDY))
    command(folder / "source", "run", str(folder / "study.json"), "--json")
    for name, trials in (("200", 200), ("20000", 20_000), ("200000", 200_000)):
        (folder / name).mkdir()
        shutil.copy(folder / "source" / "workbench.db", folder / name)
        with closing(sqlite3.connect(folder / name / "workbench.db")) as db, db:
            _multiply(db, trials)


def _multiply(db: sqlite3.Connection, trials: int) -> None:
    db.row_factory = sqlite3.Row
    real = [dict(row) for row in db.execute("SELECT * FROM trials ORDER BY config")]
    prompts = trials // len(real) // len(SEEDS)
    definition = json.loads(db.execute("SELECT definition FROM definitions").fetchone()[0])
    first = definition["prompts"][0]
    definition["prompts"] = [first | {"text": f"{first['text']} ({number})"} for number in range(prompts)]
    db.execute("UPDATE definitions SET definition = ?", [json.dumps(definition | {"seeds": list(SEEDS)})])
    db.execute("UPDATE experiments SET total = ?, ok = ?", [trials, trials])
    db.execute("DELETE FROM trials")
    places = ", ".join(f":{name}" for name in real[0])
    db.executemany(f"INSERT INTO trials VALUES ({places})", _copies(real, prompts))


def _copies(real: list[dict[str, Any]], prompts: int) -> Iterator[dict[str, Any]]:
    chance, english = random.Random(0), " ".join(topics.values()).split()
    numbers = [{name: json.loads(row[name]) for name in ("measures", "metrics")} for row in real]
    cases = itertools.product(range(prompts), SEEDS, zip(real, numbers, strict=True))
    for unit, (prompt, seed, (row, own)) in enumerate(cases):
        start, factor = chance.randrange(len(english) - WORDS), chance.uniform(0.9, 1)
        varied = {
            name: json.dumps(
                {k: v * factor if isinstance(v, float) and v % 1 else v for k, v in each.items()}
            )
            for name, each in own.items()
        }
        keys = {"id": None, "uuid": str(uuid.uuid4()), "unit": unit, "prompt_index": prompt, "seed": seed}
        yield row | varied | keys | {"text": " ".join(english[start : start + WORDS])}


def _ours(home: Path, arguments: list[str]) -> dict[str, tuple[float, float]]:
    shutil.rmtree(home / "derived", ignore_errors=True)
    return {when: command(home, *arguments) for when in ("first", "again")}


def grow(folder: Path, rounds: int) -> None:
    sizes = ("20000", "200000")
    for size in sizes:
        command(folder / size, "list")  # Any migration is not what is measured.
    for case, arguments in COMMANDS.items():
        found = defaultdict(list)
        for _, size in itertools.product(range(rounds), sizes):
            for when, used in _ours(folder / size, arguments).items():
                found[f"{int(size):,} {when}"].append(used)
        first = next(iter(found.values()))
        for name, own in found.items():
            seconds = _ranged([s for s, _ in own])
            ratio = _ranged([s / base for (s, _), (base, _) in zip(own, first, strict=True)])
            print(
                f"{case}, {name}: {seconds} s, {ratio} times, {max(mb for _, mb in own):.0f} MB", flush=True
            )


def _ranged(values: list[float]) -> str:
    return f"{statistics.median(values):.3g} [{min(values):.3g}, {max(values):.3g}]"


# Milliseconds from a visit to the tab's address until its scoreboard has been painted.
_OPEN = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    const board = () => document.querySelector("#compare .scoreboard");
    const link = Object.assign(document.createElement("a"), {href: "?tab=compare&ids=1"});
    const before = board(), started = performance.now();
    document.body.appendChild(link).click();
    while (!board() || board() === before) await frame();
    await frame();
    return performance.now() - started;
}"""


def tab(folder: Path, rounds: int) -> None:
    from contextlib import ExitStack

    import psutil

    from tests.server import Server
    from tools.browser import chromium

    with ExitStack() as stack:
        browser, found = stack.enter_context(chromium()), defaultdict(list)
        servers = {size: stack.enter_context(Server(folder / size)) for size in ("200", "20000")}
        pages = {size: browser.new_page(viewport={"width": 1366, "height": 768}) for size in servers}
        for size, page in pages.items():
            page.goto(f"{servers[size].url}/?tab=compare&ids=1")
            page.locator("#compare .main-svg").first.wait_for(timeout=120_000)
        for _, (size, when) in itertools.product(
            range(rounds), [("200", "again"), ("20000", "first"), ("20000", "again")]
        ):
            if when == "first":
                shutil.rmtree(folder / size / "derived", ignore_errors=True)
            found[size, when].append(pages[size].evaluate(_OPEN))
            pages[size].locator("#compare .main-svg").first.wait_for(timeout=120_000)
            time.sleep(0.3)
        for (size, when), times in found.items():
            ratio = _ranged([ms / small for ms, small in zip(times, found["200", "again"], strict=True)])
            mb = psutil.Process(servers[size].process.pid).memory_info().rss / 1e6
            print(f"{int(size):,} trials, {when}: {_ranged(times)} ms, {ratio} times; server {mb:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["build", "grow", "tab"])
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    if given.step == "build":
        build(given.folder)
    elif given.step == "tab":
        tab(given.folder, given.rounds)
    else:
        grow(given.folder, given.rounds)


if __name__ == "__main__":
    main()
