"""Small compositions on batches of matrices, in which linear algebra and its gradients are written."""

from numpy.linalg import LinAlgError

import ndgrad._cpu.systems  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.dtypes import float_info
from ndgrad._core.shapes import broadcast_shapes, same_shape
from ndgrad._primitives import elementwise, index, layout, reduce
from ndgrad._primitives.matmul import matmul, product_shape


def sides(a: NDArray) -> tuple[int, int]:
    if a.ndim < 2:
        raise LinAlgError(f"needs a matrix or a batch of them, with at least 2 dimensions, got shape {a.shape}")
    return a.shape[-2], a.shape[-1]


def side(a: NDArray) -> int:
    rows, columns = sides(a)
    if rows != columns:
        raise LinAlgError(f"needs square matrices, got shape {a.shape}")
    return rows


def in_one_batch(a: NDArray, b: NDArray) -> tuple[NDArray, NDArray]:
    if a.shape[:-2] == b.shape[:-2]:
        return a, b
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return layout.broadcast_to(a, batch + a.shape[-2:]), layout.broadcast_to(b, batch + b.shape[-2:])


def transposed(a: NDArray) -> NDArray:
    return layout.transpose(a, (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2))


def times(first: NDArray, *others: NDArray) -> NDArray:
    for other in others:
        first = matmul(first, other, False, False)
    return first


def _gram_vjp(g: NDArray, a: NDArray, transpose: bool) -> NDArray:
    both = g + transposed(g)
    return times(a, both) if transpose else times(both, a)


def _gram_uses(used: NDArray, transpose: bool, input_shape: Shape) -> NDArray:
    return layout.broadcast_to(total(abs(used) + abs(transposed(used)), -2 if transpose else -1), input_shape)


# `a @ a.T`, or with `transpose`, `a.T @ a`, for half the products.
gram = Primitive(
    "gram",
    shape=lambda a, transpose: product_shape(a, a, transpose, not transpose),
    params=("transpose",),
    vjp=dict(a=_gram_vjp),
    composition=lambda a, transpose: matmul(a, a, transpose, not transpose),
    uses=dict(a=_gram_uses),
)


def as_row(v: NDArray) -> NDArray:
    return layout.reshape(v, (*v.shape[:-1], 1, v.shape[-1]))


def as_column(v: NDArray) -> NDArray:
    return layout.reshape(v, (*v.shape, 1))


def columns(x: NDArray, start: int, stop: int) -> NDArray:
    """A range of the last axis."""
    return layout.narrow(x, x.ndim - 1, start, stop - start)


def backwards(x: NDArray, *axes: int) -> NDArray:
    for axis in axes:
        if x.shape[axis] > 1:
            x = layout.narrow(x, axis % x.ndim, x.shape[axis] - 1, x.shape[axis], -1)
    return x


def zeros(shape: Shape, like: NDArray) -> NDArray:
    return layout.full(shape, 0, like.dtype, like.context)


def total(x: NDArray, *axes: int) -> NDArray:
    """Sums, over axes that stay with length 1."""
    return reduce.sum(x, tuple([axis % x.ndim for axis in axes]))


def largest(x: NDArray, *axes: int) -> NDArray:
    """The greatest magnitudes, as constants."""
    magnitudes = abs(layout.stop_gradient(x))
    return reduce.max(magnitudes, tuple([axis % x.ndim for axis in axes])) if x.size else total(magnitudes, *axes)


def epsilon(x: NDArray) -> float:
    return float(float_info(x.dtype).eps)


def _heights(a: NDArray) -> NDArray:
    """How far each element is above the diagonal."""
    rows, width = a.shape[-2:]
    return index.iota(width, a.context) - layout.reshape(index.iota(rows, a.context), (rows, 1))


def identity(a: NDArray) -> NDArray:
    """One matrix like those of `a`, with ones on the diagonal."""
    return layout.cast(elementwise.is_equal(_heights(a), 0), a.dtype)


def _masked(a: NDArray, lower: bool) -> NDArray:
    inside = elementwise.is_less_equal(_heights(a) if lower else -_heights(a), 0)
    return elementwise.where(layout.cast(inside, a.dtype), a, 0)


# With the diagonal. What lay in the other triangle, even NaN, leaves no trace.
triangle: Primitive = Primitive(
    "triangle",
    shape=same_shape,
    params=("lower",),
    vjp=dict(a=lambda g, lower: triangle(g, lower)),
    composition=_masked,
    linear=True,
)


def mirrored(a: NDArray, lower: bool) -> NDArray:
    """The symmetric matrices that one triangle of `a` describes."""
    return elementwise.where(triangle(layout.full(a.shape[-2:], 1, a.dtype, a.context), lower), a, transposed(a))


def diagonal(a: NDArray) -> NDArray:
    rows, width = a.shape[-2:]
    return layout.narrow(layout.reshape(a, (*a.shape[:-2], rows * width)), a.ndim - 2, 0, min(rows, width), width + 1)


def on_diagonal(v: NDArray) -> NDArray:
    return elementwise.where(identity(zeros(v.shape[-1:] * 2, v)), as_row(v), 0)
