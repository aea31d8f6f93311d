"""A Python number beside an array of integers, whose dtype may not hold it."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, INTEGER_RANGES
from ndgrad._ops.shared.conversion import fits
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout

Function = Callable[..., NDArray]
Operand = NDArray | float
Relation = Callable[[float, float], bool]

_RELATIONS: dict[Function, Relation] = {
    prim.equal: operator.eq, prim.not_equal: operator.ne, prim.less: operator.lt, prim.less_equal: operator.le,
    prim.greater: operator.gt, prim.greater_equal: operator.ge,
}  # fmt: skip
_LOGICAL = prim.logical_and, prim.logical_or, prim.logical_xor
_WRAPPING = prim.add, prim.subtract, prim.multiply  # wrapping the number first gives what wrapping the result would


def _parts(a: Operand, b: Operand) -> tuple[NDArray, float]:
    return (a, b) if isinstance(a, NDArray) else (b, a)  # type: ignore[return-value]


def compared(relation: Relation, a: Operand, b: Operand) -> NDArray:
    """The exact relation between integers and any number, as 0 and 1 in the dtype of the integers."""
    x, number = _parts(a, b)
    low, high = INTEGER_RANGES[x._type]

    def holds(element: int) -> bool:
        return relation(element, number) if x is a else relation(number, element)

    # The answer is one for all elements below the number, and one for all above it.
    nearest = math.floor(min(max(number, low), high)) if number == number else 0
    below, at, above = holds(low), holds(nearest), holds(high)
    result = prim.where(prim.greater(x, nearest), int(above), int(below))
    return result if at == below else prim.where(prim.equal(x, nearest), int(at), result)


def _limited(extreme: Function, x: NDArray, number: float) -> NDArray:
    """A fraction is truncated, as the result would be. A bound that no element can pass changes nothing."""
    low, high = INTEGER_RANGES[x._type]
    bound = max(number, low) if extreme is prim.maximum else min(number, high)
    if not low - 1 < bound < high + 1:
        raise ValueError(f"{number!r} does not fit in {x._type.__name__}; use astype")
    return extreme(x, bound)


def dtypes_with_number(p: Any, given: list[Any]) -> list[Any]:
    """For the `result_dtypes` of an operator that calls `with_number`."""
    return [numpy.int64 if given[0] is numpy.bool_ else None]


def with_number(function: Function, a: Operand, b: Operand) -> NDArray:
    """`function(a, b)` in `nd`, for an array and a number. The result has the array's dtype, or int64 for bools."""
    if (a if isinstance(a, NDArray) else b)._type in FLOATS:  # type: ignore[union-attr]
        return function(a, b)
    x, number = _parts(a, b)
    first, x = x is a, layout.cast(x, numpy.int64) if x._type is numpy.bool_ else x

    def operands(array: NDArray, value: float) -> tuple[Operand, Operand]:
        return (array, value) if first else (value, array)

    whole = number % 1 == 0
    if whole and fits(number, x._type):
        return function(*operands(x, number))
    if function in _RELATIONS:
        return compared(_RELATIONS[function], *operands(x, number))
    if function in _LOGICAL:
        return function(x, 1)
    if function in (prim.maximum, prim.minimum):
        return _limited(function, x, number)
    low, high = INTEGER_RANGES[x._type]
    always_wraps = function in _WRAPPING and abs(number) > high - low and (first or function is not prim.subtract)
    if not whole or always_wraps:
        raise ValueError(f"{number!r} does not fit in {x._type.__name__}, the dtype of the result; use astype")
    if function in _WRAPPING:
        return function(*operands(x, number))
    return layout.astype(function(*operands(layout.astype(x, numpy.int64), number)), x._type)
