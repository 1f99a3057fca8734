"""The cache of converted checkpoints."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import filelock

from experiments import paths
from experiments.engine.files.store import Progress, file_sha256, recall, remember, short_hash
from experiments.errors import InputError, one_line, suggestion
from storage.files import remove_drafts, replacing

FORMAT = 1
"""Raise this when the converter's output changes, so that older files are made again."""


class Conversion(NamedTuple):
    name: str
    """Of its checkpoint, or its own path if the checkpoint's folder is gone or its name is not known."""
    path: Path


def conversion_path(name: str, commit: str | None, quant: str) -> Path:
    label = re.sub(r"[^\w.-]", "_", Path(name).name, flags=re.ASCII)[:64]
    return paths.cache() / "models" / f"{label}-{short_hash(f'{name}@{commit}')}.{quant}.gguf"


def cached_conversion(
    name: str, commit: str | None, version: str, quant: str, write: Callable[[Path], None], progress: Progress
) -> tuple[Path, str]:
    """The path and SHA-256 of a conversion, which `write` makes unless a sound one is cached.

    A folder keeps one file for each type, replaced when its `version` changes. Each commit has its own.
    """
    target = conversion_path(name, commit, quant)
    if not recall("origins", target.name):
        remember("origins", target.name, {"name": name})

    def record(sha256: str) -> dict[str, object]:
        return {"format": FORMAT, "version": version, "sha256": sha256}

    def sound_sha256() -> str | None:
        made = recall("conversions", target.name)
        if made != record(made.get("sha256", "")) or not target.is_file():
            return None
        return made["sha256"] if file_sha256(target, progress) == made["sha256"] else None

    if sha256 := sound_sha256():
        return target, sha256
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _acquire(
            target.with_suffix(".lock"), f"Waiting for another process to convert {name}", progress
        ):
            if not (sha256 := sound_sha256()):
                remove_drafts(target.parent, f"{target.name}.")
                with replacing(target) as draft:
                    write(draft)
                sha256 = file_sha256(target, progress)
                remember("conversions", target.name, record(sha256))
    except OSError as error:
        # NumPy and libllama report a failed write without the system's reason.
        cause = (
            one_line(error) if error.errno else f"a write failed, so the disk may be full ({one_line(error)})"
        )
        raise InputError(f"cannot convert {name} into {target.parent} (WORKBENCH_CACHE): {cause}") from None
    return target, sha256


def find_conversion(sha256: str) -> Path | None:
    """The cached conversion that has this hash. Nothing is read but its record, and nothing is made."""
    files = sorted((paths.cache() / "models").glob("*.gguf"))
    return next((file for file in files if recall("conversions", file.name).get("sha256") == sha256), None)


def conversions() -> list[Conversion]:
    """The files in the cache that the converter wrote."""
    found = []
    for path in sorted((paths.cache() / "models").glob("*.gguf")):
        if recall("conversions", path.name):
            name = str(recall("origins", path.name).get("name", path))
            found.append(
                Conversion(str(path) if os.path.isabs(name) and not os.path.exists(name) else name, path)
            )
    return found


def remove_conversions(name: str) -> dict[Path, int]:
    """Delete all conversions of a checkpoint, or the one at a path. Returns the bytes of each."""
    made, local = conversions(), os.path.realpath(os.path.expanduser(name))
    chosen = [
        each.path for each in made if each.name in (name, local) or os.path.realpath(each.path) == local
    ]
    if not chosen:
        known = suggestion(name, {each.name for each in made})
        raise InputError(
            f"only conversions that the workbench made are removed, and {name!r} is none: {known}"
        )
    removed = {}
    for path in chosen:
        with filelock.FileLock(path.with_suffix(".lock")):
            removed[path] = path.stat().st_size
            path.unlink()
    return removed


def _acquire(path: Path, message: str, progress: Progress) -> filelock.AcquireReturnProxy:
    """The OS frees this lock when its holder dies, so a killed conversion blocks nobody."""
    lock = filelock.FileLock(path)
    while True:
        try:
            return lock.acquire(timeout=0.2)
        except filelock.Timeout:
            progress(message, None)
