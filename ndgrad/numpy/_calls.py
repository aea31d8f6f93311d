"""Functions that no graph can hold, since they call users' functions or nest their results. All stay on the tape."""

import functools
import math
from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray, as_numpy, ndarray
from ndgrad._core.dispatch import tie
from ndgrad._core.operator import published
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.arguments import as_shape
from ndgrad._ops.np.histograms import joint_histogram
from ndgrad._ops.np.index import flatnonzero
from ndgrad._ops.np.promotion import array_like, truth
from ndgrad._ops.np.reshape import moveaxis, ravel
from ndgrad._ops.shared.indexing import fitted
from ndgrad._primitives import elementwise, index, layout
from ndgrad.numpy._plain import export, reporting, shape


def _public(result: NDArray, *sources: NDArray) -> ndarray:
    """A copy for users, which belongs to the graph of its sources even if their values do not matter."""
    return as_numpy(published(tie(result, sources)))


@export
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> ndarray:
    """Call `func1d` on each vector along `axis`. The axes of its results take the place of that axis."""
    with reporting("apply_along_axis", func1d, axis, arr):
        x = array_like(arr)
        axis = normalize_axis(axis, x.ndim)
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        if not (count := math.prod(before + after)):
            raise ValueError("there is no vector to call the function on")
        rows = _public(layout.reshape(moveaxis(x, (axis,), (-1,)), (count, x.shape[axis])))
    results = [func1d(rows[at].copy(), *args, **kwargs) for at in range(count)]
    with reporting("apply_along_axis", func1d, axis, arr):
        stacked = layout.transfer(array_like(results, (x,)), x.context)
        inner = tuple(range(stacked.ndim - 1))
        whole = layout.reshape(stacked, before + after + stacked.shape[1:])
        moved = moveaxis(whole, tuple([at + x.ndim - 1 for at in inner]), tuple([at + axis for at in inner]))
        return _public(moved, x)


@export
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> ndarray:
    """Call `func(a, axis)` for each axis in turn, on the last result. A dropped axis comes back with length 1."""
    with reporting("apply_over_axes", func, a, axes):
        x = array_like(a)
        counted = [normalize_axis(axis, x.ndim) for axis in as_shape(axes)]
    for axis in counted:
        given = func(_public(x), axis)
        with reporting("apply_over_axes", func, a, axes):
            result = array_like(given, (x,))
            if result.ndim == x.ndim - 1:
                result = layout.reshape(result, (*result.shape[:axis], 1, *result.shape[axis:]))
            if result.ndim != x.ndim:
                raise ValueError(f"the function turned shape {x.shape} into {result.shape}")
            x = result
    return _public(x)


def _conditions(condlist: Any, x: NDArray) -> list[NDArray]:
    is_list = isinstance(condlist, list | tuple) and any(isinstance(each, NDArray) for each in condlist)
    if is_list and (not x.ndim or any(array_like(each, (x,)).ndim for each in condlist)):
        conditions = [array_like(each, (x,)) for each in condlist]
    else:
        table = array_like(condlist, (x,))
        conditions = [table] if table.ndim <= x.ndim else [array_like(row) for row in as_numpy(table)]
    for each in conditions:
        if each.shape != x.shape[: each.ndim]:
            raise IndexError(f"a condition of shape {each.shape} does not fit shape {x.shape}")
    lifted = [layout.reshape(truth(each), each.shape + (1,) * (x.ndim - each.ndim)) for each in conditions]
    return [layout.broadcast_to(each, x.shape) for each in lifted]


@export
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> ndarray:
    """Where each condition holds, its number, or its function of just those elements. The last that holds counts.

    Where none does, a further function serves, or else 0.
    """
    with reporting("piecewise", x, condlist, funclist):
        source = array_like(x, (condlist,))
        conditions = _conditions(condlist, source)
        if len(funclist) - len(conditions) not in (0, 1):
            raise ValueError(f"{len(conditions)} conditions need as many functions or one more, got {len(funclist)}")
        if len(funclist) > len(conditions):
            conditions.append(elementwise.logical_not(functools.reduce(elementwise.logical_or, conditions)))
    flat, result = layout.reshape(source, (source.size,)), layout.full((source.size,), 0, source.dtype, source.context)
    for condition, piece in zip(conditions, funclist, strict=True):
        places = flatnonzero(condition)
        if callable(piece) and not places.size:
            continue
        given = piece(_public(index.gather(flat, places, 0)), *args, **kw) if callable(piece) else piece
        with reporting("piecewise", x, condlist, funclist):
            result = index.put(result, places, fitted(given, source, places.shape))
    return _public(layout.reshape(result, source.shape), source)


@export
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[ndarray, list[ndarray]]:
    """`histogram2d` for any number of coordinates: the columns of a matrix, or a list of vectors."""
    with reporting("histogramdd", sample, bins, range):
        beside = (sample, bins, weights)
        if isinstance(sample, list | tuple) and sample and shape(sample[0]):
            columns = [array_like(each, beside) for each in sample]
        else:
            points = array_like(sample, beside)
            if points.ndim > 2:
                raise ValueError(f"needs a row for each point, got shape {points.shape}")
            columns = list(map(array_like, _public(points).T)) if points.ndim == 2 else [ravel(points)]
        weights = None if weights is None else array_like(weights, columns)
        counts, edges = joint_histogram(columns, bins, range, density, weights)
        return _public(counts, *columns), [_public(each, *columns) for each in edges]
