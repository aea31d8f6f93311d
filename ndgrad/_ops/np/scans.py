"""Running sums and products."""

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._ops.np.promotion import BOOL, truth
from ndgrad._ops.np.reduce import TOTAL, along, in_total_dtype, without_nan
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import node
from ndgrad._primitives import layout
from ndgrad._primitives import reduce as prim
from ndgrad._primitives.cumprod import cumprod as running_product


@function("cumsum", method=True, dtypes=TOTAL, stored=[node("_np_cumsum", "a", "axis dtype")], precision="wide")
def cumsum(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """Running sums along `axis`, or of the flattened array."""
    x, axis = along(in_total_dtype(a, dtype), axis)
    if x.dtype is BOOL:
        return truth(prim.cumsum(layout.cast(x, numpy.int64), axis, False))
    return prim.cumsum(x, axis, False)


@function("cumprod", method=True, dtypes=TOTAL, precision="wide")
def cumprod(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """Running products along `axis`, or of the flattened array."""
    return running_product(*along(in_total_dtype(a, dtype), axis))


@function("nancumsum", dtypes=TOTAL, precision="wide")
def nancumsum(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """`cumsum`, with NaN taken for 0."""
    return cumsum(without_nan(a, 0), axis, dtype)


@function("nancumprod", dtypes=TOTAL, precision="wide")
def nancumprod(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """`cumprod`, with NaN taken for 1."""
    return cumprod(without_nan(a, 1), axis, dtype)
