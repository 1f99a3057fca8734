"""Registries of samplers, top-k implementations, strategies and metrics, and the loading of users' own."""

import ctypes
import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from experiments import paths
from experiments.errors import InputError, one_line, suggestion

ENTRY_POINT_GROUP = "decoding_workbench"

T = TypeVar("T")


class Origin(NamedTuple):
    """All that another process needs to load a plug-in as this one did, even if its file has been edited."""

    source: str
    """A file's path, or an entry point."""
    code: bytes | None = None
    """What the file held."""


_loading = threading.RLock()
_attempts: dict[str, str | None] = {}
"""Every plug-in that was tried, and why it failed if it did."""
_being_loaded: list[Origin] = []
_origins: dict[type, Origin] = {}


class Registry(Generic[T]):
    """Classes by name. A base class adds each subclass as it is defined, built-in or not.

    A plug-in may not take a `released` name. Any other built-in gives way to a plug-in, which may be older.
    """

    def __init__(self, noun: str, package: str, modules: str, released: str = "") -> None:
        """The built-ins in `modules` import their base class, so they are imported on first use."""
        self.noun, self._released = noun, frozenset(released.split())
        self._modules = [f"{package}.{module}" for module in modules.split()]
        self._built_in: dict[str, type[T]] = {}
        self._plugged_in: dict[str, type[T]] = {}

    def add(self, name: str, cls: type[T]) -> None:
        if is_built_in(cls):
            self._built_in[name] = cls
            return
        # A dot or a bracket would be taken apart in a sweep's path.
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name):
            raise InputError(
                f"a {self.noun} name is a letter, then letters, digits or underscores, not {name!r}"
            )
        taken = self.loaded()[name] if name in self._released else self._plugged_in.get(name)
        if taken is not None and taken.__module__ != cls.__module__:
            raise InputError(f"the {self.noun} name {name!r} is already taken by {taken.__module__}")
        self._plugged_in[name] = cls
        with _loading:
            if _being_loaded:
                _origins[cls] = _being_loaded[-1]
        # Hash now: the file may be edited while this process goes on running the code that it loaded.
        source_hash(cls)

    def get(self, name: object) -> type[T]:
        failures = {} if isinstance(name, str) and name in self._released else load()
        if not isinstance(name, str) or name not in (known := self.loaded()):
            causes = "".join(f" (plug-in {source} did not load: {why})" for source, why in failures.items())
            raise InputError(f"unknown {self.noun} {name!r}: {suggestion(name, self.loaded())}{causes}")
        return known[name]

    def all(self) -> dict[str, type[T]]:
        load()
        return self.loaded()

    def loaded(self) -> dict[str, type[T]]:
        """Without looking for new plug-ins, which a worker should not load unless it needs them."""
        for module in self._modules:
            importlib.import_module(module)
        return self._built_in | self._plugged_in


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("experiments.")


def origin(cls: type) -> Origin | None:
    """None for a class that the running program defined or imported itself."""
    return _origins.get(cls)


def source_hash(cls: type) -> str | None:
    """SHA-256 of the file that defines a plug-in. None for built-ins, which the release number identifies."""
    return _hash_once(cls)


@functools.cache
def _hash_once(cls: type) -> str | None:
    if is_built_in(cls):
        return None
    try:
        return hashlib.sha256(Path(inspect.getfile(cls)).read_bytes()).hexdigest()
    except (OSError, TypeError):
        return None


def load() -> dict[str, str]:
    """Import the plug-ins that are not loaded yet. Returns those that failed, with the cause."""
    with _loading:
        for file in sorted((paths.home() / "plugins").glob("*.py")):
            _attempt(str(file), file)
        for entry in _entry_points():
            _attempt(entry.value)
        return {
            source: why
            for source, why in _attempts.items()
            if why and (not source.endswith(".py") or Path(source).is_relative_to(paths.home()))
        }


@functools.cache
def _entry_points() -> tuple[importlib.metadata.EntryPoint, ...]:
    return tuple(importlib.metadata.entry_points(group=ENTRY_POINT_GROUP))


def _attempt(source: str, file: Path | None = None) -> None:
    if source in _attempts:
        return
    _attempts[source] = None
    try:
        with printing_aside():
            load_from(Origin(source, file.read_bytes() if file else None))
    except (Exception, SystemExit) as error:
        _attempts[source] = one_line(error)


def load_from(plugin: Origin) -> None:
    _being_loaded.append(plugin)
    try:
        if plugin.code is None:
            importlib.metadata.EntryPoint("", plugin.source, ENTRY_POINT_GROUP).load()
            return
        name = f"workbench_plugin_{Path(plugin.source).stem}"
        spec = importlib.util.spec_from_file_location(name, plugin.source)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        exec(compile(plugin.code, plugin.source, "exec", dont_inherit=True), vars(module))
    finally:
        _being_loaded.pop()


@contextmanager
def printing_aside() -> Iterator[None]:
    """Standard output is for results. Native code and other programs write to its descriptor."""
    if (stream := sys.__stdout__) is None or stream.closed:
        yield
        return
    stream.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stream.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)
