"""Plain arrays and NumPy calculations, for expected values."""

from collections.abc import Callable
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import Mismatch
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad.test_utils._compare import checkShapes, on_host


def np_reduce(dat: numpy.ndarray, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """Reduce several axes, or with None all, by a function that need only know one."""
    chosen = numpy.atleast_1d(numpy.arange(dat.ndim) if axis is None else axis)
    axes = sorted([range(dat.ndim)[each] for each in chosen], reverse=True)
    for each in axes:
        dat = numpy_reduce_func(dat, axis=each)
    return numpy.expand_dims(dat, tuple(axes)) if keepdims else dat


def collapse_sum_like(a: Any, shape: Shape) -> Any:
    """Sum `a` over the axes along which `shape` broadcasts to it, as the gradient of broadcasting does."""
    a = a if isinstance(a, NDArray) else numpy.asarray(a)
    if a.size == 0:
        return numpy.zeros(shape, a.dtype)
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    if len(padded) != a.ndim or any(n not in (1, m) for n, m in zip(padded, a.shape, strict=True)):
        raise Mismatch(f"shape {shape} does not broadcast to {a.shape}")
    axes = tuple([axis for axis, n in enumerate(padded) if n != a.shape[axis]])
    return (a.sum(axis=axes) if axes else a).reshape(shape)


def _mapped(function: Callable[..., Any] | None, *arrays: Any) -> numpy.ndarray:
    values = list(map(on_host, arrays))
    return values[0].copy() if function is None else numpy.vectorize(function, otypes=[float])(*values)


def assign_each(the_input: Any, function: Callable[[Any], Any] | None) -> numpy.ndarray:
    """`function` of each element, in float64; or with None a copy."""
    return _mapped(function, the_input)


def assign_each2(input1: Any, input2: Any, function: Callable[[Any, Any], Any] | None) -> numpy.ndarray:
    """Likewise, for the pairs of elements of two arrays."""
    if function is not None:
        checkShapes(input1, input2)
    return _mapped(function, input1, input2)


def create_vector(size: int, dtype: Any = numpy.int64) -> NDArray:
    """0, 1, 2 and so on."""
    return nd.arange(size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: Any = numpy.int64) -> NDArray:
    """Each element is the number of its row."""
    return nd.arange(rows, repeat=columns, dtype=dtype).reshape(rows, columns)


def get_identity_mat(size: int) -> NDArray:
    return nd.eye(size)


def get_identity_mat_batch(size: int) -> NDArray:
    """A stack of two."""
    return nd.stack(nd.eye(size), nd.eye(size))
