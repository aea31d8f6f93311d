"""Operators that MXNet's graphs name where programs write an infix form, or a function with other arguments."""

from collections.abc import Callable

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import tie
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.nd import creation, layout, sort
from ndgrad._ops.nd.elementwise import check_same_shape, power
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.scalars import with_number
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives.layout import astype, is_float, set_window
from ndgrad.context import Context

Function = Callable[..., NDArray]


def _with_scalar(name: str, function: Function, reflected: bool = False) -> None:
    def scalar_form(data: NDArray, scalar: float = 1, is_int: bool = True) -> NDArray:
        """With a number as one operand. It gives the dtype of `data`; without `is_int`, integers become float64."""
        x = data if is_int or is_float(data) else astype(data, numpy.float64)
        return with_number(function, scalar, x) if reflected else with_number(function, x, scalar)

    operator(f"_{'r' * reflected}{name}_scalar")(scalar_form)


def _with_array(name: str, function: Function) -> None:
    def array_form(lhs: NDArray, rhs: NDArray) -> NDArray:
        """For two arrays of one shape."""
        check_same_shape(lhs, rhs)
        return function(lhs, rhs)

    operator(f"_{name}")(array_form)


_ARITHMETIC: dict[str, Function] = dict(plus=prim.add, minus=prim.subtract, mul=prim.multiply, div=prim.divide)
_OTHERS: dict[str, Function] = dict(
    mod=prim.modulo, power=power, maximum=prim.maximum, minimum=prim.minimum, hypot=prim.hypot,
    equal=prim.equal, not_equal=prim.not_equal, greater=prim.greater, greater_equal=prim.greater_equal,
    lesser=prim.less, lesser_equal=prim.less_equal,
    logical_and=prim.logical_and, logical_or=prim.logical_or, logical_xor=prim.logical_xor,
)  # fmt: skip

for _name, _function in (_ARITHMETIC | _OTHERS).items():
    _with_scalar(_name, _function)
    if _name in ("minus", "div", "mod", "power"):
        _with_scalar(_name, _function, reflected=True)
    if _name in _OTHERS:
        _with_array(_name, _function)


@operator("_full")
def full(shape: Shape = (), ctx: Context | None = None, dtype: DType = numpy.float32, *, value: float) -> NDArray:
    """`full`, with `value` for `val`."""
    return creation.full.__wrapped__(shape, value, ctx, dtype)


@operator("_split_v2")
def split_v2(
    data: NDArray, indices: Shape = (), axis: int = 1, squeeze_axis: bool = False, sections: int = 0
) -> NDArray | list[NDArray]:
    """`split_v2` into `sections` nearly equal parts, or else into parts that begin at `indices`."""
    if not sections and indices[:1] != (0,):
        raise ValueError(f"indices must begin with 0, got {indices}")
    cuts = layout.near_equal_cuts(data.shape[normalize_axis(axis, data.ndim)], sections) if sections else indices[1:]
    return layout.split_v2.__wrapped__(data, cuts, axis, squeeze_axis)


@operator("_histogram")
def histogram(
    data: NDArray, bins: NDArray | None = None, bin_cnt: int | None = None, range: tuple[float, ...] | None = None
) -> list[NDArray]:
    """`histogram`, with the edges and the number of bins as separate arguments."""
    if (bins is None) == (bin_cnt is None):
        raise ValueError("needs either bins or bin_cnt")
    return sort.histogram.__wrapped__(data, bin_cnt if bins is None else bins, range)


@operator("_slice_assign")
def slice_assign(
    lhs: NDArray, rhs: NDArray, begin: layout.Bounds, end: layout.Bounds, step: layout.Bounds = ()
) -> NDArray:
    """A copy of `lhs`, with `rhs` in the part that `slice` would give."""
    starts, steps, shape = layout.window_between(lhs, begin, end, step)
    if rhs.shape != shape:
        raise ValueError(f"rhs must have the shape of the slice, {shape}, got {rhs.shape}")
    return set_window(lhs, rhs, starts, steps)


@operator("_slice_assign_scalar")
def slice_assign_scalar(
    data: NDArray, scalar: float = 0, begin: layout.Bounds = (), end: layout.Bounds = (), step: layout.Bounds = ()
) -> NDArray:
    """A copy of `data`, with `scalar` in the part that `slice` would give."""
    starts, steps, shape = layout.window_between(data, begin, end, step)
    return set_window(data, creation.full.__wrapped__(shape, scalar, data.context, data.dtype), starts, steps)


@operator("_identity_with_attr_like_rhs")
def identity_like(lhs: NDArray, rhs: NDArray) -> NDArray:
    """A copy of `lhs`. In a graph, `rhs` lends it its shape."""
    check_same_shape(lhs, rhs)
    return tie(lhs, (rhs,))
