"""Changing the length of one axis by a fixed linear map."""

import math
from typing import Literal, NamedTuple

import numpy

import ndgrad._cpu.resample  # noqa: F401
from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.shapes import with_length
from ndgrad._ops.shared.boxes import select
from ndgrad._ops.shared.interpolation import counting, trailing
from ndgrad._primitives import elementwise, index, layout, reduce

# 'means' of bins whose edges are rounded outwards; or linear interpolation, which aligns the 'corners' (the middles of
# the end pixels) or the 'edges' of the axis.
Method = Literal["means", "corners", "edges"]

_WIDEST_BIN = 256  # the kernel does not block its sums


class Matrix(NamedTuple):
    """A map from `length` places to `wanted`."""

    method: Method
    length: int
    wanted: int

    def terms(self, dtype: DType) -> tuple[numpy.ndarray, numpy.ndarray, numpy.ndarray]:
        """For the CPU's kernels, each entry's row, column and weight."""
        method, length, wanted = self
        rows = numpy.arange(wanted)
        if method == "means":
            starts = rows * length // wanted
            sizes = -(-(rows + 1) * length // wanted) - starts
            columns = numpy.arange(sizes.sum()) + (starts + sizes - sizes.cumsum()).repeat(sizes)
            return rows.repeat(sizes), columns, (1 / sizes).repeat(sizes)
        at: numpy.ndarray = rows.astype(dtype)
        if method == "corners":
            at = at * ((length - 1) / max(wanted - 1, 1))
        else:
            at = ((at + 0.5) * (length / wanted) - 0.5).clip(0)
        low, share = numpy.divmod(at, 1)
        columns = (low.astype(numpy.int64)[:, None] + [0, 1]).clip(0, length - 1)
        return rows.repeat(2), columns.ravel(), numpy.stack([1 - share, share], 1).ravel()


def _averaged(x: NDArray, axis: int, bins: int) -> NDArray:
    length = x.shape[axis]
    grid = bins, -((math.gcd(length, bins) - length) // bins) + 1  # the widest bin
    at = index.positions(grid, 0, x)
    start = elementwise.floor_divide(at * length, bins)
    size = elementwise.floor_divide((at + 1) * length + (bins - 1), bins) - start
    steps, after = index.positions(grid, 1, x), x.ndim - 1 - axis
    picked = index.gather(x, elementwise.minimum(start + steps, length - 1), axis)
    total = reduce.sum(select(trailing(elementwise.less(steps, size), after), picked, 0), (axis + 1,))
    return layout.reshape(total / trailing(layout.cast(size, x.dtype), after), with_length(x.shape, axis, bins))


def _stretched(x: NDArray, axis: int, wanted: int, align_corners: bool) -> NDArray:
    length = x.shape[axis]
    at = counting((wanted,), 0, x)
    if align_corners:
        at = at * ((length - 1) / max(wanted - 1, 1))
    else:
        at = elementwise.relu((at + 0.5) * (length / wanted) - 0.5)
    # A sample on a pixel takes that pixel twice, by halves, since a weight of 0 would not cancel a NaN beside it.
    low, high = elementwise.floor(at), elementwise.ceil(at)
    share = trailing(elementwise.where(high - low, at - low, 0.5), x.ndim - 1 - axis)
    before, after = (index.gather(x, index.as_index(each, length, "clip"), axis) for each in (low, high))
    return elementwise.multiply_add(after, share, before * (1 - share))


def composed(x: NDArray, axis: int, matrix: Matrix) -> NDArray:
    if matrix.method == "means":
        return _averaged(x, axis, matrix.wanted)
    return _stretched(x, axis, matrix.wanted, matrix.method == "corners")


_resample = Primitive(
    "resample",
    shape=lambda x, axis, matrix: with_length(x.shape, axis, matrix.wanted),
    params=("axis", "matrix"),
    vjp=dict(x=lambda g, axis, matrix: _transposed(g, axis, matrix)),
    composition=composed,
    linear=True,
)
_transposed: Primitive = Primitive(
    "resample_transposed",
    shape=lambda x, axis, matrix: with_length(x.shape, axis, matrix.length),
    params=("axis", "matrix"),
    vjp=dict(x=lambda g, axis, matrix: _resample(g, axis, matrix)),
    linear=True,
)


def resampled(x: NDArray, axis: int, wanted: int, method: Method) -> NDArray:
    length = x.shape[axis]
    if wanted == length:
        return x
    is_long_sum = method == "means" and length > _WIDEST_BIN * wanted
    return (composed if is_long_sum else _resample)(x, axis, Matrix(method, length, wanted))
