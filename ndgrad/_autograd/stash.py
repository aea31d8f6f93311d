"""What a Function's `forward` leaves for its `backward` in shared places: globals, closures, containers, other objects.

A second call would overwrite those before the first one's `backward` reads them. So each call notes what it left there,
and puts that back while its `backward` runs.
"""

import contextlib
import itertools
import weakref
from collections import deque
from collections.abc import Iterator
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy

from ndgrad._bytecode import names_in
from ndgrad._core.array import NDArray
from ndgrad._core.engine import frozen
from ndgrad._core.write import are_copies
from ndgrad._nests import mapped, within

MOST_ITEMS = 64  # of a container, only the newest are looked at
MOST_HOLDERS = 256
_ABSENT = object()
_PLAIN = (int, float, str, bytes, type(None), NDArray, numpy.ndarray, numpy.generic)


class _Holder:
    """Something with values under keys: a dict, a list, a closure's cell, or an object with the attributes `names`."""

    def __init__(self, owner: Any, names: Any = None) -> None:
        self.owner, self.names = owner, names

    def items(self) -> dict[Any, Any]:
        owner = self.owner
        if isinstance(owner, list | deque):
            return {at: owner[at] for at in range(max(len(owner) - MOST_ITEMS, 0), len(owner))}
        if self.names is None:
            return dict(itertools.islice(reversed(owner.items()), MOST_ITEMS))
        return {name: value for name in self.names if (value := self.get(name)) is not _ABSENT}

    def get(self, key: Any) -> Any:
        owner = self.owner
        if isinstance(owner, list | deque):
            return owner[key] if key < len(owner) else _ABSENT
        if isinstance(owner, dict):
            return owner.get(key, _ABSENT)
        if isinstance(owner, CellType):
            return owner.cell_contents if owner != CellType() else _ABSENT
        if key in getattr(type(owner), "__slots__", ()):
            return getattr(owner, key, _ABSENT)
        return getattr(owner, "__dict__", {}).get(key, _ABSENT)  # `getattr` would run properties

    def set(self, key: Any, value: Any) -> None:
        owner = self.owner
        if isinstance(owner, list | deque | dict):
            owner[key] = value
        elif isinstance(owner, CellType | type) or key in getattr(type(owner), "__slots__", ()):
            setattr(owner, key, value)
        else:
            vars(owner)[key] = value


class _Search:
    """Follows the names in the code of a Function, and of what it calls in its own package."""

    def __init__(self, function: Any) -> None:
        self.packages = {each.__module__.partition(".")[0] for each in type(function).__mro__} - {"ndgrad", "builtins"}
        self.names = {"forward"}
        count = 0
        while count != len(self.names):  # a name that turns up late may belong to an object that was met earlier
            count, self.holders, self.seen = len(self.names), list[_Holder](), set[int]()
            pending = deque([function])
            while pending and len(self.holders) < MOST_HOLDERS:
                value = pending.popleft()
                if not isinstance(value, _PLAIN) and id(value) not in self.seen:
                    self.seen.add(id(value))
                    pending += self._beyond(value)

    def _is_own(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] in self.packages

    def _hold(self, owner: Any, names: Any = None) -> list[Any]:
        self.holders.append(_Holder(owner, names))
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
            self.names |= (names := set(names_in(value.__code__)))
            found = self._hold(value.__globals__, names) + self._hold(value, self.names)
            return [*found, *(value.__closure__ or ()), value.__defaults__]
        if isinstance(value, type):
            return [*self._hold(value, self.names), *value.__bases__] if self._is_own(value.__module__) else []
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] in ("ndgrad", "numpy"):
            return []
        return [*self._hold(value, self.names), type(value)]


def _copied(value: Any, most_bytes: int) -> Any:
    """What shows a later write into an array. A NumPy array far larger than the call's own is taken for a constant."""
    if isinstance(value, numpy.ndarray):
        return value.copy() if value.nbytes <= most_bytes and not value.dtype.hasobject else value
    return frozen(value) if isinstance(value, NDArray) else value


def _is_unchanged(value: Any, copy: Any) -> bool:
    if value is copy:
        return True
    if isinstance(value, numpy.ndarray):
        return value.shape == copy.shape and value.tobytes() == copy.tobytes()
    return not isinstance(value, NDArray) or are_copies(value, copy)


