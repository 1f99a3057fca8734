"""Sending users' classes to the processes that run them: workers, metrics' processes and Dask's hosts."""

import functools
import io
import marshal
import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle

from experiments import plugins, registry
from experiments.errors import InputError, one_line
from experiments.plugins import Definition, Key


class Packed(NamedTuple):
    definition: Definition
    pickled: bytes | None
    """A class of a notebook or script, with the functions and values of that program that it uses."""
    path: tuple[str, ...]
    """Where the sender finds the modules that it may import."""


_unpacked: dict[Packed, type] = {}
_received: dict[type, Packed] = {}


@contextmanager
def held_for_a_job() -> Iterator[None]:
    """The job runs on users' classes, and on the program's values that they use, as they are at its start."""
    _pack_own.cache_clear()
    with registry.holding(registry.in_use()):
        yield


def pack_all(classes: Iterable[type]) -> tuple[Packed, ...]:
    """Those that are a user's."""
    return tuple(pack(cls) for cls in dict.fromkeys(classes) if not plugins.is_built_in(cls))


def pack(cls: type) -> Packed:
    return _received.get(cls) or _pack_own(cls)


@functools.cache
def _pack_own(cls: type) -> Packed:
    definition = plugins.definitions[cls]
    pickled = None if definition.origin else _pickled(definition.key, cls)
    packed = Packed(definition, pickled, tuple(map(os.path.abspath, sys.path)))
    # A Dask worker may be a thread of this process, where unpickling would overwrite the class.
    _unpacked[packed] = cls
    return packed


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """cloudpickle would leave out the name of the file, which a failed trial gives with the line."""
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj, 2),)
        return super().reducer_override(obj)


def _pickled(key: Key, cls: Any) -> bytes:
    for base in cls.__mro__:
        if getattr(base, "__pydantic_complete__", False):
            # Pydantic keeps the variables of the function that defined it, and needs them no more.
            base.__pydantic_parent_namespace__ = None
    with ExitStack() as stack:
        # By value even from a module that can be imported, whose file may have been edited since.
        if module := sys.modules.get(cls.__module__):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(pickled := io.BytesIO()).dump(cls)
            return pickled.getvalue()
        except Exception as error:
            raise InputError(
                f"{key} runs in another process, and uses an object that cannot be sent there "
                f"({one_line(error)}): create that object inside the class's own methods"
            ) from None


def unpack_all(sent: Iterable[Packed]) -> dict[Key, type]:
    return {packed.definition.key: unpack(packed) for packed in sent}


def unpack(packed: Packed) -> type:
    # Unpickling a class again changes it in place, so it holds the values that were received last.
    if packed not in _unpacked or _received.get(_unpacked[packed], packed) != packed:
        # After ours, so that none of the user's files can stand in for a library.
        sys.path += [folder for folder in packed.path if folder not in sys.path]
        cls = _unpacked[packed] = _unpickled(packed) if packed.pickled else _loaded(packed.definition)
        _received[cls] = packed
    return _unpacked[packed]


def _unpickled(packed: Packed) -> type:
    outer = registry.receiving.set(True)
    try:
        cls: type = pickle.loads(packed.pickled or b"")
    except Exception as error:
        raise InputError(f"{packed.definition.key} did not load in the worker: {one_line(error)}") from None
    finally:
        registry.receiving.reset(outer)
    plugins.definitions[cls] = packed.definition
    return cls


def _loaded(definition: Definition) -> type:
    key, sha256, origin = definition
    assert origin is not None
    failure = plugins.load_from(origin)
    if (cls := plugins.classes_of(origin).get(key)) is None:
        raise InputError(f"{key} did not load in the worker: {failure or f'{origin.source} lacks it'}")
    if plugins.source_hash(cls) != sha256:
        raise InputError(f"the worker has another version of {origin.source}, which defines {key}")
    return cls
