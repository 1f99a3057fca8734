"""Times loading and planning 10,000 five-shot prompts of GSM8K's form and length."""

import json
import os
import tempfile
from pathlib import Path
from time import perf_counter

from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files

PROMPTS = 10_000


def record(number: int) -> str:
    question = f"A shop has {number} jars, and gets as many again each week. " * 4 + "How many after a week?"
    steps = f"It has {number} + {number} = <<{number}+{number}={2 * number}>>{2 * number} jars.\n" * 6
    return json.dumps({"question": question, "answer": f"{steps}#### {2 * number}"}) + "\n"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_HOME"] = folder
        test, train = Path(folder, "test.jsonl"), Path(folder, "train.jsonl")
        test.write_text("".join(map(record, range(PROMPTS))), encoding="utf-8")
        train.write_text("".join(map(record, range(PROMPTS, PROMPTS + 5))), encoding="utf-8")
        source = {"task": "gsm8k", "file": test, "shots": {"file": train}}
        db, start = store.database(), perf_counter()
        experiment = files.load({"prompts": source, "mode": "throughput"})
        loaded = perf_counter()
        job = Job.submit(db, experiment)
        planned = perf_counter()
        job.abandon("cancelled")
    print(f"Loading {len(experiment.prompts):,} prompts: {loaded - start:.1f} s")
    print(f"Planning and storing them: {planned - loaded:.1f} s")


if __name__ == "__main__":
    main()
