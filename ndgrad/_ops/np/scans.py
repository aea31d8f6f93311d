"""Running sums and products."""

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import with_length
from ndgrad._ops.np.promotion import BOOL, truth
from ndgrad._ops.np.reduce import TOTAL, along, in_total_dtype, without_nan
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import node
from ndgrad._primitives import layout
from ndgrad._primitives import reduce as prim


def _running_product(x: NDArray, axis: int) -> NDArray:
    """From the running products of neighbouring pairs. It only multiplies, so a zero has the right gradient."""
    length = x.shape[axis]
    if length < 2:
        return x
    half = length // 2
    odd = _running_product(layout.narrow(x, axis, 0, half, 2) * layout.narrow(x, axis, 1, half, 2), axis)
    even = layout.narrow(odd, axis, 0, (length - 1) // 2) * layout.narrow(x, axis, 2, (length - 1) // 2, 2)
    origin, steps = (0,) * x.ndim, with_length((1,) * x.ndim, axis, 2)
    x = layout.set_window(x, odd, with_length(origin, axis, 1), steps)
    return layout.set_window(x, even, with_length(origin, axis, 2), steps) if length > 2 else x


@function("cumsum", method=True, dtypes=TOTAL, stored=[node("_np_cumsum", "a", "axis dtype")])
def cumsum(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """Running sums along `axis`, or of the flattened array."""
    x, axis = along(in_total_dtype(a, dtype), axis)
    if x.dtype is BOOL:
        return truth(prim.cumsum(layout.cast(x, numpy.int64), axis, False))
    return prim.cumsum(x, axis, False)


@function("cumprod", method=True, dtypes=TOTAL)
def cumprod(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """Running products along `axis`, or of the flattened array."""
    x, axis = along(in_total_dtype(a, dtype), axis)
    # float64 has the range for partial products that float32 lacks.
    return layout.astype(_running_product(layout.astype(x, numpy.float64) if x.dtype in FLOATS else x, axis), x.dtype)


@function("nancumsum", dtypes=TOTAL)
def nancumsum(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """`cumsum`, with NaN taken for 0."""
    return cumsum(without_nan(a, 0), axis, dtype)


@function("nancumprod", dtypes=TOTAL)
def nancumprod(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """`cumprod`, with NaN taken for 1."""
    return cumprod(without_nan(a, 1), axis, dtype)
