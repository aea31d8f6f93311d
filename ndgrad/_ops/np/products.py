"""Sums of products, all on the one matrix kernel."""

import itertools
import math
from typing import Any

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import broadcast_shapes
from ndgrad._core.write import needs_gradient
from ndgrad._ops.arguments import as_shape, normalize_axes, parsed
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import BOOL, promoted, truth
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import moveaxis
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, node
from ndgrad._primitives import elementwise, index, layout, reduce
from ndgrad._primitives import matmul as prim


def _limbs(x: NDArray, shifts: range) -> list[NDArray]:
    wide = layout.astype(x, numpy.int64)
    masked = [elementwise.bitwise_and(elementwise.right_shift(wide, at), (1 << shifts.step) - 1) for at in shifts]
    return [layout.cast(each, numpy.float64) for each in masked]


def _integer_product(a: NDArray, b: NDArray) -> NDArray:
    """The kernel takes floats, so it gets a few bits at a time: so few that no sum is rounded."""
    if needs_gradient(a) or needs_gradient(b):  # bits carry no gradient
        terms = layout.reshape(a, (*a.shape, 1)) * layout.reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
        return layout.reshape(reduce.sum(terms, (a.ndim - 1,)), (*a.shape[:-1], b.shape[-1]))
    shifts = range(0, 8 * numpy.dtype(a.dtype).itemsize, (53 - a.shape[-1].bit_length()) // 2)
    left, right = _limbs(a, shifts), _limbs(b, shifts)
    total: Any = 0
    for i, j in itertools.product(range(len(shifts)), repeat=2):
        if i + j < len(shifts):
            part = layout.cast(prim.matmul(left[i], right[j], False, False), numpy.int64)
            total = total + elementwise.left_shift(part, shifts[i + j])
    return layout.astype(total, a.dtype)


def _product(a: NDArray, b: NDArray) -> NDArray:
    """Of equal batches of matrices, in any one dtype."""
    if layout.is_float(a):
        return prim.matmul(a, b, False, False)
    if a.dtype is BOOL:
        return truth(prim.matmul(layout.cast(a, numpy.float32), layout.cast(b, numpy.float32), False, False))
    prim.product_shape(a, b, False, False)
    return _integer_product(a, b)


def _matrices(x: NDArray, batch: Shape, rows: Shape, columns: Shape) -> tuple[NDArray, bool]:
    """`x` as a batch of matrices, and whether they are transposed, which spares a copy."""
    flipped = bool(rows and columns) and layout.is_float(x) and (*batch, *columns, *rows) == tuple(range(x.ndim))
    groups = (batch, columns, rows) if flipped else (batch, rows, columns)
    shape = tuple([math.prod([x.shape[axis] for axis in group]) for group in groups])
    return layout.reshape(layout.transpose(x, sum(groups, ())), shape if batch else shape[1:]), flipped


def contract(a: NDArray, b: NDArray, summed: tuple[Shape, Shape], batch: tuple[Shape, Shape] = ((), ())) -> NDArray:
    """Sum over pairs of axes. The result has the `batch` axes, then the others of `a`, then those of `b`."""
    if [a.shape[axis] for axis in summed[0]] != [b.shape[axis] for axis in summed[1]]:
        raise ValueError(f"axes {summed[0]} of shape {a.shape} do not match axes {summed[1]} of shape {b.shape}")
    rows, columns = (
        tuple([axis for axis in range(x.ndim) if axis not in summed[at] + batch[at]]) for at, x in enumerate((a, b))
    )
    (left, flip_left), (right, flip_right) = (
        _matrices(a, batch[0], rows, summed[0]),
        _matrices(b, batch[1], summed[1], columns),
    )
    shape = (*[a.shape[axis] for axis in batch[0] + rows], *[b.shape[axis] for axis in columns])
    result = prim.matmul(left, right, flip_left, flip_right) if flip_left or flip_right else _product(left, right)
    return layout.reshape(result, shape)


def _summed_by_dot(p: Any, rank: int) -> tuple[int, int]:
    return -1, max(rank - 2, 0)


@function(
    "dot",
    method=True,
    either_class=True,
    dtypes=rules.promoted("a b"),
    summed_axes=_summed_by_dot,
    stored=[node("_np_dot", "a b")],
)
def dot(a: NDArray, b: NDArray) -> NDArray:
    """The sum of products over the last axis of `a`, and the last but one of `b`, or its only one."""
    if a.ndim == b.ndim == 2 and a._type is b._type in FLOATS:
        return prim.matmul(a, b, False, False)
    a, b = promoted(as_nd(a), as_nd(b))
    return contract(a, b, ((a.ndim - 1,), (max(b.ndim - 2, 0),))) if a.ndim and b.ndim else a * b


@function(
    "matmul",
    dtypes=rules.promoted("a b"),
    summed_axes=_summed_by_dot,
    outputs=["out"],
    stored=[node("_npi_matmul", "a b")],
)
def matmul(a: NDArray, b: NDArray) -> NDArray:
    """Matrix products over the last two axes, while the others broadcast. A vector acts as a row or a column."""
    if not (a.ndim and b.ndim):
        raise ValueError("both operands need at least 1 dimension; use * to scale")
    if b.ndim <= 2 or a.ndim == 1:
        return dot(a, b)
    a, b = promoted(a, b)
    if a.shape[:-2] != b.shape[:-2]:
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = layout.broadcast_to(a, batch + a.shape[-2:]), layout.broadcast_to(b, batch + b.shape[-2:])
    return _product(a, b)


def _summed_by_tensordot(p: Any, rank: int) -> tuple[Any, Any]:
    if not isinstance(p.axes, int):
        return tuple(p.axes) if len(p.axes) == 2 else ((), ())
    count = min(p.axes, rank)
    return tuple(range(-count, 0)), tuple(range(count))


def _write_tensordot(p: Any) -> Values:
    return dict(a_axes_summed=as_shape(p.axes[0]), b_axes_summed=as_shape(p.axes[1]))


def _read_tensordot(a_axes_summed: Any, b_axes_summed: Any) -> Values:
    return dict(a=INPUT, b=INPUT, axes=(a_axes_summed, b_axes_summed))


@function(
    "tensordot",
    dtypes=rules.promoted("a b"),
    summed_axes=_summed_by_tensordot,
    stored=[
        node("_npi_tensordot_int_axes", "a b", "axes", only=lambda p: isinstance(p.axes, int)),
        StoredForm("_npi_tensordot", _write_tensordot, _read_tensordot),
    ],
)
def tensordot(a: NDArray, b: NDArray, axes: Any = 2) -> NDArray:
    """The sum of products over a list of axes of each, or over so many last ones of `a` and first ones of `b`."""
    axes = parsed(axes)
    if isinstance(axes, int):
        if axes < 0:
            raise ValueError(f"axes must not be negative, got {axes}")
        axes = range(-min(axes, a.ndim + 1), 0), range(min(axes, b.ndim + 1))
    if len(axes) != 2:
        raise ValueError(f"axes must be a number or two lists, got {axes}")
    a, b = promoted(a, b)
    return contract(a, b, (normalize_axes(as_shape(axes[0]), a.ndim), normalize_axes(as_shape(axes[1]), b.ndim)))


@function("inner", dtypes=rules.promoted("a b"), summed_axes=lambda p, rank: (-1, -1))
def inner(a: NDArray, b: NDArray) -> NDArray:
    """The sum of products over the last axis of each."""
    a, b = promoted(a, b)
    return contract(a, b, ((a.ndim - 1,), (b.ndim - 1,))) if a.ndim and b.ndim else a * b


def _are_symbols(np: Any, p: Any) -> bool:
    """A constant must stay in the call, where it takes its precision from the other argument."""
    return np.is_symbol(p.a) and np.is_symbol(p.b)


def _vdot_as_dot(np: Any, p: Any) -> Any:
    return np.dot(np.ravel(p.a), np.ravel(p.b)) if _are_symbols(np, p) else None


@function("vdot", dtypes=rules.promoted("a b"), rewrite=_vdot_as_dot)
def vdot(a: NDArray, b: NDArray) -> NDArray:
    """The sum of the products of all elements."""
    return dot(layout.reshape(a, (a.size,)), layout.reshape(b, (b.size,)))


def _outer_as_multiply(np: Any, p: Any) -> Any:
    return np.reshape(p.a, (-1, 1)) * np.reshape(p.b, (1, -1)) if _are_symbols(np, p) else None


@function("outer", dtypes=rules.promoted("a b"), rewrite=_outer_as_multiply)
def outer(a: NDArray, b: NDArray) -> NDArray:
    """The product of each element of `a` with each of `b`, as a matrix."""
    a, b = promoted(a, b)
    return layout.reshape(a, (a.size, 1)) * layout.reshape(b, (1, b.size))


@function("kron", dtypes=rules.promoted("a b"))
def kron(a: NDArray, b: NDArray) -> NDArray:
    """The Kronecker product: a copy of `b`, scaled, in the place of each element of `a`."""
    a, b = promoted(a, b)
    pairs = list(zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape, strict=True))
    left = layout.reshape(a, tuple([n for length, _ in pairs for n in (length, 1)]))
    right = layout.reshape(b, tuple([n for _, length in pairs for n in (1, length)]))
    return layout.reshape(left * right, tuple(map(math.prod, pairs)))


@function("cross", dtypes=rules.promoted("a b"))
def cross(
    a: NDArray, b: NDArray, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> NDArray:
    """The cross products of vectors of length 3. `axis` stands for all three other arguments."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = (moveaxis(x, (at,), (-1,)) for x, at in zip(promoted(a, b), (axisa, axisb), strict=True))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"needs vectors of length 3, got {a.shape[-1]} and {b.shape[-1]}")
    following = elementwise.modulo(index.iota(3, a.context) + 1, 3)

    def turned(x: NDArray) -> NDArray:
        return index.gather(x, following, x.ndim - 1)

    return moveaxis(turned(a * turned(b) - turned(a) * b), (-1,), (axisc,))
