"""What happens when NumPy's own functions meet an `ndarray`: ours run, so that the result stays on the tape.

For any other function NumPy gets copies, unless that would drop a gradient.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.errors import InvalidType
from ndgrad._core.array import NDArray, ndarray
from ndgrad._core.dtypes import DTYPES
from ndgrad._core.host import to_numpy
from ndgrad._core.tape import is_recording
from ndgrad._core.write import is_live
from ndgrad._ops.np.keywords import shared_keywords
from ndgrad._ops.np.promotion import arrays_among
from ndgrad._ops.np.registry import NumPyOperator
from ndgrad.numpy import _numpy_meanings
from ndgrad.numpy._at import add_at
from ndgrad.numpy._methods import method
from ndgrad.numpy._plain import array

_REDUCTIONS = dict(add="sum", multiply="prod", maximum="max", minimum="min", logical_and="all", logical_or="any")
_UFUNC_METHODS = dict(reduce=_REDUCTIONS, accumulate=dict(add="cumsum", multiply="cumprod"))
_MODULES = {"numpy": "ndgrad.numpy", "numpy.linalg": "ndgrad.numpy.linalg"}


def _each(function: Callable[[Any], Any], kind: Any, value: Any) -> Any:
    """`value` with `function` applied to everything of a `kind` in it."""
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([_each(function, kind, item) for item in value])
    if isinstance(value, dict):
        return {key: _each(function, kind, item) for key, item in value.items()}
    return function(value) if isinstance(value, kind) else value


def _on_host(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    given = list(arrays_among([*args, *kwargs.values()]))
    if is_recording() and any(map(is_live, given)):
        raise InvalidType(
            f"numpy.{name}: ndgrad has no such call, and NumPy would drop a recorded array's gradient; "
            "if that is meant, pass detach() or asnumpy()"
        )

    def copied(x: NDArray) -> numpy.ndarray:
        host = to_numpy(x)
        host.flags.writeable = False  # so that a function which works in place fails, rather than change a copy
        return host

    result = function(*_each(copied, NDArray, args), **_each(copied, NDArray, kwargs))
    if not given or kwargs.get("out") is not None:
        return result
    return _each(lambda x: array(x, ctx=given[0].context) if x.dtype.type in DTYPES else x, numpy.ndarray, result)


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(inspect.unwrap(function))


def _ours(module: str, name: str | None, args: Any, kwargs: dict[str, Any]) -> Callable[..., Any] | None:
    """Our function of that name, if it takes these arguments."""
    function = getattr(sys.modules.get(_MODULES.get(module, "")), name or "", None)
    function = _numpy_meanings.FUNCTIONS.get(module, {}).get(name or "", function)
    out = kwargs.get("out")
    if function is None or not (out is None or list(arrays_among([out]))):
        return None
    if function is getattr(numpy, name or "", None):
        return None
    shared = {"out", *(shared_keywords(function._definition) if isinstance(function, NumPyOperator) else ())}
    try:
        _signature(function).bind(*args, **{key: each for key, each in kwargs.items() if key not in shared})
    except TypeError:
        return None
    return function


@method
def __array_ufunc__(self: ndarray, ufunc: Any, how: str, *inputs: Any, **kwargs: Any) -> Any:
    name, own = ufunc.__name__, kwargs
    if how != "__call__":
        name, own = _UFUNC_METHODS.get(how, {}).get(name), dict(axis=0) | kwargs
    if function := _ours("numpy" if ufunc is getattr(numpy, ufunc.__name__, None) else "", name, inputs, own):
        return function(*inputs, **own)
    if how == "at" and ufunc is numpy.add and isinstance(inputs[0], ndarray):
        return add_at(*inputs)
    if how == "at" and isinstance(inputs[0], NDArray):  # which ignores that its copy is read-only
        raise InvalidType(f"numpy.{ufunc.__name__}.at cannot write into an ndgrad array")
    return _on_host(ufunc.__name__ + f".{how}" * (how != "__call__"), getattr(ufunc, how), inputs, kwargs)


@method
def __array_function__(self: ndarray, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if not all(issubclass(each, NDArray | numpy.ndarray) for each in types):
        return NotImplemented
    if function := _ours(func.__module__, func.__name__, args, kwargs):
        return function(*args, **kwargs)
    return _on_host(func.__name__, func, args, kwargs)
