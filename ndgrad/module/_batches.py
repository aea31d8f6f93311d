"""Cuts a batch into a share for each context, and joins the results."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray, as_nd
from ndgrad._formats.identifiers import dtype_for
from ndgrad.io import DataDesc


def batch_axis(desc: DataDesc) -> int:
    """-1 if every context gets the whole input."""
    axis = DataDesc.get_batch_axis(desc.layout)
    return axis if axis < len(desc.shape) else -1


def batch_size_of(descs: Sequence[DataDesc]) -> int:
    return next((each.shape[axis] for each in descs if (axis := batch_axis(each)) >= 0), 1)


def with_shape(desc: DataDesc, shape: Shape) -> DataDesc:
    return DataDesc(desc.name, tuple(shape), desc.dtype, desc.layout)


def shape_of(array: Any) -> Any:
    return array.shape if hasattr(array, "shape") else numpy.shape(array)


def fitted(descs: list[DataDesc], stated: Any, arrays: Sequence[Any]) -> list[DataDesc]:
    """`descs` with the shapes of `arrays`, in the order that the batch has `stated`, if it uses the same names."""
    if stated and sorted(order := [each[0] for each in stated]) == sorted(each.name for each in descs):
        descs = sorted(descs, key=lambda each: order.index(each.name))
    shapes = zip(descs, map(shape_of, arrays), strict=False)
    return [each if each.shape == shape else with_shape(each, shape) for each, shape in shapes] + descs[len(arrays) :]


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return tuple(length if at == axis else each for at, each in enumerate(shape))


def slices_of(lengths: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


def shares(descs: Sequence[DataDesc], workload: Sequence[float]) -> list[int]:
    """How many samples each context gets. They are MXNet's shares, unless those would leave a context idle."""
    size = batch_size_of(descs)
    if len(workload) == 1:
        return [size]
    for each in descs:
        if (axis := batch_axis(each)) >= 0 and each.shape[axis] != size:
            raise Mismatch(f"{each.name!r} has {each.shape[axis]} samples in layout {each.layout}, but needs {size}")
    if size < len(workload):
        raise InvalidValue(f"a batch of {size} cannot be split over {len(workload)} contexts")
    counts: list[int] = []
    for at, load in enumerate(workload[:-1], 1):
        most = size - sum(counts) - (len(workload) - at)
        counts.append(min(max(round(load * size / sum(workload)), 1), most))
    return [*counts, size - sum(counts)]


def as_array(given: Any, dtype: Any = None) -> NDArray:
    return given if isinstance(given, NDArray) else nd.array(given, dtype=dtype_for(given) if dtype is None else dtype)


def split(array: NDArray, axis: int, lengths: Sequence[int]) -> list[NDArray]:
    if len(lengths) == 1 or axis < 0:
        return [array] * len(lengths)
    if array.ndim <= axis or array.shape[axis] != sum(lengths):
        raise Mismatch(f"an array of shape {array.shape} cannot be split into {list(lengths)} along axis {axis}")
    if array.stype == "csr" and axis == 0:
        return [array[each] for each in slices_of(lengths)]
    return [nd.slice_axis(as_nd(array), axis, each.start, each.stop) for each in slices_of(lengths)]


def split_like(array: NDArray, axis: int, models: Sequence[NDArray]) -> list[NDArray]:
    return split(array, axis, [each.shape[axis] if each.ndim else 1 for each in models])


def join(parts: Sequence[NDArray], axis: int) -> NDArray:
    if len(parts) == 1 or axis < 0:
        return parts[0]
    return nd.concat(*[as_nd(each).as_in_context(parts[0].context) for each in parts], dim=axis)
