"""Operators that follow an array of indices, which may have any dtype and is truncated to integers."""

import math
from typing import Any, Literal

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis, with_length
from ndgrad._core.watch import note_clipping
from ndgrad._ops.definition import FIRST, always
from ndgrad._ops.nd.reduce import exact_positions
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.partial import without_axis
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import index as prim


@operator("take", method=True, own_dtype=("indices",), on_masks="keeps")
def take(a: NDArray, indices: NDArray, axis: int = 0, mode: Literal["clip", "wrap", "raise"] = "clip") -> NDArray:
    """The slices of `a` along `axis` that `indices` names. `mode` says what an index outside the axis does."""
    shape = a.shape
    axis = normalize_axis(axis, len(shape))
    note_clipping(indices, shape[axis], mode)
    return prim.gather(a, prim.as_index(indices, shape[axis], mode), axis)


@operator(
    "pick",
    "choose_element_0index",
    method=True,
    npx="pick",
    input_shapes=lambda p, data: dict(index=without_axis(data, p.axis)),
    own_dtype=("index",),
    on_masks="keeps",
)
def pick(
    data: NDArray, index: NDArray, axis: int = -1, keepdims: bool = False, mode: Literal["clip", "wrap"] = "clip"
) -> NDArray:
    """One element along `axis` for each place on the other axes, whose shape `index` has."""
    shape = data.shape
    axis = normalize_axis(axis, len(shape))
    kept, dropped = with_length(shape, axis, 1), shape[:axis] + shape[axis + 1 :]
    if index.shape != dropped and index.shape != kept:
        raise ValueError(f"index must have shape {dropped} or {kept}, got {index.shape}")
    note_clipping(index, shape[axis], mode)
    picked = prim.take_along(data, layout.reshape(prim.as_index(index, shape[axis], mode), kept), axis)
    return picked if keepdims else layout.reshape(picked, dropped or (1,))


@operator("batch_take", own_dtype=("indices",), refuses=("axis",))
def batch_take(a: NDArray, indices: NDArray) -> NDArray:
    """One element from each row of a matrix. Indices outside a row are clipped."""
    if a.ndim != 2 or indices.size != a.shape[0]:
        raise ValueError("needs a matrix and one index for each of its rows")
    return layout.reshape(pick(a, layout.reshape(indices, (indices.size,))), indices.shape)


@operator("index_add", npx="index_add", same_shape=FIRST, own_dtype=("index",))
def index_add(data: NDArray, index: NDArray, values: NDArray, axis: int = 0) -> NDArray:
    """A copy of `data`, with each slice of `values` added to the one along `axis` that `index` names.

    The slices for one position add up, in their order. `values` broadcasts to the shape that `take` would give.
    A negative index counts from the end.
    """
    axis = normalize_axis(axis, data.ndim)
    spread = layout.broadcast_to(values, data.shape[:axis] + index.shape + data.shape[axis + 1 :])
    return prim.scatter_add(data, prim.as_index(index, data.shape[axis], "from_end"), spread, axis)


@operator("fill_element_0index", same_shape=FIRST, own_dtype=("rhs",))
def fill_element(lhs: NDArray, mhs: NDArray, rhs: NDArray) -> NDArray:
    """A copy of the matrix `lhs`, with `mhs[i]` in column `rhs[i]` of row `i`."""
    if lhs.ndim != 2 or not mhs.shape == rhs.shape == lhs.shape[:1]:
        raise ValueError("needs a matrix, and a value and an index for each of its rows")
    rows, columns = lhs.shape
    return prim.put(lhs, prim.iota(rows, lhs.context) * columns + prim.as_index(rhs, columns, "raise"), mhs)


LOOKUP: dict[str, Any] = dict(
    input_shapes=lambda p, data: dict(weight=(p.input_dim, p.output_dim)),
    own_dtype=("data",),
    input_dtypes=lambda p, data: dict(weight=p.dtype),
    result_dtypes=always(None),
)


@operator("Embedding", npx="embedding", **LOOKUP)
def embedding(
    data: NDArray,
    weight: NDArray,
    input_dim: int,
    output_dim: int,
    dtype: DType = numpy.float32,
    sparse_grad: bool = False,
) -> NDArray:
    """The rows of `weight` that `data` names. A negative id names the first row, and one past the last is an error.

    `dtype` is that of a weight which a symbol has yet to make: the result has the dtype of `weight`.
    With `sparse_grad`, `simple_bind` makes the weight's gradient row-sparse. Elsewhere its buffer decides that.
    """
    if weight.shape != (input_dim, output_dim):
        raise ValueError(f"weight must have shape (input_dim, output_dim) = {input_dim, output_dim}")
    note_clipping(data, input_dim)
    return prim.gather(weight, prim.as_index(data, input_dim, "clip_below"), 0)


def _flat_positions(indices: NDArray, shape: Shape, mode: str) -> NDArray:
    """Positions in the flattened `shape`, from coordinates that lie along the first axis of `indices`."""
    flat = None
    for axis, length in enumerate(shape):
        along = prim.as_index(layout.narrow(indices, 0, axis, 1), length, mode)
        flat = along if flat is None else flat * length + along
    return layout.reshape(flat, indices.shape[1:])