class _Overwritten:
    """The places, each an owner's id and a key, that some `forward` has overwritten. The calls on the tape hold it."""

    current: Any = staticmethod(lambda: None)

    def __init__(self) -> None:
        self.places: set[tuple[int, Any]] = set()

    @classmethod
    def shared(cls) -> "_Overwritten":
        found = cls.current() or cls()
        cls.current = weakref.ref(found)
        return found


class _Entry(NamedTuple):
    holder: _Holder
    key: Any
    value: Any
    is_appended: bool = False


class Stash:
    """Make one before `forward` runs, and `close` it afterwards. `values` then has copies of what `forward` left."""

    def __init__(self, function: Any, inputs: tuple[Any, ...]) -> None:
        self._most_bytes = 2**16 + 128 * sum(each.size for each in within(list(inputs), NDArray))
        self._before = [
            (holder, {key: (value, _copied(value, self._most_bytes)) for key, value in holder.items().items()})
            for holder in _Search(function).holders
        ]
        self._overwritten = _Overwritten.shared()
        self._changed: list[_Entry] = []
        self._others: list[_Entry] = []  # `forward` may have set one to the value that it had
        self.values: list[Any] = []

    def close(self) -> None:
        for holder, before in self._before:
            for key, value in holder.items().items():
                old, copy = before.get(key, (_ABSENT, None))
                if old is value and _is_unchanged(value, copy):
                    self._others.append(_Entry(holder, key, value))
                    continue
                is_appended = old is _ABSENT and isinstance(holder.owner, list | deque)
                self._changed.append(_Entry(holder, key, value, is_appended))
                self.values.append(mapped(lambda each: _copied(each, self._most_bytes), value, None))
                if old is not _ABSENT:
                    self._overwritten.places.add((id(holder.owner), key))
        self._before = []

    @contextlib.contextmanager
    def restored(self, values: list[Any] | None = None) -> Iterator[None]:
        """A block in which each place is as `forward` left it. `values` stand in for `self.values`."""
        with contextlib.ExitStack() as stack:
            for entry in self._others:
                if (id(entry.holder.owner), entry.key) in self._overwritten.places:
                    stack.enter_context(_replaced(entry.holder, entry.key, entry.value))
            lists: dict[_Holder, list[tuple[Any, Any]]] = {}
            for entry, copy in zip(self._changed, values or self.values, strict=True):
                wanted = copy if values or not _is_unchanged(entry.value, copy) else entry.value
                if entry.is_appended:
                    lists.setdefault(entry.holder, []).append((entry.value, wanted))
                elif entry.holder.get(entry.key) is not wanted:
                    stack.enter_context(_replaced(entry.holder, entry.key, wanted))
            for holder, appended in lists.items():
                stack.enter_context(_ending_with(holder, appended))
            yield


@contextlib.contextmanager
def _replaced(holder: _Holder, key: Any, value: Any) -> Iterator[None]:
    """What `backward` itself removes or sets stays so."""
    present = holder.get(key)
    if present is not _ABSENT:
        holder.set(key, value)
    try:
        yield
    finally:
        if present is not _ABSENT and holder.get(key) is value:
            holder.set(key, present)


@contextlib.contextmanager
def _ending_with(holder: _Holder, appended: list[tuple[Any, Any]]) -> Iterator[None]:
    """Hides what later calls appended to a list. `appended` pairs each item of this call with its stand-in."""
    items = holder.owner
    end = next((at + 1 for at in reversed(range(len(items))) if items[at] is appended[-1][0]), 0)
    start = end - len(appended)
    hidden = [items.pop() for _ in range(len(items) - (end if start >= 0 else 0))]
    try:
        with contextlib.ExitStack() as stack:
            if start < 0:  # an earlier pass took them away, so the list holds only those of other calls
                items.extend(wanted for _, wanted in appended)
                stack.callback(items.clear)
            else:
                for at, (_, wanted) in enumerate(appended, start):
                    stack.enter_context(_replaced(holder, at, wanted))
            yield
    finally:
        items.extend(reversed(hidden))
