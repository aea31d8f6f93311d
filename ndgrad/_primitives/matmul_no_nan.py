"""The matrix product for weights, triangles and gradients, whose zeros stand for terms that are not there."""

import math

import ndgrad._cpu.matmul_no_nan  # noqa: F401
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._primitives.elementwise import not_equal
from ndgrad._primitives.matmul import product_shape

Pair = tuple[bool, bool]


def _left_vjp(g: NDArray, b: NDArray, transposes: Pair, sparse: Pair) -> NDArray:
    if transposes[0]:
        return _product(b, g, (transposes[1], True), (sparse[1], True))
    return _product(g, b, (False, not transposes[1]), (True, sparse[1]))


def _right_vjp(g: NDArray, a: NDArray, transposes: Pair, sparse: Pair) -> NDArray:
    if transposes[1]:
        return _product(g, a, (True, transposes[0]), (True, sparse[0]))
    return _product(a, g, (not transposes[0], False), (sparse[0], True))


def _terms(x: NDArray, is_sparse: bool) -> NDArray:
    """1 for each element that is a term."""
    return not_equal(x, 0 if is_sparse else math.nan)


_product = Primitive(
    "matmul_no_nan",
    shape=lambda a, b, transposes, _: product_shape(a, b, *transposes),
    params=("transposes", "sparse"),
    vjp=dict(a=_left_vjp, b=_right_vjp),
    linear=("a", "b"),
    uses=dict(
        a=lambda used, b, transposes, sparse: _left_vjp(abs(used), _terms(b, sparse[1]), transposes, (False, False)),
        b=lambda used, a, transposes, sparse: _right_vjp(abs(used), _terms(a, sparse[0]), transposes, (False, False)),
    ),
)


def matmul_no_nan(
    a: NDArray,
    b: NDArray,
    transpose_a: bool = False,
    transpose_b: bool = False,
    *,
    sparse_a: bool = False,
    sparse_b: bool = False,
) -> NDArray:
    """`matmul` of floats, where a zero in a sparse operand or in the gradient cancels even an infinity or a NaN."""
    return _product(a, b, (transpose_a, transpose_b), (sparse_a, sparse_b))
