"""Files of the first format, made from text that a real run wrote. The text must never be regenerated."""

import io
import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

FOLDER = Path(__file__).parent / "first_version"


def write_database(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((FOLDER / "database.sql").read_text(encoding="utf-8"))
        connection.execute("PRAGMA journal_mode = WAL")
    return path


def content(kind="experiment"):
    """A bundle's manifest and trials, as data."""
    lines = (FOLDER / "experiment.trials.jsonl").read_text().splitlines() if kind == "experiment" else []
    manifest = json.loads((FOLDER / f"{kind}.manifest.json").read_text())
    return {"manifest": manifest, "trials": [json.loads(line) for line in lines]}


def zipped(data, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        lines = "".join(json.dumps(trial) + "\n" for trial in data["trials"])
        for name, text in (("trials.jsonl", lines), ("manifest.json", json.dumps(data["manifest"]))):
            archive.writestr(zipfile.ZipInfo(name), text, compression)
    return buffer.getvalue()


def write_bundle(path, data):
    path.write_bytes(zipped(data))
    return path
