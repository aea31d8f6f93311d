"""Products of vectors and matrices."""

import math
from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import broadcast_shapes
from ndgrad._ops.arguments import check_count
from ndgrad._ops.definition import Partial
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.partial import size_of
from ndgrad._ops.shared.storage import DENSE, checked_stype, stored_as
from ndgrad._primitives import layout
from ndgrad._primitives import matmul as prim


def _as_matrix(x: NDArray, summed_first: bool) -> tuple[NDArray, Shape]:
    """`x` with all axes merged but the first or the last, and the shape of those that were merged."""
    kept = x.shape[1:] if summed_first else x.shape[:-1]
    if len(kept) == 1:
        return x, kept
    return layout.reshape(x, (x.shape[0], math.prod(kept)) if summed_first else (math.prod(kept), x.shape[-1])), kept


@operator("dot")
def dot(
    lhs: NDArray, rhs: NDArray, transpose_a: bool = False, transpose_b: bool = False, forward_stype: str | None = None
) -> NDArray:
    """The sum of products over the last axis of `lhs` and the first of `rhs`. A transpose picks the other end.

    `forward_stype` is the storage type of the result.
    """
    if forward_stype is not None:
        return stored_as(dot(lhs, rhs, transpose_a, transpose_b), forward_stype)
    if lhs.ndim == rhs.ndim == 2:
        return prim.matmul(lhs, rhs, transpose_a, transpose_b)
    if not (lhs.ndim and rhs.ndim):
        raise ValueError("a 0-d array has no axis to sum over")
    (a, rows), (b, cols) = _as_matrix(lhs, transpose_a), _as_matrix(rhs, not transpose_b)
    return layout.reshape(prim.matmul(a, b, transpose_a, transpose_b), rows + cols or (1,))


@operator("batch_dot", npx="batch_dot")
def batch_dot(
    lhs: NDArray, rhs: NDArray, transpose_a: bool = False, transpose_b: bool = False, forward_stype: str | None = None
) -> NDArray:
    """Matrix products over the last two axes. The axes before them must be equal."""
    if checked_stype(forward_stype) != DENSE:
        raise ValueError(f"the result is dense, so forward_stype cannot be {forward_stype!r}")
    if lhs.ndim < 3 or rhs.ndim < 3:
        raise ValueError("both arrays need at least 3 dimensions")
    return prim.matmul(lhs, rhs, transpose_a, transpose_b)


def matmul(a: NDArray | float, b: NDArray | float) -> NDArray:
    """`a @ b` as in NumPy, except that the product of two vectors has shape (1,)."""
    if not (isinstance(a, NDArray) and isinstance(b, NDArray) and a.ndim and b.ndim):
        raise ValueError("both operands need at least 1 dimension; use * to scale")
    if b.ndim <= 2:
        return dot(a, b)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    left = layout.broadcast_to(a, batch + (a.shape[-2:] if a.ndim > 1 else (1, a.size)))
    product = prim.matmul(left, layout.broadcast_to(b, batch + b.shape[-2:]), False, False)
    return product if a.ndim > 1 else layout.reshape(product, batch + b.shape[-1:])


@operator("khatri_rao", precision="wide")
def khatri_rao(*args: NDArray, num_args: int | None = None) -> NDArray:
    """The Kronecker product of the matrices' columns, column by column."""
    check_count("num_args", num_args, args)
    product, *others = args
    if any(each.ndim != 2 or each.shape[1:] != product.shape[1:] for each in args):
        raise ValueError("needs matrices with the same number of columns")
    for other in others:
        rows, cols = product.shape
        product = layout.reshape(layout.reshape(product, (rows, 1, cols)) * other, (rows * other.shape[0], cols))
    return product


def check_bias(bias: NDArray | None, no_bias: bool, length: int) -> None:
    if no_bias != (bias is None):
        raise ValueError("a bias was given, but no_bias is True" if no_bias else "needs a bias, or no_bias=True")
    if bias is not None and bias.shape != (length,):
        raise ValueError(f"bias must have shape {(length,)}, got {bias.shape}")


def _weight_shapes(p: Any, data: Partial) -> dict[str, Partial]:
    return dict(weight=(p.num_hidden, size_of(data[1:]) if p.flatten else data[-1]), bias=(p.num_hidden,))


@operator(
    "FullyConnected",
    npx="fully_connected",
    required=("num_hidden",),
    optional=dict(bias=lambda p: not p.no_bias),
    input_shapes=_weight_shapes,
    precision="narrow",
)
def fully_connected(
    data: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    num_hidden: int | None = None,
    no_bias: bool = False,
    flatten: bool = True,
) -> NDArray:
    """`data @ weight.T + bias`, over all axes of `data` but the first, or without `flatten` over its last."""
    shape = data.shape
    if not shape or weight.ndim != 2:
        raise ValueError("data needs at least 1 dimension, and weight needs 2")
    hidden = weight.shape[0] if num_hidden is None else num_hidden
    x, kept = (data, shape[:1]) if len(shape) == 2 else _as_matrix(data, flatten)
    if weight.shape != (hidden, x.shape[1]):
        raise ValueError(f"weight must have shape {(hidden, x.shape[1])}, got {weight.shape}")
    check_bias(bias, no_bias, hidden)
    out = prim.matmul(x, weight, False, True)
    if bias is not None:
        out = out + bias
    return out if flatten or len(kept) == 1 else layout.reshape(out, kept + (hidden,))
