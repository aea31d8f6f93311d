"""A record of a value, which shows whether that has been replaced or changed in place since."""

import argparse
import collections
import enum
import functools
import numbers
import types
from typing import Any

import numpy

from ndgrad._base.bytecode import is_library
from ndgrad._base.errors import Refused
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import frozen
from ndgrad._core.write import are_copies
from ndgrad.context import Context
from ndgrad.gluon._parameter import Parameter
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.symbol import Symbol

_DEPTH = 8  # of containers and objects within each other
_MOST_ITEMS = 4096  # of one container or NumPy array, and of all objects' attributes; each call compares them


class Opaque:
    """A snapshot does not look inside it."""


_OPAQUE = str, int, float, enum.Enum, types.FunctionType, Context, Symbol, Parameter, ParameterDict, Opaque
RECORDS = types.SimpleNamespace, argparse.Namespace


def is_setting(value: Any) -> bool:
    if isinstance(value, tuple):
        return len(value) <= _MOST_ITEMS and all(map(is_setting, value))
    return value is None or isinstance(value, numbers.Number | str)


def _settings_of(owner: Any) -> dict[str, Any]:
    """Of a class or a module."""
    spaces = [each for each in getattr(owner, "__mro__", [owner]) if not is_library(getattr(each, "__module__", ""))]
    items = [item for each in reversed(spaces) for item in vars(each).items()]
    return {name: value for name, value in items if name[:2] != "__" and is_setting(value)}


def _fields_of(value: Any) -> dict[str, Any] | None:
    """What a trace may have read through an object. From a library's, such as a logger, too much can be reached."""
    if isinstance(value, types.MethodType):
        return dict(owner=value.__self__)
    if isinstance(value, functools.partial):
        return dict(function=value.func, arguments=value.args, keywords=value.keywords)
    if isinstance(value, type | types.ModuleType):
        module = value.__module__ if isinstance(value, type) else value.__name__
        return None if is_library(module) else _settings_of(value)
    if is_library(type(value).__module__) and not isinstance(value, RECORDS):
        return None
    slots = [x for each in type(value).__mro__ for x in vars(each).values() if type(x) is types.MemberDescriptorType]
    in_slots = {each.__name__: getattr(value, each.__name__, None) for each in slots if each.__name__[:2] != "__"}
    return _settings_of(type(value)) | in_slots | dict(getattr(value, "__dict__", {}))


class _Unchanged:
    """Equal to a value for which `test` holds."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, test: Any) -> None:
        self.test = test

    def __eq__(self, other: object) -> bool:
        return bool(self.test(other))


def _host_elements(array: numpy.ndarray) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.tobytes()


def _same_array(array: NDArray) -> _Unchanged:
    copy = frozen(array)  # which shares its memory until a write
    return _Unchanged(lambda other: type(other) is type(array) and are_copies(copy, other))


class _Copier:
    def __init__(self) -> None:
        self.fields_left = _MOST_ITEMS

    def copy(self, value: Any, depth: int) -> Any:
        """Something that equals `value` until that changes. It is `value` itself if no change to that can be seen."""
        if not depth or value is None or isinstance(value, _OPAQUE):
            return value
        if isinstance(value, NDArray):
            return _same_array(value)
        if isinstance(value, numpy.ndarray):
            if value.size > _MOST_ITEMS:
                return _Unchanged(lambda other: other is value)
            elements = _host_elements(value)
            return _Unchanged(lambda other: type(other) is type(value) and _host_elements(other) == elements)
        if isinstance(value, dict | list | tuple | set | collections.deque):
            if (length := len(value)) > _MOST_ITEMS:
                return _Unchanged(lambda other: other is value and len(value) == length)
            return self._container(value, depth)
        if self.fields_left <= 0 or (fields := _fields_of(value)) is None:
            return value
        self.fields_left -= len(fields)
        saved = self._container(fields, depth)
        return _Unchanged(lambda other: (other is value or other == value) and saved == _fields_of(other))

    def _container(self, value: Any, depth: int) -> Any:
        if isinstance(value, dict):
            kind = collections.OrderedDict if isinstance(value, collections.OrderedDict) and len(value) > 1 else dict
            return kind([(key, self.copy(each, depth - 1)) for key, each in list(value.items())])
        if isinstance(value, set):
            return set(value)
        items = [self.copy(each, depth - 1) for each in value]
        if isinstance(value, tuple):
            return value if all(a is b for a, b in zip(items, value, strict=True)) else tuple(items)
        return items if isinstance(value, list) else collections.deque(items)


class Snapshot:
    """`copy == value` is a quick test, in C for plain containers, that `value` has not been changed in place."""

    def __init__(self, value: Any) -> None:
        self.kind, self.copy = type(value), _Copier().copy(value, _DEPTH)
        self.is_mutable = self.copy is not value

    def matches(self, value: Any) -> bool:
        if isinstance(value, Symbol):  # whose == makes a node
            return value is self.copy
        try:
            return type(value) is self.kind and (value is self.copy or bool(self.copy == value))
        except Refused:
            raise
        except Exception:  # an array or a symbol has taken an item's place, and == gives no truth
            return False
