"""Convolution and its two gradients: by cuDNN, or else as matrix products with the image unfolded into columns.

The image of a 1 x 1 convolution is its own columns. A depthwise one has kernels of its own. float16 is multiplied as it
is, and no sum is rounded to it until that is whole.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._core.dtypes import FLOATS, compute_dtype
from ndgrad._core.views import expanded, narrowed, permuted, reshaped
from ndgrad._cuda import cudnn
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


def _clear(out: NDArray) -> None:
    assign(out, constant(0, out.dtype, out.context))


def _batches(x: NDArray, w: NDArray, y: NDArray, geometry: Any, joined: bool) -> Iterator[_Batch]:
    needs_scratch = joined or not _is_pointwise(w, geometry)
    step = max(1, MOST_COLUMNS // (x.shape[1] * math.prod(w.shape[2:] + y.shape[2:]))) if needs_scratch else len(x)
    for first in range(0, len(x), step):
        count = min(step, len(x) - first)
        yield _Batch(narrowed(x, 0, first, count), w, narrowed(y, 0, first, count), geometry, joined and count > 1)


def _has_few_positions(y: NDArray) -> bool:
    return math.prod(y.shape[2:]) < _FEW_POSITIONS


# As products. Each of these fills one of `x`, `w` and `y` from the other two.


def _forward(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    for batch in _batches(x, w, y, geometry, _has_few_positions(y)):
        batch.multiply_into(batch.y, batch.columns(), False)


def _input_grad(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    for batch in _batches(x, w, y, geometry, _has_few_positions(y)):
        if _is_pointwise(w, geometry):
            batch.multiply_into(batch.x, batch.as_matrices(batch.y), True)
            continue
        columns = empty(batch.shape(batch.depth), x, compute_dtype(x.dtype))
        matmul(columns, batch.weights(), batch.as_matrices(batch.y), True)
        _FAMILY.each("fold", x, batch.x.size, batch.job(), batch.x, columns)


def _weight_grad(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    """Each image gives terms of its own, unless joining the images moves less memory than those would."""
    moved = (y.size + x.size * _is_pointwise(w, geometry)) // len(x)
    batches = list(_batches(x, w, y, geometry, w.size > moved or _has_few_positions(y)))

    def multiplied(batch: _Batch, terms: NDArray) -> NDArray:
        matmul(terms, batch.as_matrices(batch.y), batch.columns(), False, True)
        return terms

    if len(batches) == len(batches[0].weights()) == 1:
        multiplied(batches[0], reshaped(w, batches[0].weights().shape))
    else:
        _add_up(w, (multiplied(each, empty(each.weights().shape, x, compute_dtype(x.dtype))) for each in batches))


def _add_up(out: NDArray, pieces: Iterable[NDArray]) -> None:
    """Each piece has some terms along its first axis, in the dtype to compute in."""
    flat, total = reshaped(out, (1, out.size)), None
    for piece in pieces:
        part = terms = reshaped(piece, (len(piece), out.size))
        if len(terms) > 1:
            part = flat if total is None and terms.dtype is out.dtype else empty(flat.shape, terms)
            reduce_axes("sum", part, terms, (0,))
        if total is None:
            total = part
        else:
            add_window(total, part, (0, 0), (1, 1))
    if total is not flat:
        assign(flat, total)


# The kernels.


def _depthwise_job(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> tuple[Any, ...]:
    return _Batch(x, w, y, geometry).job(), divider(len(w) // geometry.groups), x, w, y


@kernel("conv", FLOATS)
def conv(y: NDArray, x: NDArray, w: NDArray, geometry: Any) -> None:
    if 0 in (x.size, w.size):
        _clear(y)
    elif _is_depthwise(w, geometry):
        _FAMILY.each("depthwise", y, y.size, _depthwise_job(x, w, y, geometry))
    else:
        cudnn.run(cudnn.FORWARD, _forward, x, w, y, geometry)


@kernel("conv_input_grad", FLOATS)
def conv_input_grad(x: NDArray, y: NDArray, w: NDArray, geometry: Any, _shape: Any) -> None:
    if 0 in (y.size, w.size):
        _clear(x)
    elif _is_depthwise(w, geometry):
        _FAMILY.each("depthwise_input_grad", x, x.size, _depthwise_job(x, w, y, geometry))
    else:
        cudnn.run(cudnn.INPUT_GRAD, _input_grad, x, w, y, geometry)


@kernel("conv_weight_grad", FLOATS)
def conv_weight_grad(w: NDArray, x: NDArray, y: NDArray, geometry: Any, _shape: Any) -> None:
    if 0 in (x.size, y.size):
        _clear(w)
    elif _is_depthwise(w, geometry):
        segments = -(-math.prod(y.shape[2:]) // _SEGMENT)
        terms = empty((len(x) * segments, w.size), x, compute_dtype(x.dtype))
        warps, job = len(terms) * len(w), _depthwise_job(x, w, y, geometry)
        _FAMILY.run("depthwise_weight_grad", x, blocks_for(warps * _WARP), warps, job, divider(segments), terms)
        _add_up(w, [terms])
    else:
        cudnn.run(cudnn.WEIGHT_GRAD, _weight_grad, x, w, y, geometry)
