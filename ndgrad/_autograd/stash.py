"""What a Function's `forward` reads or leaves in shared places, for its `backward` to find.

A second call, or the program, may change those places first. So each call notes what they held, and puts that back
while its `backward` runs.
"""

import contextlib
import itertools
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy

from ndgrad._autograd.places import ABSENT, Holder, PlaceSearch
from ndgrad._base.errors import MXNetError
from ndgrad._base.nests import mapped, within
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import frozen
from ndgrad._core.write import are_copies

_SAMPLED = 1024


class _Sample:
    """Stands for a NumPy array that is too large to copy at each call: its first elements, and some of the others."""

    def __init__(self, array: numpy.ndarray) -> None:
        self.array, self.elements = array, self._taken(array)

    @staticmethod
    def _taken(array: numpy.ndarray) -> bytes:
        return array.flat[:_SAMPLED].tobytes() + array.flat[:: array.size // _SAMPLED + 1].tobytes()

    def holds(self) -> bool:
        return self.elements == self._taken(self.array)


def _copied(value: Any, most_bytes: int) -> Any:
    """What shows a later write into an array, also one within a tuple."""
    if isinstance(value, numpy.ndarray) and not value.dtype.hasobject:
        return value.copy() if value.nbytes <= most_bytes else _Sample(value)
    if type(value) is tuple and any(isinstance(each, NDArray | numpy.ndarray | tuple) for each in value):
        return tuple(_copied(each, most_bytes) for each in value)
    return frozen(value) if isinstance(value, NDArray) else value


def _is_unchanged(value: Any, copy: Any) -> bool:
    if value is copy:
        return True
    if isinstance(copy, _Sample):
        return value is copy.array and copy.holds()
    if isinstance(value, NDArray) and isinstance(copy, NDArray):
        return are_copies(value, copy)
    if isinstance(value, numpy.ndarray) and isinstance(copy, numpy.ndarray):
        return value.shape == copy.shape and value.tobytes() == copy.tobytes()
    if type(value) is tuple and type(copy) is tuple:
        return len(value) == len(copy) and all(map(_is_unchanged, value, copy))
    return False


def _stand_in(copy: Any) -> Any:
    if type(copy) is tuple:
        return tuple(map(_stand_in, copy))
    if isinstance(copy, _Sample) and not copy.holds():
        raise MXNetError(
            f"a NumPy array of shape {copy.array.shape} that a Function uses has changed since its forward, and is too "
            "large to have been copied; keep what backward needs with save_for_backward"
        )
    return copy.array if isinstance(copy, _Sample) else copy


class _ChangedByBackward:
    """The places, each an owner's id and a key, that some `backward` has changed. The calls on the tape hold it."""

    current: Any = staticmethod(lambda: None)

    def __init__(self) -> None:
        self.places: set[tuple[int, Any]] = set()

    @classmethod
    def shared(cls) -> "_ChangedByBackward":
        found = cls.current() or cls()
        cls.current = weakref.ref(found)
        return found


class _Stored(NamedTuple):
    """What `forward` has put in a place."""

    holder: Holder
    key: Any
    value: Any
    is_appended: bool


class _Read(NamedTuple):
    """What `forward` found in a place. Unlike the array itself, a `copy` keeps no earlier graph alive."""

    holder: Holder
    key: Any
    copy: Any
    length: int | None  # of a list, whose positions mean nothing once that changes


def _length(holder: Holder) -> int | None:
    return len(holder.owner) if isinstance(holder.owner, list | deque) else None


class Stash:
    """Make one before `forward` runs, and `close` it afterwards. `values` then has copies of what `forward` left."""

    def __init__(self, function: Any, inputs: tuple[Any, ...]) -> None:
        self._most_bytes = 2**16 + 128 * sum(each.size for each in within(list(inputs), NDArray))
        self._search: Any = PlaceSearch(function)
        self._before = [
            (holder, {key: (value, _copied(value, self._most_bytes)) for key, value in holder.items().items()})
            for holder in self._search.holders
        ]
        self._of_backward = _ChangedByBackward.shared()
        self._left: list[_Stored] = []
        self._read: list[_Read] = []
        self.values: list[Any] = []

    def close(self, attributes: list[Any]) -> None:
        """`attributes` are those that `forward` set on its instance."""
        for holder, before in self._before:
            self._compare(holder, before)
        for holder in self._search.within_new(within(attributes + [each.value for each in self._left], None)):
            self._read += [_Read(holder, key, self._copy(x), _length(holder)) for key, x in holder.items().items()]
        self._before, self._search = [], None

    def _copy(self, value: Any) -> Any:
        return _copied(value, self._most_bytes)

    def _compare(self, holder: Holder, before: dict[Any, tuple[Any, Any]]) -> None:
        items = holder.items()
        has_grown = _length(holder) is not None and items.keys() != before.keys()  # a stack or a queue
        for key, value in items.items():
            old, copy = before.get(key, (ABSENT, None))
            if old is not value or not _is_unchanged(value, copy):
                self._left.append(_Stored(holder, key, value, old is ABSENT and has_grown))
                self.values.append(mapped(self._copy, value, None))
            elif not has_grown and (not isinstance(key, str) or key in self._search.names):
                self._read.append(_Read(holder, key, copy, _length(holder)))

    @contextlib.contextmanager
    def restored(self, values: list[Any] | None = None) -> Iterator[None]:
        """A block in which each place is as `forward` left it. `values` stand in for `self.values`."""
        with contextlib.ExitStack() as stack:
            intact = []
            for read in self._read:
                if read.length != _length(read.holder) or (id(read.holder.owner), read.key) in self._of_backward.places:
                    continue
                if _is_unchanged(read.holder.get(read.key), read.copy):
                    intact.append(read)
                else:
                    stack.enter_context(_replaced(read.holder, read.key, _stand_in(read.copy)))
            lists: dict[Holder, list[tuple[Any, Any]]] = {}
            for left, copy in zip(self._left, values or self.values, strict=True):
                is_intact = not values and all(map(_is_unchanged, within(left.value, None), within(copy, None)))
                wanted = left.value if is_intact else mapped(_stand_in, copy, None)
                if left.is_appended:
                    lists.setdefault(left.holder, []).append((left.value, wanted))
                elif left.holder.get(left.key) is not wanted:
                    stack.enter_context(_replaced(left.holder, left.key, wanted))
            for holder, appended in lists.items():
                place = max(each.key for each in self._left if each.holder is holder)
                stack.enter_context(_ending_with(holder, appended, place))
            yield
            changed = [each for each in intact if not _is_unchanged(each.holder.get(each.key), each.copy)]
            self._of_backward.places.update((id(each.holder.owner), each.key) for each in changed)


@contextlib.contextmanager
def _replaced(holder: Holder, key: Any, value: Any) -> Iterator[None]:
    """What `backward` itself removes or sets stays so. What it adds to a counter is added to the present count."""
    present = holder.get(key)
    if present is not ABSENT:
        holder.set(key, value)
    try:
        yield
    finally:
        after = holder.get(key)
        if present is not ABSENT and after is value:
            holder.set(key, present)
        elif type(present) is type(value) is type(after) is int and after != present:
            holder.set(key, present + after - value)


@contextlib.contextmanager
def _ending_with(holder: Holder, appended: list[tuple[Any, Any]], place: int) -> Iterator[None]:
    """Hides what later calls appended to a list.

    `appended` pairs each item of this call with its stand-in. The last was at `place`, and may have moved since.
    """
    items, last = holder.owner, appended[-1][0]
    places = itertools.chain([place] * (place < len(items)), reversed(range(len(items))))
    end = next((at + 1 for at in places if items[at] is last), 0)
    start = end - len(appended)
    hidden = _cut(items, end if start >= 0 else 0)
    try:
        with contextlib.ExitStack() as stack:
            if start < 0:  # an earlier pass took them away, so the list holds only those of other calls
                items.extend(wanted for _, wanted in appended)
                stack.callback(items.clear)
            else:
                for at, (_, wanted) in enumerate(appended, start):
                    stack.enter_context(_replaced(holder, at, wanted))
            yield
            if 0 < len(items) < end and items[-1] is appended[-1][1]:
                raise MXNetError("a Function's backward took from a list what another call had left; use a stack")
    finally:
        items.extend(hidden)


def _cut(items: Any, length: int) -> list[Any]:
    if isinstance(items, deque):
        return [items.pop() for _ in range(len(items) - length)][::-1]
    tail, items[length:] = items[length:], []
    return tail
