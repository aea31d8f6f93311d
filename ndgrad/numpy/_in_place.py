"""Functions that write into an array. Under `record` they follow the rules of item assignment."""

import math
import operator
from typing import Any

from ndgrad._core import write
from ndgrad._core.array import NDArray, as_nd, as_numpy
from ndgrad._core.extracts import check_parameter
from ndgrad._core.shapes import broadcast_shapes, normalize_axis, with_length
from ndgrad._ops.np.promotion import BOOL, array_like
from ndgrad._ops.np.reshape import resize
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared.conversion import assemble
from ndgrad._ops.shared.indexing import fitted
from ndgrad._primitives import index, layout
from ndgrad.numpy._methods import method
from ndgrad.numpy._plain import export, reporting


def _check_target(target: Any) -> None:
    if not isinstance(target, NDArray):
        raise TypeError(f"can only write into an ndgrad array, got {type(target).__name__}")


@export
def put_along_axis(arr: NDArray, indices: Any, values: Any, axis: int | None) -> None:
    """Write `values` where `take_along_axis` would read. Of those for one place, the last stays."""
    if isinstance(arr, NDArray):
        check_parameter(arr)
    with reporting("put_along_axis", arr, indices, values, axis):
        _check_target(arr)
        values = write.clear_of(arr, values)
        shape, axis = ((arr.size,), 0) if axis is None else (arr.shape, normalize_axis(axis, arr.ndim))
        places = layout.transfer(array_like(indices, (arr,)), arr.context)
        if places.ndim != len(shape):
            raise ValueError(f"indices of shape {places.shape} need as many axes as shape {shape}")
        if places.dtype is BOOL:
            raise IndexError("indices must be positions, not bools")
        try:
            broadcast_shapes(with_length(shape, axis, 1), places.shape)
        except ValueError as error:
            raise IndexError(f"outside axis {axis}, {error}") from None
        flat = index.flat_index(shape, index.as_index(places, shape[axis], "from_end"), axis)
        write.update(arr if arr.ndim else as_numpy(arr)[None], index.put, flat, fitted(values, arr, flat.shape))


@export
def fill_diagonal(a: NDArray, val: Any, wrap: bool = False) -> None:
    """Write `val`, repeated if it is short, on the main diagonal. With `wrap`, that starts anew down a tall matrix."""
    if isinstance(a, NDArray):
        check_parameter(a)
    with reporting("fill_diagonal", a, val):
        _check_target(a)
        if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
            raise ValueError("needs a matrix, or more axes of one length")
        step = sum([math.prod(a.shape[axis + 1 :]) for axis in range(a.ndim)])
        count = -(-a.size // step) if wrap else min(a.shape)
        val = write.clear_of(a, val)
        values = assemble(as_nd(val) if isinstance(val, NDArray) else val, a._type, a.context)
        if values.size:
            write.update(a, index.put, index.iota(count, a.context) * step, resize(values, (count,)))


@method
def partition(self: NDArray, kth: Any, axis: int = -1, kind: str = "introselect", order: None = None) -> None:
    """Partition in place."""
    check_parameter(self)
    OPERATORS["np.partition"](self, kth, operator.index(axis), kind, order, out=self)
