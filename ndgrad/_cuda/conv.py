"""Chooses how a convolution and its two gradients run.

A depthwise one has kernels of its own, and any other goes to cuDNN. Without that, a 1 x 1 convolution is a product for
cuBLAS, and the rest are implicit products.
"""

import math
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, compute_dtype
from ndgrad._core.views import expanded, reshaped
from ndgrad._cuda import cudnn, gemm, implicit
from ndgrad._cuda.launch import Family, blocks_for, clear, divider, empty, kernel
from ndgrad._cuda.matmul import matmul

_WARP, _SEGMENT = 32, 4096  # a warp adds up that many positions of a depthwise weight's gradient
_DEPTHWISE = Family("depthwise", FLOATS, SEGMENT=_SEGMENT)
_FEW_POSITIONS = 32  # too few to give each image a product of its own
_MOST_DEPTHWISE = 8  # filters for each channel; more fill the rows of a product


def _is_depthwise(w: NDArray, geometry: Any) -> bool:
    return w.shape[1] == 1 and geometry.groups > 1 and len(w) <= _MOST_DEPTHWISE * geometry.groups


def _depthwise_job(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> tuple[Any, ...]:
    axes = [(1, 1, 1, 1, 0, 1)] * (5 - x.ndim)
    axes += zip(x.shape[2:], y.shape[2:], w.shape[2:], *geometry[:3], strict=True)
    described = [(*map(divider, axis[:4]), *axis[4:]) for axis in axes]
    return *described, divider(x.shape[1]), divider(len(w) // geometry.groups), x, w, y


def _is_plain_product(w: NDArray, y: NDArray, geometry: Any) -> bool:
    is_pointwise = {*w.shape[2:], *geometry.stride} == {1} and not any(geometry.pad)
    return is_pointwise and (math.prod(y.shape[2:]) >= _FEW_POSITIONS or len(y) == 1)


def _by_group(planes: NDArray, geometry: Any) -> NDArray:
    images, channels, *space = planes.shape
    return reshaped(planes, (images, geometry.groups, channels // geometry.groups, math.prod(space)))


def _for_each_image(w: NDArray, images: int, geometry: Any) -> NDArray:
    matrices = geometry.groups, len(w) // geometry.groups, w.shape[1]
    return expanded(reshaped(w, matrices), (images, *matrices))


# Without cuDNN. Each of these fills one of `x`, `w` and `y` from the other two.


def _forward(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    if _is_plain_product(w, y, geometry):
        matmul(_by_group(y, geometry), _for_each_image(w, len(x), geometry), _by_group(x, geometry))
    else:
        implicit.forward(x, w, y, geometry)


def _input_grad(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    if _is_plain_product(w, y, geometry):
        matmul(_by_group(x, geometry), _for_each_image(w, len(x), geometry), _by_group(y, geometry), True)
    else:
        implicit.input_grad(x, w, y, geometry)


def _weight_grad(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    """With cuBLAS each image gives terms of its own, which must be small beside the images."""
    if _is_plain_product(w, y, geometry) and 4 * len(x) * w.size <= x.size + y.size:
        terms = empty(_for_each_image(w, len(x), geometry).shape, x, compute_dtype(x.dtype))
        matmul(terms, _by_group(y, geometry), _by_group(x, geometry), False, True)
        gemm.add_up(w, terms)
    else:
        implicit.weight_grad(x, w, y, geometry)


# The kernels.


@kernel("conv", FLOATS)
def conv(y: NDArray, x: NDArray, w: NDArray, geometry: Any) -> None:
    if 0 in (x.size, w.size):
        clear(y)
    elif _is_depthwise(w, geometry):
        _DEPTHWISE.each("depthwise", y, y.size, _depthwise_job(x, w, y, geometry))
    else:
        cudnn.run(cudnn.FORWARD, _forward, x, w, y, geometry)


@kernel("conv_input_grad", FLOATS)
def conv_input_grad(x: NDArray, y: NDArray, w: NDArray, geometry: Any, _shape: Any) -> None:
    if 0 in (y.size, w.size):
        clear(x)
    elif _is_depthwise(w, geometry):
        _DEPTHWISE.each("depthwise_input_grad", x, x.size, _depthwise_job(x, w, y, geometry))
    else:
        cudnn.run(cudnn.INPUT_GRAD, _input_grad, x, w, y, geometry)


@kernel("conv_weight_grad", FLOATS)
def conv_weight_grad(w: NDArray, x: NDArray, y: NDArray, geometry: Any, _shape: Any) -> None:
    if 0 in (x.size, y.size):
        clear(w)
    elif _is_depthwise(w, geometry):
        segments = -(-math.prod(y.shape[2:]) // _SEGMENT)
        terms = empty((len(x) * segments, w.size), x, compute_dtype(x.dtype))
        warps, job = len(terms) * len(w), _depthwise_job(x, w, y, geometry)
        _DEPTHWISE.run("depthwise_weight_grad", x, blocks_for(warps * _WARP), warps, job, divider(segments), terms)
        gemm.add_up(w, terms)
    else:
        cudnn.run(cudnn.WEIGHT_GRAD, _weight_grad, x, w, y, geometry)
