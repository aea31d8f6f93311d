"""Joining and repeating."""

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.nd import layout as nd_layout
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import promoted
from ndgrad._ops.np.reduce import along
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import at_least
from ndgrad._ops.np.stored import INPUT, StoredForm, inputs, node
from ndgrad._ops.shared.conversion import values_of
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import index, layout, reduce, sort


def _alike(arrays: Arrays, dtype: DType | None = None) -> Arrays:
    if not arrays:
        raise ValueError("needs at least one array")
    if dtype is not None:
        if not all(numpy.can_cast(each.dtype, dtype, "same_kind") for each in arrays):
            raise TypeError(f"an array would change its kind as {dtype.__name__}; use astype")
        return tuple([layout.astype(each, dtype) for each in arrays])
    dtype = arrays[0].dtype
    for each in arrays:
        if each.dtype is not dtype:
            return tuple(promoted(*arrays))
    return arrays


# MXNet's recurrent layers write this node, which is only read here.
_JOINED_WEIGHTS = StoredForm(
    "_npi_rnn_param_concat", lambda p: None, lambda num_args, dim=1: dict(seq=inputs(num_args), axis=dim)
)


@function(
    "concatenate",
    dtypes=rules.stated_or(rules.promoted("seq")),
    stand_in_dtypes=lambda p: dict(seq=p.dtype or numpy.float32),
    outputs=["out"],
    joins_along=lambda p: p.axis if all(each is INPUT for each in p.seq) else None,
    stored=[node("_npi_concatenate", "*seq", "axis"), _JOINED_WEIGHTS],
)
def concatenate(seq: Arrays, axis: int | None = 0, *, dtype: DType | None = None) -> NDArray:
    """Join arrays along one of their axes, or with None after flattening them."""
    seq = _alike(seq, dtype)
    if axis is None:
        return layout.concat(*[layout.reshape(each, (each.size,)) for each in seq], 0)
    if not seq[0].shape:
        raise ValueError("0-d arrays have no axis to join along; use stack")
    return layout.concat(*seq, normalize_axis(axis, seq[0].ndim))


@function(
    "stack",
    dtypes=rules.stated_or(rules.promoted("arrays")),
    stand_in_dtypes=lambda p: dict(arrays=p.dtype or numpy.float32),
    stored=[node("_npi_stack", "*arrays", "axis")],
)
def stack(arrays: Arrays, axis: int = 0, *, dtype: DType | None = None) -> NDArray:
    """Join arrays of one shape along a new axis."""
    return nd_layout.stack(*_alike(arrays, dtype), axis=axis)


@function("vstack", "row_stack", first="arrays", dtypes=rules.promoted("tup"), stored=[node("_npi_vstack", "*tup")])
def vstack(tup: Arrays) -> NDArray:
    """Join along the first axis, with vectors as rows."""
    return concatenate(tuple([at_least(each, 2) for each in tup]), 0)


@function("hstack", first="arrays", dtypes=rules.promoted("tup"), outputs=["out"], stored=[node("_npi_hstack", "*tup")])
def hstack(tup: Arrays) -> NDArray:
    """Join along the second axis, or vectors end to end."""
    return concatenate(tuple([at_least(each, 1) for each in tup]), int(bool(tup) and tup[0].ndim > 1))


@function("dstack", first="arrays", dtypes=rules.promoted("tup"), outputs=["out"], stored=[node("_npi_dstack", "*tup")])
def dstack(tup: Arrays) -> NDArray:
    """Join along the third axis."""
    return concatenate(tuple([at_least(each, 3) for each in tup]), 2)


@function("column_stack", dtypes=rules.promoted("tup"), stored=[node("_npi_column_stack", "*tup")])
def column_stack(tup: Arrays) -> NDArray:
    """Join along the second axis, with vectors as columns."""
    return concatenate(tuple([layout.reshape(x, (x.size, 1)) if x.ndim < 2 else x for x in tup]), 1)


@function(
    "append", dtypes=rules.promoted("arr values"), rewrite=lambda np, p: np.concatenate([p.arr, p.values], p.axis)
)
def append(arr: NDArray, values: NDArray, axis: int | None = None) -> NDArray:
    """`concatenate` for two arrays, which by default are flattened."""
    return concatenate((arr, values), axis)


@function("tile", dtypes=rules.like("A"), stored=[node("_npi_tile", "A", "reps")])
def tile(A: NDArray, reps: Shape) -> NDArray:
    """The whole array, repeated so often along each axis."""
    return nd_layout.tile(A, reps)


@function("repeat", method=True, dtypes=rules.like("a"), stored=[node("_np_repeat", "a", "repeats axis")])
def repeat(a: NDArray, repeats: NDArray | int, axis: int | None = None) -> NDArray:
    """Each slice along `axis`, or each element, repeated: all equally often, or each as often as `repeats` says."""
    a, axis = along(a, axis)
    if isinstance(repeats, int):
        return nd_layout.repeat(a, repeats, axis)
    counts = layout.broadcast_to(layout.astype(repeats, numpy.int64), (a.shape[axis],))
    if counts.size and values_of(reduce.min(counts, (0,))).item() < 0:
        raise ValueError("repeats must not be negative")
    total = reduce.sum(layout.cast(counts, numpy.float64), (0,))  # exact for any that fits in memory, and cannot wrap
    positions = index.iota(int(values_of(total).item()), a.context)
    return index.gather(a, sort.search(reduce.cumsum(counts, 0, False), positions), axis)
