"""Loading users' own code: the files in `plugins/`, and the modules that entry points name."""

import ctypes
import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
import linecache
import marshal
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from experiments import paths
from experiments.errors import InputError, one_line

ENTRY_POINT_GROUP = "decoding_workbench"


class Key(NamedTuple):
    noun: str
    """What its registry holds, such as "sampler"."""
    name: str

    def __str__(self) -> str:
        return f"the {self.noun} {self.name}"


class Origin(NamedTuple):
    """All that another process needs to load a plug-in as this one did, even if its file has been edited."""

    source: str
    """A file's path, or a module's name."""
    code: bytes | None = None
    """What the file held."""

    @property
    def module(self) -> str:
        return self.source if self.code is None else f"workbench_plugin_{Path(self.source).stem}"


class Definition(NamedTuple):
    key: Key
    sha256: str
    """Of the file, or the notebook's cell, in which the class stands."""
    origin: Origin | None
    """None for a class that the running program defined or imported itself."""


definitions: dict[type, Definition] = {}
"""Of every user's class that this process has seen."""

_lock = threading.RLock()
_being_loaded: ContextVar[Origin | None] = ContextVar("being_loaded", default=None)
_classes: dict[Origin, dict[Key, type]] = defaultdict(dict)
_imported_by: dict[str, list[Origin]] = defaultdict(list)
"""Further modules with classes. Python imports each once, however often the plug-in is edited."""
_failures: dict[Origin, str | None] = {}
"""Every plug-in that was tried, and why it failed if it did."""


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("experiments.")


def source_hash(cls: type) -> str | None:
    """None for built-ins, which the release number identifies."""
    return None if is_built_in(cls) else definitions[cls].sha256


def define(key: Key, cls: type) -> Definition:
    """Call it as the class is made: its source may be edited while this process goes on running it."""
    origin = _being_loaded.get()
    if origin and cls.__module__ != origin.module:
        _imported_by[origin.source].append(origin := Origin(cls.__module__))
    if origin:
        _classes[origin][key] = cls
    source = origin.code if origin and origin.code else _source_being_run(cls.__module__)
    definitions[cls] = Definition(key, hashlib.sha256(source).hexdigest(), origin)
    return definitions[cls]


def refuse(cause: str) -> None:
    """Refuse the class that is being defined. In a plug-in's file, the other classes still load."""
    if (origin := _being_loaded.get()) is None:
        raise InputError(cause)
    _failures[origin] = "; ".join(filter(None, [_failures.get(origin), cause]))


def refuse_to_run_while_loading() -> None:
    """A job loads the plug-ins, so one that a plug-in starts would wait for itself, at every load."""
    if _being_loaded.get():
        raise InputError(
            'a plug-in may not run an experiment as it loads: put that call under if __name__ == "__main__":'
        )


def _source_being_run(module: str) -> bytes:
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    with suppress(OSError):
        return Path(frame.f_code.co_filename).read_bytes()
    # A notebook keeps its cells in linecache. Of `python -c`, only the compiled code is left.
    return "".join(linecache.getlines(frame.f_code.co_filename)).encode() or marshal.dumps(frame.f_code, 2)


def load() -> dict[str, str]:
    """Load the plug-ins that are new or edited. Returns those that failed, with the cause."""
    with _lock:
        return {origin.source: why for origin in _installed() if (why := load_from(origin))}


def installed_classes() -> list[tuple[Key, type]]:
    """Of the plug-ins as they are now, in the order of their files."""
    with _lock:
        origins = []
        for origin in _installed():
            load_from(origin)
            origins += [origin, *_imported_by[origin.source]]
        return [pair for origin in dict.fromkeys(origins) for pair in classes_of(origin).items()]


def classes_of(origin: Origin) -> dict[Key, type]:
    return _classes.get(origin, {})


def _installed() -> list[Origin]:
    files = []
    for file in sorted((paths.home() / "plugins").glob("*.py")):
        try:
            files.append(Origin(str(file), file.read_bytes()))
        except OSError as error:
            files.append(Origin(str(file), b""))
            _failures[files[-1]] = one_line(error)
    return files + _entry_points()


@functools.cache
def _entry_points() -> list[Origin]:
    return [Origin(entry.module) for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)]


def load_from(origin: Origin) -> str | None:
    """Run a plug-in's code, once. Returns why that failed, if it did."""
    with _lock:
        if origin not in _failures:
            _failures[origin] = None
            outer = _being_loaded.set(origin)
            try:
                with printing_aside():
                    _run(origin)
            except (Exception, SystemExit) as error:
                _failures[origin] = one_line(error)
            finally:
                _being_loaded.reset(outer)
        return _failures[origin]


def _run(origin: Origin) -> None:
    if origin.code is None:
        importlib.import_module(origin.module)
        return
    spec = importlib.util.spec_from_file_location(origin.module, origin.source)
    assert spec is not None
    module = sys.modules[origin.module] = importlib.util.module_from_spec(spec)
    exec(compile(origin.code, origin.source, "exec", dont_inherit=True), vars(module))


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
