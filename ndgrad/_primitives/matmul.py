"""The matrix product over the last two axes, with any number of equal batch axes before them."""

import ndgrad._cpu.matmul  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._primitives import layout, reduce


def product_shape(a: NDArray, b: NDArray, transpose_a: bool, transpose_b: bool) -> Shape:
    left, right = a.shape, b.shape
    if len(left) < 2 or len(left) != len(right) or left[:-2] != right[:-2]:
        raise ValueError(f"shapes {left} and {right} are not equal batches of matrices")
    if left[-1 - transpose_a] != right[transpose_b - 2]:
        raise ValueError(f"the summed axes have lengths {left[-1 - transpose_a]} and {right[transpose_b - 2]}")
    return left[:-2] + (left[transpose_a - 2], right[-1 - transpose_b])


def _left_vjp(g: NDArray, b: NDArray, transpose_a: bool, transpose_b: bool) -> NDArray:
    return matmul(b, g, transpose_b, True) if transpose_a else matmul(g, b, False, not transpose_b)


def _right_vjp(g: NDArray, a: NDArray, transpose_a: bool, transpose_b: bool) -> NDArray:
    return matmul(g, a, True, transpose_a) if transpose_b else matmul(a, g, not transpose_a, False)


def _left_uses(used: NDArray, transpose_a: bool, input_shape: Shape) -> NDArray:
    """A row is used whole, if any of its results is."""
    rows = reduce.sum(used, (used.ndim - 1,))
    return layout.broadcast_to(_turned(rows) if transpose_a else rows, input_shape)


def _right_uses(used: NDArray, transpose_b: bool, input_shape: Shape) -> NDArray:
    columns = reduce.sum(used, (used.ndim - 2,))
    return layout.broadcast_to(_turned(columns) if transpose_b else columns, input_shape)


def _turned(line: NDArray) -> NDArray:
    return layout.reshape(line, line.shape[:-2] + line.shape[:-3:-1])


# With the transposes as parameters, each gradient comes out in the layout of its input.
matmul = Primitive(
    "matmul",
    shape=product_shape,
    params=("transpose_a", "transpose_b"),
    vjp=dict(a=_left_vjp, b=_right_vjp),
    linear=("a", "b"),
    uses=dict(a=_left_uses, b=_right_uses),
    epilogue_row=lambda shape: shape[-1],
)
