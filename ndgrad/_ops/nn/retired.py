"""Operators that only old model files use, as thin layers over their successors."""

import math
from typing import Any, Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import tie
from ndgrad._core.tape import is_training
from ndgrad._core.write import alias, needs_gradient
from ndgrad._ops.arguments import check_count
from ndgrad._ops.definition import FIRST
from ndgrad._ops.nn.conv import FILTERS, convolution
from ndgrad._ops.nn.norm import BATCH_NORM, batch_norm, move
from ndgrad._ops.nn.pool import pooling
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float
from ndgrad._primitives import reduce
from ndgrad._primitives.layout import astype, broadcast_to, full, reshape, set_window, stop_gradient, widened, window
from ndgrad._primitives.loss import prescribe
from ndgrad._primitives.norm import channel_moments

operator("Convolution_v1", **FILTERS)(convolution)


def _check_images(name: str, x: NDArray) -> None:
    if x.ndim != 4:
        raise ValueError(f"{name} must have 4 dimensions, got shape {x.shape}")


def _check_pair(name: str, pair: Shape, least: int) -> None:
    if len(pair) != 2 or min(pair) < least:
        raise ValueError(f"{name} needs 2 numbers of at least {least}, got {pair}")


def _zero_padded(x: NDArray, pad: Shape) -> NDArray:
    _check_pair("pad", pad, 0)
    shape = (*x.shape[:2], x.shape[2] + 2 * pad[0], x.shape[3] + 2 * pad[1])
    return set_window(full(shape, 0, x.dtype, x.context), x, (0, 0, *pad), (1, 1, 1, 1))


@operator("Pooling_v1")
def pooling_v1(
    data: NDArray,
    kernel: Shape = (),
    pool_type: Literal["avg", "max", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["full", "valid"] = "valid",
    stride: Shape = (),
    pad: Shape = (),
) -> NDArray:
    """`Pooling` of images, except that 'max' also pads with zeros, and 'avg' always divides by the kernel's size."""
    check_float(data)
    _check_images("data", data)
    where: dict[str, Any] = dict(kernel=kernel, stride=stride, pooling_convention=pooling_convention)
    if global_pool:
        result = pooling(data, pool_type=pool_type, global_pool=True)
    elif pool_type == "avg":
        result = astype(pooling(widened(data), pool_type="sum", pad=pad, **where) / math.prod(kernel), data.dtype)
    elif pool_type == "max" and any(pad):
        result = pooling(_zero_padded(data, pad), pool_type="max", **where)
    else:
        result = pooling(data, pool_type=pool_type, pad=pad, **where)
    return result


@operator("BatchNorm_v1", **BATCH_NORM)
def batch_norm_v1(
    data: NDArray,
    gamma: NDArray,
    beta: NDArray,
    moving_mean: NDArray,
    moving_var: NDArray,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
) -> NDArray | list[NDArray]:
    """`BatchNorm` along axis 1, except that `output_mean_var` adds the mean and the variance itself."""
    result: Any = batch_norm(data, gamma, beta, moving_mean, moving_var, eps, momentum, fix_gamma, use_global_stats)
    if not output_mean_var:
        return result
    if use_global_stats or not is_training():
        return [result, stop_gradient(widened(moving_mean)), stop_gradient(widened(moving_var))]
    planes = reshape(data, (*data.shape[:2], math.prod(data.shape[2:])))
    mean, rest, variance, _ = channel_moments(planes, eps)
    return [result, mean + rest, variance]


@operator("Crop", own_dtype=("arg1",))
def crop(
    *data: NDArray, num_args: int | None = None, offset: Shape = (0, 0), h_w: Shape = (0, 0), center_crop: bool = False
) -> NDArray:
    """Cut a rectangle out of each image of the first array.

    Its size is that of the second array's images, or without one `h_w`. It is in the middle with `center_crop`,
    and otherwise starts at `offset`.
    """
    check_count("num_args", num_args, data)
    if len(data) > 2:
        raise ValueError(f"takes one or two arrays, got {len(data)}")
    images = data[0]
    _check_images("data", images)
    if len(data) == 2:
        _check_images("the second array", data[1])
        h_w = data[1].shape[2:]
    else:
        _check_pair("h_w", h_w, 1)
    room = [length - wanted for length, wanted in zip(images.shape[2:], h_w, strict=True)]
    if min(room) < 0:
        raise ValueError(f"a crop of {h_w} does not fit images of {images.shape[2:]}")
    if center_crop:
        offset = (room[0] // 2, room[1] // 2)
    _check_pair("offset", offset, 0)
    if offset[0] > room[0] or offset[1] > room[1]:
        raise ValueError(f"a crop of {h_w} at offset {offset} does not fit images of {images.shape[2:]}")
    return tie(window(images, (0, 0, *offset), (1, 1, 1, 1), images.shape[:2] + h_w), data[1:])


@operator(
    "IdentityAttachKLSparseReg",
    same_shape=FIRST,
    auxiliary=("moving_avg",),
    initializers=dict(moving_avg='["zero", {}]'),
    in_mode=lambda p, training: None,
    input_shapes=lambda p, data: dict(moving_avg=data[1:2]),
    precision="wide",
)
def sparseness_penalty(
    data: NDArray, moving_avg: NDArray, sparseness_target: float = 0.1, penalty: float = 0.001, momentum: float = 0.9
) -> NDArray:
    """`data`, whose gradient gains a term that draws each unit's mean activation toward `sparseness_target`.

    That is `penalty` times the slope of their KL divergence, at `moving_avg`, which training moves toward the batch's.
    """
    check_float(data)
    if data.ndim != 2 or moving_avg.shape != data.shape[1:]:
        raise ValueError(f"needs a matrix and an average for each column, got {data.shape} and {moving_avg.shape}")
    if is_training() and data.size:
        move(moving_avg, reshape(reduce.mean(widened(alias(data)), (0,)), moving_avg.shape), momentum)
    if not needs_gradient(data):
        return data
    average = widened(stop_gradient(moving_avg))
    slope = astype(penalty * ((1 - sparseness_target) / (1 - average) - sparseness_target / average), data.dtype)
    return data + prescribe(data, full(data.shape, 0, data.dtype, data.context), broadcast_to(slope, data.shape), False)
