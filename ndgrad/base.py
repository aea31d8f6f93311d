"""MXNet's base error, its groups of Python types, and the small helpers that libraries import from here."""

import ctypes as _ctypes
import os as _os
from collections.abc import Callable as _Callable
from typing import Any as _Any

import numpy as _numpy

from ndgrad._base.errors import MXNetError, NotImplementedForSymbol, NotSupportedForSparseNDArray

__all__ = ["MXNetError", "NotImplementedForSymbol", "NotSupportedForSparseNDArray", "data_dir"]
__all__ += ["integer_types", "numeric_types", "string_types"]

numeric_types = (float, int, _numpy.generic)
integer_types = (int, _numpy.int32, _numpy.int64)
string_types = (str,)
basestring, long = str, int
mx_real_t = _numpy.float32
mx_int, mx_uint, mx_int64, mx_float = _ctypes.c_int, _ctypes.c_uint, _ctypes.c_int64, _ctypes.c_float
NDArrayHandle = _ctypes.c_void_p  # to which a monitor's callback casts its array

error_types: dict[str, type] = {
    each.__name__: each
    for each in (NotImplementedForSymbol, ValueError, TypeError, AttributeError, IndexError, NotImplementedError)
}


def register_error(func_name: _Any = None, cls: type | None = None) -> _Any:
    """List an error class in `error_types`, by `func_name` or its own name. This can decorate the class."""
    if isinstance(func_name, type):
        func_name, cls = None, func_name
    if cls is None:
        return lambda cls: register_error(func_name, cls)
    error_types[func_name or cls.__name__] = cls
    return cls


def data_dir_default() -> str:
    return _os.path.join(_os.path.expanduser("~"), ".mxnet")


def data_dir() -> str:
    """The folder of downloaded models and datasets: `MXNET_HOME`, or else `~/.mxnet`."""
    return _os.environ.get("MXNET_HOME") or data_dir_default()


def py_str(x: bytes) -> str:
    return x.decode("utf-8")


def _as_list(obj: _Any) -> _Any:
    """A list or tuple as it is, and anything else as a list of one."""
    return obj if isinstance(obj, list | tuple) else [obj]


class _NullType:
    def __repr__(self) -> str:
        return "_Null"

    def __reduce__(self) -> str:
        return "_Null"


_Null = _NullType()  # a default that tells an argument which was left out from one that is None


class classproperty:
    """Decorate a method that computes an attribute from the class."""

    def __init__(self, func: _Callable[[_Any], _Any]) -> None:
        self.fget = getattr(func, "__func__", func)

    def __get__(self, instance: object, owner: type | None = None) -> _Any:
        return self.fget(owner or type(instance))


def with_metaclass(meta: type, *bases: type) -> type:
    """A base for a class that is to have `bases` and the metaclass `meta`."""

    class Placeholder(type):
        def __new__(cls, name: str, given: tuple[type, ...], members: dict[str, _Any]) -> _Any:
            return meta(name, bases, members)

    return type.__new__(Placeholder, "placeholder", (), {})
