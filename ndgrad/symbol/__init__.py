"""MXNet's `sym`: graphs of the operators that `nd` has."""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from ndgrad.symbol import _functions, _internal, _methods, op, random  # noqa: F401
from ndgrad.symbol._symbol import Symbol, load, load_json

__all__ = ["Symbol", "load", "load_json", "op", "random"]

globals().update(op._ALL | _functions.FUNCTIONS)
__all__ += [*op._ALL | _functions.FUNCTIONS]
Symbol.__module__ = load.__module__ = load_json.__module__ = __name__  # pickles name `load_json`

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any: ...
