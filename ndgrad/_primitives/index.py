"""Primitives that follow an index.

Kernels trust an `index` to be in range, so one comes only from `as_index`, `iota`, a sort or a search,
or from arithmetic on those.
"""

import math
from collections.abc import Sequence

import numpy

import ndgrad._cpu.index  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.kernels import has_kernel
from ndgrad._core.shapes import gathered_shape, same_shape, scattered_shape, with_length
from ndgrad._core.sums import Deferred, Updated
from ndgrad._primitives import elementwise, layout, reduce

# Truncates numbers to positions on an axis. Outside it, `mode` is "clip", "wrap", "raise", "from_end" for Python's
# negative indices, or "clip_below", which raises only past the end. NaN is always refused.
as_index = Primitive(
    "as_index", shape=same_shape, params=("length", "mode"), dtype=numpy.int64, vjp=dict(x=None), raises=True
)
iota = Primitive("iota", shape=lambda length, _: (length,), params=("length", "context"), dtype=numpy.int64, vjp={})
# `start + i * step` in float64, with `last` in place of the last one, cast to `dtype`.
ramp = Primitive(
    "ramp",
    shape=lambda start, step, last, length, dtype, context: (length,),
    params=("start", "step", "last", "length", "dtype", "context"),
    vjp={},
)

gather = Primitive(
    "gather",
    shape=gathered_shape,
    dtypes=dict(index=numpy.int64),
    params=("axis",),
    vjp=dict(x=lambda g, index, axis: Deferred(scatter_add, index, g, axis), index=None),
    linear=True,
)
scatter_add = Primitive(
    "scatter_add",
    shape=scattered_shape,
    dtypes=dict(index=numpy.int64),
    updates=True,
    accumulates=True,
    params=("axis",),
    vjp=dict(base=lambda g: g, index=None, values=lambda g, index, axis: gather(g, index, axis)),
    linear=True,
)


def _put_shape(base: NDArray, index: NDArray, values: NDArray) -> Shape:
    if values.shape[: index.ndim] != index.shape:
        raise ValueError(f"values of shape {values.shape} do not fit indices of shape {index.shape}")
    return base.shape


def _put_base_vjp(g: NDArray, index: NDArray, input_shapes: Sequence[Shape]) -> Updated:
    return Updated(put, index, layout.full(input_shapes[2], 0, g.dtype, g.context))


def _is_last(places: NDArray, length: int) -> NDArray:
    """1 for each of `places`, on an axis of `length`, that does not come again."""
    count, order = places.size, iota(places.size, places.context)
    if count * count < length:  # comparing all pairs keeps a loop of short assignments linear
        same = elementwise.equal(layout.reshape(places, (count, 1)), places)
        return elementwise.equal(layout.reshape(reduce.max(same * order, (1,)), (count,)), order)
    last = put(layout.full((length,), 0, numpy.int64, places.context), places, order)
    return elementwise.equal(gather(last, places, 0), order)


def _put_values_vjp(g: NDArray, index: NDArray, input_shape: Shape) -> NDArray:
    width = math.prod(input_shape[index.ndim :])
    if index.size * width == 0:
        return layout.full(input_shape, 0, g.dtype, g.context)
    # Of the values put in one place, only the last reached the result.
    places = layout.reshape(index, (index.size,))
    won = layout.reshape(layout.cast(_is_last(places, g.size // width), g.dtype), (index.size, 1))
    rows = gather(layout.reshape(g, (g.size // width, width)), places, 0)
    return layout.reshape(elementwise.where(won, rows, 0), input_shape)


# Replaces rows of `base`, taken as flat rows as wide as the axes that `values` has beyond `index`.
put = Primitive(
    "put",
    shape=_put_shape,
    dtypes=dict(index=numpy.int64),
    updates=True,
    vjp=dict(base=_put_base_vjp, index=None, values=_put_values_vjp),
    linear=True,
)


def positions(shape: Shape, axis: int, like: NDArray) -> NDArray:
    """0, 1, 2, ... along one axis of `shape`, ready to broadcast over the others."""
    return layout.reshape(iota(shape[axis], like.context), with_length((1,) * len(shape), axis, shape[axis]))


def flat_index(shape: Shape, index: NDArray, axis: int) -> NDArray:
    """Flat positions in `shape` of the elements that `index` picks along `axis`, one for each of its own."""
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    ones = (1,) * (len(shape) - axis)
    flat = layout.reshape(iota(outer, index.context) * (shape[axis] * inner), shape[:axis] + ones)
    if inner == 1:
        return flat + index
    return flat + index * inner + layout.reshape(iota(inner, index.context), shape[axis + 1 :])


def coordinates(flat: NDArray, shape: Shape) -> list[NDArray]:
    """For each axis of `shape`, where the flat positions lie along it."""
    found = []
    for length in reversed(shape[1:]):
        outer = elementwise.divide(flat, length)
        found.append(flat - outer * length)
        flat = outer
    return [flat, *reversed(found)] if shape else []


def _flat_index_along(index: NDArray, axis: int, size: int) -> NDArray:
    lines = math.prod(with_length(index.shape, axis, 1))
    return flat_index(with_length(index.shape, axis, size // lines), index, axis)


def _gather_along_vjp(g: NDArray, index: NDArray, axis: int, input_shape: Shape) -> Deferred:
    if has_kernel("scatter_along", g.context, g.dtype):  # the engine applies it in place, where no composition can run
        return Deferred(scatter_along, index, g, axis)
    return Deferred(scatter_add, _flat_index_along(index, axis, input_shape[0]), g, 0)


# `take_along` of the flattened array, for an index that is not empty and need not broadcast.
gather_along = Primitive(
    "gather_along",
    shape=lambda flat, index, axis: index.shape,
    dtypes=dict(index=numpy.int64),
    params=("axis",),
    vjp=dict(flat=_gather_along_vjp, index=None),
    composition=lambda flat, index, axis: gather(flat, _flat_index_along(index, axis, flat.size), 0),
    linear=True,
)
scatter_along = Primitive(
    "scatter_along",
    shape=same_shape,
    dtypes=dict(index=numpy.int64),
    updates=True,
    accumulates=True,
    params=("axis",),
    vjp=dict(base=lambda g: g, index=None, values=lambda g, index, axis: gather_along(g, index, axis)),
    composition=lambda base, index, values, axis: scatter_add(
        base, _flat_index_along(index, axis, base.size), values, 0
    ),
    linear=True,
)


def take_along(x: NDArray, index: NDArray, axis: int) -> NDArray:
    """Like `numpy.take_along_axis`."""
    flat = layout.reshape(x, (x.size,))
    if index.size and index.ndim == x.ndim and index.shape == with_length(x.shape, axis, index.shape[axis]):
        return gather_along(flat, index, axis)
    return gather(flat, flat_index(x.shape, index, axis), 0)
