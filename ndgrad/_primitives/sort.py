"""Primitives that order, and search, along the last axis."""

import numpy

import ndgrad._cpu.sort  # noqa: F401
from ndgrad._base.errors import NeedsValues
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import Primitive
from ndgrad._core.host import to_numpy
from ndgrad._core.recorder import Recorder
from ndgrad._core.shapes import same_shape
from ndgrad._core.tracer import Tracer
from ndgrad._core.write import needs_gradient
from ndgrad._cpu import nonzero
from ndgrad._primitives import reduce
from ndgrad._primitives.index import iota, take_along
from ndgrad._primitives.layout import astype, cast, concat, narrow, reshape

_FEW = 128  # elements, which are in order before a call of NumPy would have started


def _order_shape(x: NDArray, k: int, descending: bool) -> Shape:
    if not 0 <= k <= x.shape[-1]:
        raise ValueError(f"k is {k}, but the axis has length {x.shape[-1]}")
    return (*x.shape[:-1], k)


def _search_shape(table: NDArray, values: NDArray) -> Shape:
    if table.shape[:-1] != values.shape[:-1]:
        raise ValueError(f"shapes {table.shape} and {values.shape} differ before the last axis")
    return values.shape


# The positions of each row's first `k` elements in order. Ties keep their order, and NaN is the greatest value.
order = Primitive("order", shape=_order_shape, params=("k", "descending"), dtype=numpy.int64, vjp=dict(x=None))
# How many entries in its row of the ascending `table` do not exceed each value; 0 for NaN.
search = Primitive("search", shape=_search_shape, dtype=numpy.int64, vjp=dict(table=None, values=None))
# How many are less.
search_left = Primitive("search_left", shape=_search_shape, dtype=numpy.int64, vjp=dict(table=None, values=None))


def _picked_in_order(x: NDArray) -> NDArray:
    return take_along(x, order(x, x.shape[-1], False), x.ndim - 1)


_sort = Primitive("sort", shape=same_shape, vjp=dict(x=None), composition=_picked_in_order)


def ascending(x: NDArray) -> NDArray:
    """The elements of each row in order. Unless that is differentiated, 0.0 and -0.0 may come either way round."""
    return _picked_in_order(x) if needs_gradient(x) or x.size <= _FEW else _sort(x)


def true_places(mask: NDArray) -> NDArray:
    """The flat positions of the elements that are not zero. From a GPU, only their number comes to the host."""
    device = device_of(mask.context)
    if device is None:
        return nonzero.true_places(mask)
    if isinstance(device, Tracer | Recorder):
        raise NeedsValues
    if not mask.size:
        return iota(0, mask.context)
    ranks = reduce.cumsum(cast(astype(reshape(mask, (mask.size,)), numpy.bool_), numpy.int64), 0, False)
    return search(ranks, iota(to_numpy(narrow(ranks, 0, mask.size - 1, 1)).item(), mask.context))


def at_ranks(x: NDArray, ranks: Shape) -> list[NDArray]:
    """Those columns of `ascending(x)`. For a gradient it picks only them, so backward does not scatter whole rows."""
    axis = x.ndim - 1
    if not needs_gradient(x):
        ordered = ascending(x)
        return [narrow(ordered, axis, rank, 1) for rank in ranks]
    positions = order(x, x.shape[axis], False)
    picked = take_along(x, concat(*[narrow(positions, axis, rank, 1) for rank in ranks], axis), axis)
    return [narrow(picked, axis, at, 1) for at in range(len(ranks))]
