"""Convolution and its two gradients, as matrix products with the image unfolded into columns.

The image of a 1 x 1 convolution is its own columns. A depthwise one has kernels of its own. float16 is multiplied as it
is, and no sum is rounded to it until that is whole.
"""

import math
from collections.abc import Iterator
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._core.dtypes import FLOATS, compute_dtype
from ndgrad._core.views import expanded, narrowed, permuted, reshaped
from ndgrad._cuda.elementwise import add_window
from ndgrad._cuda.launch import Family, assign, blocks_for, divider, empty, kernel
from ndgrad._cuda.matmul import matmul
from ndgrad._cuda.reduce import reduce_axes

_WARP, _SEGMENT = 32, 4096  # a warp adds up that many positions of a depthwise weight's gradient
_FAMILY = Family("conv", FLOATS, SEGMENT=_SEGMENT)
MOST_COLUMNS = 1 << 26  # elements unfolded at once, unless a single image needs more
_FEW_POSITIONS = 32  # too few to give each image a product of its own
_MOST_DEPTHWISE = 8  # filters for each channel; more fill the rows of a product


class _Batch:
    """Some of the images. Their matrices are (images, groups, rows, positions), or, with the images `joined`,
    (1, groups, rows, images * positions)."""

    def __init__(self, x: NDArray, w: NDArray, y: NDArray, geometry: Any, joined: bool = False) -> None:
        self.x, self.w, self.y, self.geometry, self.joined = x, w, y, geometry, joined
        self.images, self.positions, self.groups = len(x), math.prod(y.shape[2:]), geometry.groups
        self.filters, self.depth = len(w) // self.groups, w.size // len(w)

    def job(self) -> tuple[Any, ...]:
        """The argument for an `Unfolding`."""
        (stride, pad, dilate, _), x, w = self.geometry, self.x, self.w
        axes = [(1, 1, 1, 1, 0, 1)] * (5 - x.ndim)
        axes += zip(x.shape[2:], self.y.shape[2:], w.shape[2:], stride, pad, dilate, strict=True)
        rows = self.groups * self.depth
        steps = (
            (self.images * self.positions, self.positions) if self.joined else (self.positions, rows * self.positions)
        )
        described = [(*map(divider, axis[:4]), *axis[4:]) for axis in axes]
        return *described, divider(self.images), divider(x.shape[1]), *steps

    def shape(self, rows: int) -> tuple[int, ...]:
        if self.joined:
            return 1, self.groups, rows, self.images * self.positions
        return self.images, self.groups, rows, self.positions

    def weights(self) -> NDArray:
        matrices = self.groups, self.filters, self.depth
        return expanded(reshaped(self.w, matrices), (self.shape(0)[0], *matrices))

    def as_matrices(self, planes: NDArray) -> NDArray:
        return reshaped(_swapped(planes) if self.joined else planes, self.shape(planes.shape[1] // self.groups))

    def columns(self) -> NDArray:
        if _is_pointwise(self.w, self.geometry):
            return self.as_matrices(self.x)
        columns = empty(self.shape(self.depth), self.x)
        _FAMILY.each("unfold", self.x, self.x.shape[1] * self.images * self.positions, self.job(), columns, self.x)
        return columns

    def multiply_into(self, planes: NDArray, matrices: NDArray, transposed: bool) -> None:
        """The weights, or their transposes, times `matrices`."""
        shape = self.shape(planes.shape[1] // self.groups)
        products = empty(shape, planes) if self.joined else reshaped(planes, shape)
        matmul(products, self.weights(), matrices, transposed)
        if self.joined:
            assign(planes, _swapped(reshaped(products, _swapped(planes).shape)))


def _swapped(y: NDArray) -> NDArray:
    return permuted(y, (1, 0, *range(2, y.ndim)))


def _is_pointwise(w: NDArray, geometry: Any) -> bool:
    return {*w.shape[2:], *geometry.stride} == {1} and not any(geometry.pad)


def _is_depthwise(w: NDArray, geometry: Any) -> bool:
    return w.shape[1] == 1 and geometry.groups > 1 and len(w) <= _MOST_DEPTHWISE * geometry.groups


def _clears_if_empty(out: NDArray, *arrays: NDArray) -> bool:
    if is_empty := any(each.size == 0 for each in arrays):
        assign(out, constant(0, out.dtype, out.context))
    return is_empty


def _batches(x: NDArray, w: NDArray, y: NDArray, geometry: Any, joined: bool) -> Iterator[_Batch]:
    needs_scratch = joined or not _is_pointwise(w, geometry)
    step = max(1, MOST_COLUMNS // (x.shape[1] * math.prod(w.shape[2:] + y.shape[2:]))) if needs_scratch else len(x)
    for first in range(0, len(x), step):
        count = min(step, len(x) - first)
        yield _Batch(narrowed(x, 0, first, count), w, narrowed(y, 0, first, count), geometry, joined and count > 1)


def _has_few_positions(y: NDArray) -> bool:
    return math.prod(y.shape[2:]) < _FEW_POSITIONS


def _depthwise_job(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> tuple[Any, ...]:
    return _Batch(x, w, y, geometry).job(), divider(len(w) // geometry.groups), x, w, y


@kernel("conv", FLOATS)
def conv(out: NDArray, x: NDArray, w: NDArray, geometry: Any) -> None:
    if _clears_if_empty(out, x, w):
        return
    if _is_depthwise(w, geometry):
        _FAMILY.each("depthwise", out, out.size, _depthwise_job(x, w, out, geometry))
        return
    for batch in _batches(x, w, out, geometry, _has_few_positions(out)):
        batch.multiply_into(batch.y, batch.columns(), False)


@kernel("conv_input_grad", FLOATS)
def conv_input_grad(out: NDArray, y: NDArray, w: NDArray, geometry: Any, _shape: Any) -> None:
    if _clears_if_empty(out, y, w):
        return
    if _is_depthwise(w, geometry):
        _FAMILY.each("depthwise_input_grad", out, out.size, _depthwise_job(out, w, y, geometry))
        return
    for batch in _batches(out, w, y, geometry, _has_few_positions(y)):
        if _is_pointwise(w, geometry):
            batch.multiply_into(batch.x, batch.as_matrices(batch.y), True)
            continue
        columns = empty(batch.shape(batch.depth), out, compute_dtype(out.dtype))
        matmul(columns, batch.weights(), batch.as_matrices(batch.y), True)
        _FAMILY.each("fold", out, batch.x.size, batch.job(), batch.x, columns)


def _depthwise_terms(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> NDArray:
    """What each segment of each image adds to the weight's gradient."""
    segments = -(-math.prod(y.shape[2:]) // _SEGMENT)
    terms = empty((len(x) * segments, w.size), x, compute_dtype(x.dtype))
    warps, job = len(terms) * len(w), _depthwise_job(x, w, y, geometry)
    _FAMILY.run("depthwise_weight_grad", x, blocks_for(warps * _WARP), warps, job, divider(segments), terms)
    return terms


def _product_terms(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> Iterator[NDArray]:
    """What each image adds to it; or each batch, where joining the images moves less memory than their terms would.

    A single product goes straight into `w`.
    """
    moved = (y.size + x.size * _is_pointwise(w, geometry)) // len(x)
    for batch in _batches(x, w, y, geometry, w.size > moved or _has_few_positions(y)):
        shape, is_whole = batch.weights().shape, batch.images == len(x) and (batch.joined or len(x) == 1)
        terms = reshaped(w, shape) if is_whole else empty(shape, x, compute_dtype(x.dtype))
        matmul(terms, batch.as_matrices(batch.y), batch.columns(), False, True)
        if not is_whole:
            yield reshaped(terms, (len(terms), w.size))


@kernel("conv_weight_grad", FLOATS)
def conv_weight_grad(out: NDArray, x: NDArray, y: NDArray, geometry: Any, _shape: Any) -> None:
    if _clears_if_empty(out, x, y):
        return
    flat, total = reshaped(out, (1, out.size)), None
    is_depthwise = _is_depthwise(out, geometry)
    for terms in [_depthwise_terms(x, out, y, geometry)] if is_depthwise else _product_terms(x, out, y, geometry):
        part = terms
        if len(terms) > 1:
            part = flat if total is None and terms.dtype is out.dtype else empty(flat.shape, terms)
            reduce_axes("sum", part, terms, (0,))
        if total is None:
            total = part
        else:
            add_window(total, part, (0, 0), (1, 1))
    if total is not None and total is not flat:
        assign(flat, total)
