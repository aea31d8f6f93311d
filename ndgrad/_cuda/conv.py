"""Convolution and its two gradients, as matrix products with the image unfolded into columns."""

import math
from collections.abc import Iterator
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._core.views import narrowed, permuted, reshaped
from ndgrad._cuda.elementwise import add_window
from ndgrad._cuda.launch import Family, assign, divider, empty, kernel
from ndgrad._cuda.matmul import matmul

_DTYPES = numpy.float32, numpy.float64
_FAMILY = Family("conv", _DTYPES)
MOST_COLUMNS = 1 << 26  # elements unfolded at once, unless a single image needs more


class _Batch:
    """Some of the images, as one matrix for each group."""

    def __init__(self, x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
        stride, pad, dilate, groups = geometry
        self.x, self.y, (images, channels) = x, y, x.shape[:2]
        self.row = images * math.prod(y.shape[2:])
        self.weight = reshaped(w, (groups, w.shape[0] // groups, w.size // w.shape[0]))
        axes = [(1, 1, 1, 1, 0, 1)] * (5 - x.ndim)
        axes += zip(x.shape[2:], y.shape[2:], w.shape[2:], stride, pad, dilate, strict=True)
        described = [(*map(divider, axis[:4]), *axis[4:]) for axis in axes]
        self.job = (*described, divider(images), divider(channels), self.row)

    def matrices(self, axis: int) -> NDArray:
        """Scratch with a row for each filter (axis 1 of the weight), or for each tap of each channel (axis 2)."""
        return empty((self.weight.shape[0], self.weight.shape[axis], self.row), self.x)

    def unfolded(self) -> NDArray:
        columns = self.matrices(2)
        _FAMILY.each("unfold", self.x, self.x.shape[1] * self.row, self.job, columns, self.x)
        return columns

    def outputs(self) -> NDArray:
        return reshaped(_swapped(self.y), (*self.weight.shape[:2], self.row))


def _swapped(y: NDArray) -> NDArray:
    return permuted(y, (1, 0, *range(2, y.ndim)))


def _batches(out: NDArray, x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> Iterator[_Batch]:
    if 0 in (x.size, w.size, y.size):
        assign(out, constant(0, out.dtype, out.context))
        return
    images, each = x.shape[0], x.shape[1] * math.prod(w.shape[2:] + y.shape[2:])
    step = max(1, MOST_COLUMNS // each)
    for first in range(0, images, step):
        count = min(step, images - first)
        yield _Batch(narrowed(x, 0, first, count), w, narrowed(y, 0, first, count), geometry)


@kernel("conv", _DTYPES)
def conv(out: NDArray, x: NDArray, w: NDArray, geometry: Any) -> None:
    for batch in _batches(out, x, w, out, geometry):
        products = batch.matrices(1)
        matmul(products, batch.weight, batch.unfolded())
        assign(batch.y, _swapped(reshaped(products, _swapped(batch.y).shape)))


@kernel("conv_input_grad", _DTYPES)
def conv_input_grad(out: NDArray, y: NDArray, w: NDArray, geometry: Any, _shape: Any) -> None:
    for batch in _batches(out, out, w, y, geometry):
        columns = batch.matrices(2)
        matmul(columns, batch.weight, batch.outputs(), transpose_a=True)
        _FAMILY.each("fold", out, batch.x.size, batch.job, batch.x, columns)


@kernel("conv_weight_grad", _DTYPES)
def conv_weight_grad(out: NDArray, x: NDArray, y: NDArray, geometry: Any, _shape: Any) -> None:
    for at, batch in enumerate(_batches(out, x, out, y, geometry)):
        part = empty(batch.weight.shape, out) if at else batch.weight
        matmul(part, batch.outputs(), batch.unfolded(), transpose_b=True)
        if at:
            add_window(batch.weight, part, (0, 0, 0), (1, 1, 1))
