"""Finds the places where a Function's code can keep values: globals, closures, containers and other objects."""

import itertools
import weakref
from collections import deque
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy

from ndgrad._base.bytecode import globals_in, is_library, names_in, texts_in
from ndgrad._core.array import NDArray

MOST_ITEMS = 64  # of a container, only the newest are looked at
MOST_HOLDERS = 256
ABSENT = object()
_PLAIN = (int, float, str, bytes, type(None), NDArray, numpy.ndarray, numpy.generic)
_FIRST_NAMES = "forward", "cell_contents", "data", "_data"  # the last two are a UserDict's and a Parameter's
# With the names that the last search found, one round is enough.
_names_by_class: "weakref.WeakKeyDictionary[type, frozenset[str]]" = weakref.WeakKeyDictionary()


class Holder:
    """Something with values under keys: a dict, a list, a closure's cell, or an object with the attributes `names`."""

    def __init__(self, owner: Any, names: Any = None) -> None:
        self.owner, self.names = owner, names

    def items(self) -> dict[Any, Any]:
        owner = self.owner
        if isinstance(owner, list | deque):
            return {at: owner[at] for at in range(max(len(owner) - MOST_ITEMS, 0), len(owner))}
        if self.names is None:
            return dict(itertools.islice(reversed(owner.items()), MOST_ITEMS))
        if isinstance(owner, CellType) or hasattr(type(owner), "__slots__"):
            return {name: value for name in self.names if (value := self.get(name)) is not ABSENT}
        space = owner if isinstance(owner, dict) else getattr(owner, "__dict__", {})
        return {name: space[name] for name in space.keys() & self.names}

    def get(self, key: Any) -> Any:
        owner = self.owner
        if isinstance(owner, list | deque):
            return owner[key] if key < len(owner) else ABSENT
        if isinstance(owner, dict):
            return owner.get(key, ABSENT)
        if isinstance(owner, CellType):
            return owner.cell_contents if owner != CellType() else ABSENT
        if key in getattr(type(owner), "__slots__", ()):
            return getattr(owner, key, ABSENT)
        return getattr(owner, "__dict__", {}).get(key, ABSENT)  # `getattr` would run properties

    def set(self, key: Any, value: Any) -> None:
        owner = self.owner
        if isinstance(owner, list | deque | dict):
            owner[key] = value
        elif isinstance(owner, CellType | type) or key in getattr(type(owner), "__slots__", ()):
            setattr(owner, key, value)
        else:
            vars(owner)[key] = value


class PlaceSearch:
    """Follows the names in the code of a Function, and of what it calls in its own package."""

    def __init__(self, function: Any) -> None:
        self.packages = {each.__module__.partition(".")[0] for each in type(function).__mro__} - {"ndgrad", "builtins"}
        self.names = set(_names_by_class.get(type(function), _FIRST_NAMES))
        self._takes_all = False
        count = 0
        while count != len(self.names):  # a name that turns up late may belong to an object that was met earlier
            count, self.holders, self.seen = len(self.names), list[Holder](), set[int]()
            self._follow([function])
        _names_by_class[type(function)] = frozenset(self.names)

    def within_new(self, values: list[Any]) -> list[Holder]:
        """The further places in objects that `forward` has made. Any of their attributes may be for `backward`."""
        count, self._takes_all = len(self.holders), True
        self._follow(values)
        return self.holders[count:]

    def _follow(self, values: list[Any]) -> None:
        pending = deque(values)
        while pending and len(self.holders) < MOST_HOLDERS:
            value = pending.popleft()
            if not isinstance(value, _PLAIN) and id(value) not in self.seen:
                self.seen.add(id(value))
                pending += self._beyond(value)

    def _is_own(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] in self.packages

    def _hold(self, owner: Any, names: Any = None) -> list[Any]:
        self.holders.append(Holder(owner, names))
        return list(self.holders[-1].items().values())

    def _beyond(self, value: Any) -> list[Any]:
        if isinstance(value, dict | list | deque):
            return self._hold(value)
        if isinstance(value, tuple):
            return list(value[:MOST_ITEMS])
        if isinstance(value, CellType):
            return self._hold(value, ["cell_contents"])
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, FunctionType):
            if not self._is_own(value.__module__):
                return [getattr(value, "__wrapped__", None)]
            self.names.update(names_in(value.__code__), texts_in(value.__code__))
            found = self._hold(value.__globals__, globals_in(value.__code__)) + self._hold(value, self.names)
            return [*found, *(value.__closure__ or ()), value.__defaults__]
        if isinstance(value, type):
            return [*self._hold(value, self.names), *value.__bases__] if self._is_own(value.__module__) else []
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] in ("ndgrad", "numpy"):
            return []
        is_plain = isinstance(value, SimpleNamespace) or not is_library(type(value).__module__)
        if self._takes_all and is_plain and hasattr(value, "__dict__"):
            return self._hold(vars(value))
        return [*self._hold(value, self.names), type(value)]