def _indexed_axes(indices: NDArray, shape: Shape) -> tuple[Shape, Shape]:
    """`shape`, cut after the axes for which `indices` has coordinates."""
    if indices.ndim == 0 or not 1 <= indices.shape[0] <= len(shape):
        raise ValueError(f"the first axis of indices must hold from 1 to {len(shape)} coordinates")
    return shape[: indices.shape[0]], shape[indices.shape[0] :]


@operator("gather_nd", npx="gather_nd", own_dtype=("indices",), refuses=("batch_dims",))
def gather_nd(data: NDArray, indices: NDArray) -> NDArray:
    """`data[indices[0], indices[1], ...]`. Negative indices count from the end."""
    indexed, rest = _indexed_axes(indices, data.shape)
    rows = layout.reshape(data, (math.prod(indexed), *rest))
    result = prim.gather(rows, _flat_positions(indices, indexed, "from_end"), 0)
    return result if result.ndim else layout.reshape(result, (1,))


@operator("scatter_nd", own_dtype=("indices",))
def scatter_nd(data: NDArray, indices: NDArray, shape: Shape) -> NDArray:
    """Zeros of `shape` with `data` at `[indices[0], indices[1], ...]`.

    Of the values sent to one place the last stays, and it alone gets a gradient.
    """
    return _scattered(layout.full(shape, 0, data.dtype, data.context), data, indices, "data")


@operator("_scatter_set_nd", own_dtype=("indices",), same_shape=FIRST)
def scatter_set_nd(lhs: NDArray, rhs: NDArray, indices: NDArray, shape: Shape) -> NDArray:
    """`scatter_nd` of `rhs`, over a copy of `lhs` in place of zeros. `shape` is that of `lhs`."""
    if shape != lhs.shape:
        raise ValueError(f"shape must be that of lhs, {lhs.shape}, got {shape}")
    return _scattered(lhs, rhs, indices, "rhs")


def _scattered(base: NDArray, values: NDArray, indices: NDArray, name: str) -> NDArray:
    indexed, rest = _indexed_axes(indices, base.shape)
    wanted = indices.shape[1:] + rest
    if values.shape not in (wanted, wanted or (1,)):
        raise ValueError(f"{name} must have shape {wanted}, got {values.shape}")
    return prim.put(base, _flat_positions(indices, indexed, "raise"), layout.reshape(values, wanted))


@operator("one_hot", method=True, npx="one_hot")
def one_hot(
    indices: NDArray, depth: int, on_value: float = 1, off_value: float = 0, dtype: DType = numpy.float32
) -> NDArray:
    """A new last axis of length `depth`, with `on_value` at each index. An index outside it sets nothing."""
    if depth < 0:
        raise ValueError(f"depth must not be negative, got {depth}")
    result = layout.full((*indices.shape, depth), off_value, dtype, indices.context)
    if result.size == 0:
        return result
    nearest = prim.as_index(indices, depth, "clip")
    inside = layout.astype(elementwise.equal(nearest, layout.astype(indices, numpy.int64)), dtype)
    rows = layout.reshape(prim.iota(indices.size, indices.context), indices.shape)
    return prim.put(result, rows * depth + nearest, elementwise.where(inside, on_value, off_value))


@operator("_onehot_encode", own_dtype=("lhs",), same_shape=slice(1, 2))
def onehot_encode(lhs: NDArray, rhs: NDArray) -> NDArray:
    """`one_hot` of `lhs`, with the shape and dtype of the matrix `rhs`."""
    if rhs.ndim != 2 or lhs.shape != rhs.shape[:1]:
        raise ValueError(f"needs a matrix with a row for each index, got shapes {lhs.shape} and {rhs.shape}")
    return one_hot(lhs, rhs.shape[1], dtype=rhs.dtype)


def _bounded(shape: Shape) -> Shape:
    """`shape`, with an unbounded first axis as long as int64 positions allow."""
    is_unbounded = bool(shape) and (shape[0] in (-1, 0) or math.prod(shape) > 2**62)
    known = shape[1:] if is_unbounded else shape
    if not shape or min(known, default=0) < 0 or math.prod(known) > 2**62:
        raise ValueError(f"{shape} is not the shape of an array")
    return shape if known is shape else (2**62 // max(math.prod(known), 1), *known)


@operator("ravel_multi_index", stored_as="_ravel_multi_index")
def ravel_multi_index(data: NDArray, shape: Shape) -> NDArray:
    """Positions in the flattened `shape` for the coordinates in each column of `data`. See `unravel_index`."""
    shape = _bounded(shape)
    if data.ndim < 2 or data.shape[0] != len(shape):
        raise ValueError(f"data must have a row of coordinates for each of the {len(shape)} axes")
    return exact_positions(_flat_positions(data, shape, "raise"), math.prod(shape), data.dtype)


@operator("unravel_index", stored_as="_unravel_index")
def unravel_index(data: NDArray, shape: Shape) -> NDArray:
    """Coordinates in `shape`, along a new first axis, for positions in its flattened form.

    The first axis is unbounded if its length is -1, 0, or as huge as `sys.maxsize`.
    """
    shape = _bounded(shape)
    flat = layout.reshape(prim.as_index(data, math.prod(shape), "raise"), (1, *data.shape))
    return exact_positions(layout.concat(*prim.coordinates(flat, shape), 0), max(shape), data.dtype)
