"""Choosing, replacing and numbering the slices of an array."""

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis, with_length
from ndgrad._ops.definition import FIRST, always
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float, check_rank
from ndgrad._ops.shared.indexing import true_positions
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import index as prim


@operator("_contrib_boolean_mask", "contrib.boolean_mask", own_dtype=("index",))
def boolean_mask(data: NDArray, index: NDArray, axis: int = 0) -> NDArray:
    """The slices of `data` along `axis` at which the vector `index` is not 0."""
    axis = normalize_axis(axis, data.ndim)
    if index.shape != (data.shape[axis],):
        raise ValueError(f"index must have shape {(data.shape[axis],)}, got {index.shape}")
    [kept] = true_positions(elementwise.is_not_equal(index, 0), data.context)
    return prim.gather(data, kept, axis)


@operator(
    "_contrib_index_copy", "contrib.index_copy", same_shape=FIRST, own_dtype=("index_vector",), refuses=("axis", "dim")
)
def index_copy(old_tensor: NDArray, index_vector: NDArray, new_tensor: NDArray) -> NDArray:
    """`old_tensor` with the rows at `index_vector` replaced by those of `new_tensor`. Of repeats, the last counts."""
    check_rank(old_tensor, 1)
    if index_vector.ndim != 1:
        raise ValueError(f"index_vector must be a vector, got shape {index_vector.shape}")
    if new_tensor.shape != (wanted := index_vector.shape + old_tensor.shape[1:]):
        raise ValueError(f"new_tensor must have shape {wanted}, got {new_tensor.shape}")
    return prim.put(old_tensor, prim.as_index(index_vector, old_tensor.shape[0], "raise"), new_tensor)


@operator("_contrib_index_array", "contrib.index_array", result_dtypes=always(numpy.int64))
def index_array(data: NDArray, axes: Shape | None = None) -> NDArray:
    """Each element's position on `axes`, by default on all, as int64 along a new last axis."""
    shape = (*data.shape, 1)
    chosen = range(data.ndim) if axes is None else [normalize_axis(axis, data.ndim) for axis in axes]
    if not chosen:
        return layout.full((*data.shape, 0), 0, numpy.int64, data.context)
    return layout.concat(*[layout.broadcast_to(prim.positions(shape, axis, data), shape) for axis in chosen], data.ndim)


@operator(
    "_contrib_count_sketch",
    "contrib.count_sketch",
    own_dtype=("h", "s"),
    input_dtypes=lambda p, data: dict(h=data, s=data),
    precision="wide",
)
def count_sketch(data: NDArray, h: NDArray, s: NDArray, out_dim: int, processing_batch_size: int = 32) -> NDArray:
    """Project the last axis to `out_dim`: element `i`, times the sign `s[i]`, is added at the place `h[i]`.

    `processing_batch_size` has no effect.
    """
    check_float(data)
    check_rank(data, 1)
    width, last = data.shape[-1], data.ndim - 1
    if out_dim < 1:
        raise ValueError(f"out_dim must be positive, got {out_dim}")
    if not {h.shape, s.shape} <= {(width,), (1, width)}:
        raise ValueError(f"h and s must have shape {(1, width)} or {(width,)}, got {h.shape} and {s.shape}")
    x = layout.widened(data)
    signed = x * layout.reshape(layout.astype(s, x.dtype), (width,))
    sums = layout.full(with_length(x.shape, last, out_dim), 0, x.dtype, x.context)
    places = prim.as_index(layout.reshape(h, (width,)), out_dim, "raise")
    return layout.astype(prim.scatter_add(sums, places, signed, last), data.dtype)
