"""What hooks and monitors are given. MXNet documents text and arrays, but passes bytes and the handles of its C API.

Programs are written for either, so each value here serves as both.
"""

import ctypes
import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray, define_special
from ndgrad._core.composite import as_dense
from ndgrad._core.dispatch import frozen
from ndgrad._core.scopes import ModeScope
from ndgrad._graph.ir import Node

_handles = itertools.count(1)
_by_handle: weakref.WeakValueDictionary[int, NDArray] = weakref.WeakValueDictionary()


def _encoded(value: Any) -> Any:
    return tuple(map(_encoded, value)) if type(value) is tuple else value.encode() if type(value) is str else value


class Name(bytes):
    """It also prints as its text, and can be compared with text."""

    def __str__(self) -> str:
        return self.decode()

    def __hash__(self) -> int:
        return hash(self.decode())

    def __eq__(self, other: object) -> bool:
        return super().__eq__(_encoded(other))

    def __ne__(self, other: object) -> bool:
        return super().__ne__(_encoded(other))

    def __contains__(self, part: Any) -> bool:
        return super().__contains__(_encoded(part))

    def startswith(self, prefix: Any, *bounds: Any) -> bool:
        return super().startswith(_encoded(prefix), *bounds)

    def endswith(self, suffix: Any, *bounds: Any) -> bool:
        return super().endswith(_encoded(suffix), *bounds)


class MonitoredArray(NDArray):
    """`ctypes.cast` takes it for a handle, from which `NDArray(handle)` makes an array for as long as this lives."""

    def __init__(self, array: NDArray) -> None:
        super().__init__(None)  # type: ignore[call-arg]
        self._become(frozen(as_dense(array)))
        handle = next(_handles)
        _by_handle[handle], self._as_parameter_ = self, ctypes.c_void_p(handle)


def _from_handle(handle: Any = None, writable: bool = True, **unknown: Any) -> NDArray:
    """A lazy copy, so a write is harmless."""
    handle = getattr(handle, "_as_parameter_", handle)
    if unknown or not isinstance(handle, ctypes.c_void_p):
        raise InvalidType("an array cannot be constructed directly; use nd.array or np.array")
    if (array := _by_handle.get(handle.value or 0)) is None:
        raise InvalidValue("this handle is no array's any more; make the NDArray inside the callback")
    return frozen(array)


define_special("from_handle", _from_handle)


def show(callback: Callable[..., Any], arrays: Iterable[tuple[str, NDArray]], *more_names: str) -> None:
    """Call `callback(name, *more_names, array)` for each, off the tape."""
    with ModeScope(False, False):
        for name, array in arrays:
            callback(*[Name(each.encode()) for each in (name, *more_names)], MonitoredArray(array))


def call_op_hook(
    callback: Callable[..., Any], with_inputs: bool, node: Node, inputs: list[NDArray], outputs: list[NDArray]
) -> None:
    assert node.call
    show(callback, node.named_arrays(inputs if with_inputs else [], outputs), node.call.schema.name)
