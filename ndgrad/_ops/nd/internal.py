"""Operators that MXNet's graphs name where programs write an infix form, or a function with other arguments."""

from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import tie
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.definition import ALL, FIRST, numbered_if_several
from ndgrad._ops.nd import creation, layout, sort
from ndgrad._ops.nd.elementwise import check_same_shape, power
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.scalars import dtypes_with_number, with_number
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives.layout import astype, is_float, set_window
from ndgrad.context import Context

Function = Callable[..., NDArray]


def _beside_number(p: Any, given: list[Any]) -> list[Any]:
    if p.is_int or given[0] is None or given[0] in FLOATS:
        return dtypes_with_number(p, given)
    return [numpy.float64]


def _with_scalar(name: str, function: Function, reflected: bool = False, **facts: Any) -> None:
    def scalar_form(data: NDArray, scalar: float = 1, is_int: bool = True) -> NDArray:
        """With a number as one operand. It gives the dtype of `data`; without `is_int`, integers become float64."""
        x = data if is_int or is_float(data) else astype(data, numpy.float64)
        return with_number(function, scalar, x) if reflected else with_number(function, x, scalar)

    operator(f"_{name}_scalar", same_shape=FIRST, result_dtypes=_beside_number, **facts)(scalar_form)


def _with_either(name: str, function: Function, **facts: Any) -> None:
    def array_form(lhs: NDArray, rhs: NDArray) -> NDArray:
        """For two arrays of one shape."""
        check_same_shape(lhs, rhs)
        return function(lhs, rhs)

    operator(f"_{name}", same_shape=ALL, **facts)(array_form)
    _with_scalar(name, function, **facts)


_with_scalar("plus", prim.add, read_as=["_scatter_plus_scalar"])
_with_scalar("minus", prim.subtract, read_as=["_scatter_minus_scalar"])
_with_scalar("rminus", prim.subtract, reflected=True, on_masks="multiplies")
_with_scalar("mul", prim.multiply, on_masks="multiplies")
_with_scalar("div", prim.divide)
_with_scalar("rdiv", prim.divide, reflected=True, precision="wide")
_with_scalar("rmod", prim.modulo, reflected=True)
_with_scalar("rpower", power, reflected=True, precision="wide")
_with_either("mod", prim.modulo)
_with_either("power", power, precision="wide")
_with_either("hypot", prim.hypot, precision="wide")
_with_either("maximum", prim.maximum, on_masks="multiplies")
_with_either("minimum", prim.minimum, on_masks="multiplies")
_with_either("equal", prim.equal, on_masks="compares")
_with_either("not_equal", prim.not_equal, on_masks="compares")
_with_either("greater", prim.greater, on_masks="compares")
_with_either("greater_equal", prim.greater_equal, on_masks="compares")
_with_either("lesser", prim.less, on_masks="compares")
_with_either("lesser_equal", prim.less_equal, on_masks="compares")
_with_either("logical_and", prim.logical_and, on_masks="compares")
_with_either("logical_or", prim.logical_or, on_masks="compares")
_with_either("logical_xor", prim.logical_xor, on_masks="compares")


@operator("_full", open_shape=creation.open_shape)
def full(shape: Shape = (), ctx: Context | None = None, dtype: DType = numpy.float32, *, value: float) -> NDArray:
    """`full`, with `value` for `val`."""
    return creation.full(shape, value, ctx, dtype)


@operator("_split_v2", gives_list=True, outputs=lambda p: numbered_if_several(p.sections or len(p.indices)))
def split_v2(
    data: NDArray, indices: Shape = (), axis: int = 1, squeeze_axis: bool = False, sections: int = 0
) -> NDArray | list[NDArray]:
    """`split_v2` into `sections` nearly equal parts, or else into parts that begin at `indices`."""
    if not sections and indices[:1] != (0,):
        raise ValueError(f"indices must begin with 0, got {indices}")
    cuts = layout.near_equal_cuts(data.shape[normalize_axis(axis, data.ndim)], sections) if sections else indices[1:]
    return layout.split_v2(data, cuts, axis, squeeze_axis)


def _histogram_dtypes(p: Any, given: list[Any]) -> list[Any]:
    if p.bin_cnt is not None and not p.range:
        return [numpy.float32] * 2
    if given[-1] is None:
        return [numpy.int64]
    return [numpy.int64, given[-1] if p.bin_cnt is None else sort.edges_dtype(given[0], p.range)]


@operator(
    "_histogram",
    optional=dict(bins=lambda p: p.bin_cnt is None),
    outputs=2,
    own_dtype=("bins",),
    result_dtypes=_histogram_dtypes,
)
def histogram(
    data: NDArray, bins: NDArray | None = None, bin_cnt: int | None = None, range: tuple[float, ...] | None = None
) -> list[NDArray]:
    """`histogram`, with the edges and the number of bins as separate arguments."""
    given = [each for each in (bins, bin_cnt) if each is not None]
    if len(given) != 1:
        raise ValueError("needs either bins or bin_cnt")
    return sort.histogram(data, given[0], range)


@operator("_slice_assign", read_as=["_crop_assign"], same_shape=FIRST)
def slice_assign(
    lhs: NDArray, rhs: NDArray, begin: layout.Bounds, end: layout.Bounds, step: layout.Bounds = ()
) -> NDArray:
    """A copy of `lhs`, with `rhs` in the part that `slice` would give."""
    starts, steps, shape = layout.window_between(lhs, begin, end, step)
    if rhs.shape != shape:
        raise ValueError(f"rhs must have the shape of the slice, {shape}, got {rhs.shape}")
    return set_window(lhs, rhs, starts, steps)


@operator("_slice_assign_scalar", read_as=["_crop_assign_scalar"], same_shape=FIRST)
def slice_assign_scalar(
    data: NDArray, scalar: float = 0, begin: layout.Bounds = (), end: layout.Bounds = (), step: layout.Bounds = ()
) -> NDArray:
    """A copy of `data`, with `scalar` in the part that `slice` would give."""
    starts, steps, shape = layout.window_between(data, begin, end, step)
    return set_window(data, creation.full(shape, scalar, data.context, data.dtype), starts, steps)


@operator("_identity_with_attr_like_rhs", same_shape=ALL, precision="own")
def identity_like(lhs: NDArray, rhs: NDArray) -> NDArray:
    """A copy of `lhs`. In a graph, `rhs` lends it its shape."""
    check_same_shape(lhs, rhs)
    return tie(lhs, (rhs,))
