"""A record of a value, which shows whether that has been replaced or changed in place since."""

import argparse
import collections
import dataclasses
import enum
import types
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad.context import Context
from ndgrad.gluon._parameter import Parameter
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.symbol import Symbol

_DEPTH = 8  # of containers within each other
_DEPTH_IN_OBJECTS = 2  # from one that is no plain record, such as a logger, much of the program may be reached


class Opaque:
    """A snapshot does not look inside it."""


_OPAQUE = (
    *(str, int, float, enum.Enum, type, types.ModuleType, types.FunctionType, types.MethodType),
    *(Context, Symbol, Parameter, ParameterDict, Opaque),
)


class _Elements:
    """Equal to an array with the same elements."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, array: Any) -> None:
        self.kind, self.elements = type(array), self._of(array)

    @staticmethod
    def _of(array: Any) -> tuple[Any, ...]:
        host = array.asnumpy() if isinstance(array, NDArray) else array
        return host.shape, host.dtype, host.tobytes()

    def __eq__(self, other: object) -> bool:
        return type(other) is self.kind and self.elements == self._of(other)


class _Fields:
    """Equal to an equal object, while its attributes are as they were."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Any, depth: int) -> None:
        is_record = dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace | argparse.Namespace)
        self.value, self.fields = value, _copy(vars(value), depth if is_record else min(depth, _DEPTH_IN_OBJECTS))

    def __eq__(self, other: object) -> bool:
        return bool((other is self.value or other == self.value) and self.fields == vars(other))


def _copy(value: Any, depth: int) -> Any:
    """Something that equals `value` until that changes. It is `value` itself if no change to that can be seen."""
    if not depth or isinstance(value, _OPAQUE):
        return value
    if isinstance(value, dict):
        kind = collections.OrderedDict if isinstance(value, collections.OrderedDict) and len(value) > 1 else dict
        return kind([(key, _copy(each, depth - 1)) for key, each in list(value.items())])
    if isinstance(value, list | tuple | collections.deque):
        items = [_copy(each, depth - 1) for each in value]
        if isinstance(value, tuple):
            return value if all(a is b for a, b in zip(items, value, strict=True)) else tuple(items)
        return items if isinstance(value, list) else collections.deque(items)
    if isinstance(value, set):
        return set(value)
    if isinstance(value, NDArray | numpy.ndarray):
        return _Elements(value)
    return _Fields(value, depth - 1) if type(getattr(value, "__dict__", None)) is dict else value


class Snapshot:
    """`copy == value` is a quick test, in C for plain containers, that `value` has not been changed in place."""

    def __init__(self, value: Any) -> None:
        self.kind, self.copy = type(value), _copy(value, _DEPTH)
        self.is_mutable = self.copy is not value

    def matches(self, value: Any) -> bool:
        if isinstance(value, Symbol):  # whose == makes a node
            return value is self.copy
        try:
            return type(value) is self.kind and (value is self.copy or bool(self.copy == value))
        except Exception:  # an array or a symbol has taken an item's place, and == gives no truth
            return False
