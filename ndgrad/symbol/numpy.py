"""The functions of `np`, on symbols."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy as _numpy

from ndgrad._ops.np.einsum import arguments as _einsum_arguments
from ndgrad._ops.np.promotion import checked_source as _checked_source
from ndgrad._ops.np.promotion import listed_dtype as _listed_dtype
from ndgrad.numpy._plain import NAMES as _PLAIN
from ndgrad.symbol import _numpy as _symbols
from ndgrad.symbol._numpy import _Symbol

if _TYPE_CHECKING:
    from ndgrad._stubs.symbol_numpy import *  # noqa: F403

globals().update({name: each for name, each in _PLAIN.items() if isinstance(each, type) or not callable(each)})
globals().update(_symbols.functions("np"))
linalg, random = _symbols.namespace("np.linalg"), _symbols.namespace("np.random")


def nan_to_num(x: _Symbol, copy: bool = True, *args: _Any, **kwargs: _Any) -> _Symbol:
    """See `np.nan_to_num`. A graph changes nothing in place, so it always copies."""
    return _symbols.find("_nan_to_num")(x, *args, **kwargs)


def einsum(*operands: _Any, optimize: _Any = False, **kwargs: _Any) -> _Symbol:
    """See `np.einsum`."""
    return _symbols.find("_einsum")(*_einsum_arguments(operands, optimize), **kwargs)


def array(object: _Any, dtype: _Any = None, ctx: _Any = None) -> _Any:
    """See `np.array`. The graph holds the values as text, so this is for small constants."""
    if isinstance(object, _Symbol):
        return object.copy() if dtype is None else object.astype(dtype)
    if isinstance(object, list | tuple) and _symbols.symbols_among(object) and dtype is not None:
        return _symbols.find("stack")([array(each, dtype) for each in object])
    if dtype is None and (isinstance(object, _numpy.ndarray) or _symbols.symbols_among(object)):
        return _symbols.as_symbol(object, ())
    return _symbols.constant(_checked_source(object), _listed_dtype(object) if dtype is None else dtype)


asarray = asanyarray = ascontiguousarray = array
_op = _symbol = _import_module(__name__)  # MXNet's files for these names
