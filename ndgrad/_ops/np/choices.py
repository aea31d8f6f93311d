"""Elementwise functions that choose, limit, round or compare."""

import math
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, INTEGER_RANGES, compute_dtype, float_info
from ndgrad._ops.definition import FIRST
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import Operand, as_array, converted, precise, promoted, result_dtype, truth
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, is_number, node
from ndgrad._ops.shared.indexing import true_positions
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout

_NUMBERS = int, float


def choose(condition: NDArray, x: Operand, y: Operand) -> NDArray:
    """`where`, for operands of one dtype and a condition of any."""
    dtype = x.dtype if isinstance(x, NDArray) else y.dtype if isinstance(y, NDArray) else numpy.float32
    return prim.where(condition if condition.dtype is dtype else layout.astype(truth(condition), dtype), x, y)


@function("nonzero", method=True, dtypes=rules.INT64)
def nonzero(a: NDArray) -> tuple[NDArray, ...]:
    """For each axis, the positions of the elements that are not zero."""
    return tuple(true_positions(truth(a if a.ndim else layout.reshape(a, (1,))), a.context))


def _where_dtype(p: Any) -> DType:
    if p.x is None or p.y is None:
        return numpy.int64
    dtype = result_dtype((p.x, p.y))
    return dtype if dtype is numpy.bool_ or isinstance(p.x, NDArray) or isinstance(p.y, NDArray) else numpy.float32


_WHERE_FORMS = [
    node("_npi_where", "condition x y"),
    node("_npi_where_lscalar", "condition y", "scalar=x"),
    node("_npi_where_rscalar", "condition x", "scalar=y"),
    node("_npi_where_scalar2", "condition", "x y"),
]


@function("where", dtypes=_where_dtype, stored=_WHERE_FORMS)
def where(condition: NDArray, x: Operand | None = None, y: Operand | None = None) -> NDArray | tuple[NDArray, ...]:
    """Elements of `x` where `condition` holds, else of `y`. Two numbers give float32. Without both, it is `nonzero`."""
    if x is None or y is None:
        if x is not y:
            raise ValueError("needs both x and y, or neither")
        return nonzero(condition)
    if isinstance(x, NDArray) and isinstance(y, NDArray) and x.dtype is y.dtype:
        return choose(condition, x, y)
    if type(x) is bool and type(y) is bool:
        return prim.where(truth(condition), x, y)
    return choose(condition, *promoted(x, y))


def _write_clip(p: Any) -> Values | None:
    low, high = -math.inf if p.a_min is None else p.a_min, math.inf if p.a_max is None else p.a_max
    return dict(a_min=low, a_max=high) if is_number(low) and is_number(high) else None


def _read_clip(a_min: float, a_max: float) -> Values:
    return dict(a=INPUT, a_min=None if a_min == -math.inf else a_min, a_max=None if a_max == math.inf else a_max)


@function("clip", dtypes=rules.promoted("a a_min a_max"), stored=[StoredForm("_npi_clip", _write_clip, _read_clip)])
def clip(a: NDArray, a_min: Operand | None = None, a_max: Operand | None = None) -> NDArray:
    """Limit the elements to [a_min, a_max], where None is no limit. At a bound, `a` takes the gradient."""
    if type(a_min) in _NUMBERS and type(a_max) in _NUMBERS and a.dtype in FLOATS and a_min <= a_max:  # type: ignore[operator]
        return prim.clip(a, a_min, a_max)
    dtype = result_dtype([each for each in (a, a_min, a_max) if each is not None])
    a = layout.astype(a, dtype)
    for bound, limit in (a_min, prim.maximum), (a_max, prim.minimum):
        if type(bound) is int and dtype in INTEGER_RANGES:
            bound = (
                max(bound, INTEGER_RANGES[dtype][0]) if limit is prim.maximum else min(bound, INTEGER_RANGES[dtype][1])
            )
        a = a if bound is None else limit(a, converted(bound, dtype))
    return a


@function(
    "around",
    "round",
    "round_",
    first="x",
    dtypes=rules.promoted("a"),
    same_shape=FIRST,
    stored=[node("_npi_around", "a", "decimals")],
)
def around(a: Operand, decimals: int = 0) -> NDArray:
    """Round to `decimals` places, or for a negative number to tens, hundreds and so on. Halves go to even."""
    if not isinstance(a, NDArray):
        return numpy.around(a, decimals)
    if decimals >= 0 and a.dtype not in FLOATS:
        return layout.stop_gradient(a)
    if decimals == 0:
        return prim.round_even(a)
    x, scale = precise(a), 10.0 ** min(abs(decimals), 308)
    if decimals < 0:
        return layout.astype(prim.round_even(x / scale) * scale, a.dtype)
    rounded = prim.round_even(x * scale) / scale
    return layout.astype(prim.where(prim.is_finite(rounded), rounded, layout.stop_gradient(x)), a.dtype)


@function("_nan_to_num", dtypes=rules.like("x"), stored=[node("_npi_nan_to_num", "x", "nan posinf neginf", copy=True)])
def nan_to_num(x: NDArray, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> NDArray:
    """Numbers in place of NaN and the infinities, which by default become the dtype's extremes."""
    if x.dtype not in FLOATS:
        return x
    most = float(float_info(x.dtype).max)
    return prim.nan_to_num(x, nan, most if posinf is None else posinf, -most if neginf is None else neginf)


@function("isclose", dtypes=rules.BOOL)
def isclose(a: NDArray, b: NDArray, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False) -> NDArray:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    dtype = numpy.float32 if compute_dtype(a.dtype) is compute_dtype(b.dtype) is numpy.float32 else numpy.float64
    a, b, rtol, atol = (as_array(each, dtype, a.context) for each in (a, b, rtol, atol))
    near = prim.less_equal(prim.abs(a - b), atol + rtol * prim.abs(b)) * prim.is_finite(b) + prim.equal(a, b)
    return truth(near + prim.not_equal(a, a) * prim.not_equal(b, b) if equal_nan else near)


@function("real", "conj", "conjugate", rearranges=True, dtypes=rules.like("val"))
def real(val: NDArray) -> NDArray:
    """A copy, since every dtype is real."""
    return val


@function("imag", dtypes=rules.like("val"))
def imag(val: NDArray) -> NDArray:
    """Zeros, since every dtype is real."""
    return layout.full(val.shape, 0, val.dtype, val.context)
