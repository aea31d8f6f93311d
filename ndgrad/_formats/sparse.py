"""MXNet's two sparse layouts, made dense."""

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.host import unfilled
from ndgrad.context import cpu


def dense_limit(file_size: int) -> int:
    """The most bytes that a file's sparse arrays may take when dense, since a few bytes can claim any shape."""
    return (1 << 30) + 1024 * file_size


def _check_range(what: str, indices: numpy.ndarray, length: int) -> None:
    outside = indices[(indices < 0) | (indices >= length)]
    if outside.size:
        raise ValueError(f"sparse {what} {outside[0]} is outside an axis of length {length}")


def _check_distinct(what: str, positions: numpy.ndarray) -> None:
    if not (positions[1:] > positions[:-1]).all() and numpy.unique(positions).size < positions.size:
        raise ValueError(f"a sparse {what} is stored twice")


def _zeros(shape: Shape, dtype: numpy.dtype) -> tuple[NDArray, numpy.ndarray]:
    array, dense = unfilled(shape, dtype, cpu())
    dense.fill(0)
    return array, dense


def from_rows(shape: Shape, values: numpy.ndarray, rows: numpy.ndarray) -> NDArray:
    _check_range("row", rows, shape[0])
    _check_distinct("row", rows)
    array, dense = _zeros(shape, values.dtype)
    dense[rows] = values
    return array


def from_csr(shape: Shape, values: numpy.ndarray, starts: numpy.ndarray, columns: numpy.ndarray) -> NDArray:
    if len(shape) != 2:
        raise ValueError(f"a csr array has 2 axes, not shape {shape}")
    if not values.size:  # MXNet may leave the row pointers of such an array out, or unset
        return _zeros(shape, values.dtype)[0]
    if starts.size != shape[0] + 1 or starts[0] != 0 or starts[-1] != values.size or (starts[1:] < starts[:-1]).any():
        raise ValueError(f"the csr row pointers do not rise from 0 to {values.size} over {shape[0]} rows")
    _check_range("column", columns, shape[1])
    positions = numpy.repeat(numpy.arange(shape[0]) * shape[1], numpy.diff(starts)) + columns
    _check_distinct("element", positions)
    array, dense = _zeros(shape, values.dtype)
    dense.reshape(-1)[positions] = values
    return array
