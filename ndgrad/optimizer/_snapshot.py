"""States and settings as JSON and a list of arrays. Reading fills in existing objects, and so runs no code of a file's.

A value is a JSON scalar, or a list of a tag and what that tag needs.
"""

import inspect
from typing import Any

import numpy

from ndgrad import lr_scheduler
from ndgrad._base.errors import InvalidType
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import kind_of

_SEQUENCES = dict(list=list, tuple=tuple)
_NOT_SAVED = "param_dict", "sym_info"  # they describe the network, which the program builds again


class Writer:
    def __init__(self) -> None:
        self.arrays: list[NDArray] = []
        self._open: set[int] = set()

    def data(self, value: Any, lenient: bool = False) -> Any:
        """What is not data is refused; if `lenient`, the reader is told to keep its own instead."""
        if isinstance(value, numpy.generic | numpy.ndarray) and kind_of(value.dtype) in "biuf":
            return ["numpy", value.dtype.name, [*value.shape], value.tolist(), isinstance(value, numpy.generic)]
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, NDArray):
            self.arrays.append(value)
            return ["array", len(self.arrays) - 1]
        if type(value) in (list, tuple):
            return [type(value).__name__, [self.data(each, lenient) for each in value]]
        if isinstance(value, dict):
            return ["dict", [[self.data(key), self.data(each, lenient)] for key, each in value.items()]]
        if not lenient:
            raise InvalidType(f"cannot save a state of type {type(value).__name__}; use arrays, numbers and containers")
        is_scheduler = callable(value) and hasattr(value, "__dict__") and not inspect.isroutine(value)
        if is_scheduler and not inspect.isclass(value) and id(value) not in self._open:
            return self.settings(value)
        return ["own", type(value).__name__]

    def settings(self, owner: Any) -> Any:
        """The attributes of an optimizer or a scheduler."""
        self._open.add(id(owner))
        saved = {name: self.data(each, True) for name, each in vars(owner).items() if name not in _NOT_SAVED}
        self._open.remove(id(owner))
        return ["object", type(owner).__name__, saved]


class Reader:
    def __init__(self, arrays: list[NDArray]) -> None:
        self._arrays = arrays
        self._changes: list[tuple[Any, dict[str, Any]]] = []

    def value(self, saved: Any, present: Any = None) -> Any:
        """`present` is what the program now has in this place. Objects change only at `commit`."""
        match saved:
            case None | int() | float() | str():
                return saved
            case ["array", int(at)]:
                array = self._arrays[at]
                return array.as_in_context(present.context) if isinstance(present, NDArray) else array
            case ["numpy", str(dtype), list(shape), elements, is_scalar]:
                values = numpy.array(elements, dtype).reshape(shape)
                return values[()] if is_scalar else values
            case ["list" | "tuple" as kind, list(items)]:
                own = dict(enumerate(present)) if isinstance(present, list | tuple) else {}
                return _SEQUENCES[kind](self.value(each, own.get(at)) for at, each in enumerate(items))
            case ["dict", list(pairs)]:
                own = present if isinstance(present, dict) else {}
                keyed = {self.value(key): each for key, each in pairs}
                return {key: self.value(each, own.get(key)) for key, each in keyed.items()}
            case ["own", str(kind)]:
                return _of_kind(kind, present)
            case ["named", str(name)]:  # only from MXNet's files
                if getattr(present, "__name__", None) != name:
                    raise ValueError(
                        f"the saved optimizer had {name} where this one does not; build it as it was saved"
                    )
                return present
            case ["object", str(kind), dict(attributes)]:
                if kind in lr_scheduler.__all__ and type(present).__name__ != kind:
                    present = object.__new__(getattr(lr_scheduler, kind))
                held = vars(_of_kind(kind, present))
                self._changes.append((present, {key: self.value(it, held.get(key)) for key, it in attributes.items()}))
                return present
        raise TypeError(f"unknown entry {str(saved)[:60]}")

    def commit(self) -> None:
        for owner, attributes in self._changes:
            vars(owner).update(attributes)


def _of_kind(kind: str, present: Any) -> Any:
    if type(present).__name__ != kind:
        found = "none" if present is None else f"a {type(present).__name__}"
        raise ValueError(f"the saved optimizer had a {kind} where this one has {found}; build it as it was saved")
    return present
