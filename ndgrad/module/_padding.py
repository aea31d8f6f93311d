"""Takes the samples that only fill up a batch out of its outputs and labels."""

import math
from collections.abc import Sequence
from typing import Any

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad.io import DataDesc
from ndgrad.module._batches import batch_axis, shape_of


class Padding:
    """Of one batch, or of a context's share: `size` samples, of which the first `kept` are real.

    `outer` is the shape of the data in front of their axis of samples, such as the time steps in layout 'TN'.
    """

    def __init__(self, size: int, kept: int, outer: tuple[int, ...]) -> None:
        self.size, self.kept, self.outer = size, kept, outer

    def shares(self, counts: Sequence[int]) -> list["Padding"]:
        left = [self.kept - sum(counts[:at]) for at in range(len(counts))]
        return [Padding(count, min(max(rest, 0), count), self.outer) for count, rest in zip(counts, left, strict=True)]

    def removed(self, array: NDArray, axis: int = 0) -> NDArray:
        """`axis` holds the samples, or them and their steps flattened. Any other array is given back as it is."""
        if self.kept == self.size or not 0 <= axis < array.ndim:
            return array
        shape, steps = array.shape, math.prod(self.outer)
        if axis == 0 and shape[: len(self.outer) + 1] == (*self.outer, self.size):
            axis = len(self.outer)  # it is laid out as the data are, and need not say so
        if shape[axis] % self.size or not array.size:
            return array
        before = math.prod(shape[:axis]) * (steps if axis == 0 and shape[0] % (steps * self.size) == 0 else 1)
        left = (*shape[:axis], shape[axis] // self.size * self.kept, *shape[axis + 1 :])
        with autograd.pause():
            if not self.kept:
                return like(nd.zeros(left, array.context, array.dtype), array)
            samples = as_nd(array).reshape((before, self.size, -1))
            return like(nd.slice_axis(samples, 1, 0, self.kept).reshape(left), array)


class _PaddingOfRows(Padding):
    """Along axis 0, where the layout has no samples, so that every context gets all of it."""

    def shares(self, counts: Sequence[int]) -> list[Padding]:
        return [self] * len(counts)

    def removed(self, array: NDArray, axis: int = 0) -> NDArray:
        return super().removed(array)


def real_share(padding: Padding | None) -> float:
    return 1 if padding is None else padding.kept / padding.size


def padding_of(batch: Any, descs: Any) -> Padding | None:
    """None if every sample is real. `descs` describe the batch's data."""
    if not (pad := getattr(batch, "pad", None)) or getattr(batch, "_is_rolled_over", False):
        return None
    if getattr(batch, "_is_cut_by_rows", False):
        return _PaddingOfRows(rows := len(batch.data[0]), rows - pad, ())
    stated = [each if isinstance(each, DataDesc) else DataDesc(*each) for each in descs]
    for desc, array in zip(stated, batch.data, strict=False):
        if (axis := batch_axis(desc)) >= 0:
            shape = shape_of(array)
            return Padding(shape[axis], max(shape[axis] - pad, 0), tuple(shape[:axis]))
    return None
