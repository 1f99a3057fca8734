"""Small records in the cache, and file hashes remembered in them."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from experiments import paths
from storage.files import replacing

Progress = Callable[[str, float | None], None]
"""Takes a message and the fraction done, if it is known."""

_CHUNK_BYTES = 64 << 20


def _record_path(kind: str, key: str) -> Path:
    return paths.cache() / "models" / kind / f"{short_hash(key)}.json"


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


def size_text(size_bytes: int) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.3g} MB"


def recall(kind: str, key: str) -> dict[str, Any]:
    """The record under a key. A missing or damaged one is empty, since all of them can be made again."""
    try:
        record = json.loads(_record_path(kind, key).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def remember(kind: str, key: str, record: dict[str, Any]) -> None:
    """Store a record atomically. A cache that is full or read-only costs time later, and no result."""
    path = _record_path(kind, key)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(json.dumps(record))


def stamp(path: Path) -> list[int]:
    """Changes when a file does. The change time catches a copy that keeps the modification time."""
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def file_sha256(path: Path, progress: Progress) -> str:
    """A file's SHA-256. The file is read only if it has changed since the last call."""
    key, now = os.path.realpath(path), stamp(path)
    record = recall("hashes", key)
    if record.get("stamp") == now and "sha256" in record:
        return str(record["sha256"])
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
            progress(f"Hashing {path.name}", min(file.tell() / max(now[0], 1), 1.0))
    remember("hashes", key, {"stamp": now, "sha256": digest.hexdigest()})
    return digest.hexdigest()
