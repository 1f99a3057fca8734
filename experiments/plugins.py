"""Registries of samplers, top-k implementations and metrics, and the loading of users' own."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from experiments import paths
from experiments.errors import InputError, one_line, suggestion

ENTRY_POINT_GROUP = "decoding_workbench"

T = TypeVar("T")

_loading = threading.RLock()
_attempts: dict[str, str | None] = {}
"""Every plug-in that was tried, and why it failed if it did."""


class Registry(Generic[T]):
    """Classes by name. A base class adds each subclass as it is defined, built-in or not."""

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self._classes: dict[str, type[T]] = {}

    def add(self, name: str, cls: type[T]) -> None:
        taken = self._classes.get(name)
        if taken is not None and taken.__module__ != cls.__module__:
            raise InputError(f"the {self.noun} name {name!r} is already taken by {taken.__module__}")
        self._classes[name] = cls
        # Hash now: the file may be edited while this process goes on running the code that it loaded.
        source_hash(cls)

    def get(self, name: object) -> type[T]:
        if not isinstance(name, str) or name not in self._classes:
            failures = "".join(f" (plug-in {source} did not load: {why})" for source, why in load().items())
            if not isinstance(name, str) or name not in self._classes:
                raise InputError(f"unknown {self.noun} {name!r}: {suggestion(name, self._classes)}{failures}")
        return self._classes[name]

    def all(self) -> dict[str, type[T]]:
        load()
        return dict(self._classes)


def source_hash(cls: type) -> str | None:
    """SHA-256 of the file that defines a plug-in. None for built-ins, which the release number identifies."""
    return _hash_once(cls)


@functools.cache
def _hash_once(cls: type) -> str | None:
    if cls.__module__.startswith("experiments."):
        return None
    try:
        return hashlib.sha256(Path(inspect.getfile(cls)).read_bytes()).hexdigest()
    except (OSError, TypeError):
        return None


def load() -> dict[str, str]:
    """Import the plug-ins that are not loaded yet. Returns those that failed, with the cause."""
    with _loading:
        for file in sorted((paths.home() / "plugins").glob("*.py")):
            _attempt(str(file), functools.partial(_import_file, file))
        for entry in _entry_points():
            _attempt(entry.value, entry.load)
        return {
            source: why
            for source, why in _attempts.items()
            if why and (not source.endswith(".py") or Path(source).is_relative_to(paths.home()))
        }


@functools.cache
def _entry_points() -> tuple[importlib.metadata.EntryPoint, ...]:
    return tuple(importlib.metadata.entry_points(group=ENTRY_POINT_GROUP))


def _attempt(source: str, run: Callable[[], object]) -> None:
    if source in _attempts:
        return
    _attempts[source] = None
    try:
        run()
    except (Exception, SystemExit) as error:
        _attempts[source] = one_line(error)


def _import_file(file: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"workbench_plugin_{file.stem}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
