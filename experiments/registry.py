"""Samplers, top-k implementations, methods and metrics by name. A user's class wins over a built-in one."""

import importlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from experiments import plugins
from experiments.errors import InputError, suggestion
from experiments.plugins import Key

T = TypeVar("T")

_registries: dict[str, "Registry[Any]"] = {}
_held: ContextVar[Mapping[Key, type] | None] = ContextVar("held", default=None)
receiving: ContextVar[bool] = ContextVar("receiving", default=False)
"""Set while another process's class is unpickled, which defines it again before it has its name."""


class Registry(Generic[T]):
    """A base class adds each subclass as it is defined, built-in or not."""

    def __init__(self, noun: str, package: str, modules: str) -> None:
        """The built-ins in `modules` import their base class, so they are imported on first use."""
        self.noun = noun
        self._modules = [f"{package}.{module}" for module in modules.split()]
        self._built_in: dict[str, type[T]] = {}
        self._plugged_in: dict[str, type[T]] = {}
        """Those that the running program defined."""
        _registries[noun] = self

    def add_subclass(self, cls: type[T], attribute: str) -> None:
        """Under the name that it sets itself, or else its class name in snake case. No name is inherited.

        A class that sets none and starts with an underscore is only a base for others.
        """
        if attribute in vars(cls):
            self.add(getattr(cls, attribute), cls)
            return
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
        setattr(cls, attribute, name)
        if not name.startswith("_"):
            self.add(name, cls)

    def add(self, name: str, cls: type[T]) -> None:
        if plugins.is_built_in(cls):
            self._built_in[name] = cls
            return
        if receiving.get():
            return
        # A dot or a bracket would be taken apart in a sweep's path.
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name):
            raise InputError(
                f"a {self.noun} name is a letter, then letters, digits or underscores, not {name!r}"
            )
        if plugins.define(Key(self.noun, name), cls).origin is None:
            self._plugged_in[name] = cls

    def get(self, name: object) -> type[T]:
        known = self.all()
        if not isinstance(name, str) or name not in known:
            causes = "".join(f" ({failure})" for failure in _failures())
            raise InputError(f"unknown {self.noun} {name!r}: {suggestion(name, known)}{causes}")
        return known[name]

    def all(self) -> dict[str, type[T]]:
        return self.built_in() | {key.name: cls for key, cls in in_use().items() if key.noun == self.noun}

    def built_in(self) -> dict[str, type[T]]:
        for module in self._modules:
            importlib.import_module(module)
        return self._built_in


def _users_classes() -> list[tuple[Key, type]]:
    """Of two with one name, the first is used."""
    installed = plugins.installed_classes()
    own = [
        (Key(noun, name), cls)
        for noun, registry in list(_registries.items())
        for name, cls in list(registry._plugged_in.items())
    ]
    return own + installed


def in_use() -> Mapping[Key, type]:
    """The users' classes: as they are now, unless this thread is `holding` them."""
    if (held := _held.get()) is not None:
        return held
    classes: dict[Key, type] = {}
    for key, cls in _users_classes():
        classes.setdefault(key, cls)
    return classes


@contextmanager
def holding(classes: Mapping[Key, type]) -> Iterator[None]:
    """This thread sees these users' classes alone, so that an edit cannot change a job as it runs."""
    outer = _held.set(classes)
    try:
        yield
    finally:
        _held.reset(outer)


def _failures() -> list[str]:
    return [f"the plug-in {source} did not load: {why}" for source, why in plugins.load().items()]


def clashes() -> list[str]:
    """A warning for each class that another one of its name hides."""
    found: list[str] = []
    used: dict[Key, str] = {}
    for key, cls in _users_classes():
        origin = plugins.definitions[cls].origin
        where = origin.source if origin else "this program"
        if key in used:
            found.append(f"{key} of {used[key]} is used in place of that of {where}: rename one of them")
        elif key.name in _registries[key.noun].built_in():
            found.append(f"{key} of {where} is used in place of the built-in one: rename it to have both")
        used.setdefault(key, where)
    return found


def warnings() -> list[str]:
    return _failures() + clashes()
