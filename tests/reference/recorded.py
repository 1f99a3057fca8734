"""What Transformers gave, as written by record.py."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent


def recorded(name):
    """The cases of one file. Its first line names the versions that made it."""
    lines = (FOLDER / f"{name}.jsonl").read_text("utf-8").split("\n")
    return [json.loads(line) for line in lines[1:] if line]
