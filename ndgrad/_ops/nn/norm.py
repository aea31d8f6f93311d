"""Normalisation layers. Variances are biased, and float16 data may come with float32 parameters."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import tie
from ndgrad._core.dtypes import compute_dtype
from ndgrad._core.modes import STATES_HELD
from ndgrad._core.shapes import normalize_axis
from ndgrad._core.tape import is_training
from ndgrad._core.write import alias, write_state
from ndgrad._ops.definition import FIRST, Partial, Settings
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float, check_rank
from ndgrad._primitives import elementwise, layout, pool, reduce
from ndgrad._primitives import norm as prim
from ndgrad._primitives.layout import astype, reshape, stop_gradient, widened


def _check(data: NDArray, eps: float) -> None:
    check_float(data)
    if not eps >= 0:
        raise ValueError(f"eps must not be negative, got {eps}")


def _vector(name: str, given: NDArray, length: int, x: NDArray) -> NDArray:
    if given.shape != (length,):
        raise ValueError(f"{name} must have shape {(length,)}, got {given.shape}")
    vector = widened(given)
    if vector.dtype is not compute_dtype(x.dtype):
        raise TypeError(f"{name} must be {compute_dtype(x.dtype).__name__}, got {given.dtype.__name__}")
    return vector


def _mean_and_deviation(x: NDArray, axis: int, eps: float) -> list[NDArray]:
    mean, rest, _, deviation = prim.moments(widened(x), (axis,), eps)
    return [mean + rest, deviation]


_VECTORS = "gamma", "beta", "moving_mean", "moving_var"


def _normalizing(length: Callable[[Any, Partial], int | None], *statistics: str) -> dict[str, Any]:
    """The facts of a layer whose parameters are vectors of one `length`, and which may also give its `statistics`."""
    return dict(
        outputs=lambda p: ["output", *statistics] if statistics and p.output_mean_var else ["output"],
        outputs_in_mxnet=3,
        same_shape=FIRST,
        input_shapes=lambda p, data: dict.fromkeys(_VECTORS, (length(p, data),)),
        own_dtype=_VECTORS,
        input_dtypes=lambda p, data: dict(gamma=data, beta=data),
    )


def _batch_norm_in_mode(p: Any, training: bool) -> Settings | None:
    return {} if p.use_global_stats else None if training else dict(use_global_stats=True)


# The facts that all forms of BatchNorm share.
BATCH_NORM: dict[str, Any] = _normalizing(lambda p, data: data[getattr(p, "axis", 1)], "mean", "var") | dict(
    auxiliary=("moving_mean", "moving_var"),
    initializers=dict(moving_mean='["zero", {}]', moving_var='["one", {}]'),
    in_mode=_batch_norm_in_mode,
    input_dtypes=lambda p, data: dict.fromkeys(_VECTORS, compute_dtype(data)),
    result_dtypes=lambda p, given: [None, *[compute_dtype(given[0])] * 2],
)


@operator("LayerNorm", npx="layer_norm", precision="wide", **_normalizing(lambda p, data: data[p.axis], "mean", "std"))
def layer_norm(
    data: NDArray, gamma: NDArray, beta: NDArray, axis: int = -1, eps: float = 1e-5, output_mean_var: bool = False
) -> NDArray | list[NDArray]:
    """Give each line along `axis` mean 0 and variance 1, then multiply by `gamma` and add `beta`.

    `output_mean_var` adds two results: the mean and `sqrt(variance + eps)`.
    """
    _check(data, eps)
    axis = normalize_axis(axis, data.ndim)
    gamma, beta = _vector("gamma", gamma, data.shape[axis], data), _vector("beta", beta, data.shape[axis], data)
    result = prim.layer_norm(data, gamma, beta, axis, eps)
    if output_mean_var:
        return [result, *[astype(each, data.dtype) for each in _mean_and_deviation(data, axis, eps)]]
    return result


def move(moving: NDArray, batch: NDArray, momentum: float) -> None:
    if not STATES_HELD.get():
        write_state(moving, astype(widened(alias(moving)) * momentum + batch * (1 - momentum), moving.dtype))


@operator("BatchNorm", npx="batch_norm", read_as=["CuDNNBatchNorm"], **BATCH_NORM)
def batch_norm(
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
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> NDArray | list[NDArray]:
    """Normalise each channel along `axis`, then multiply by `gamma` (by 1 with `fix_gamma`) and add `beta`.

    In training, and without `use_global_stats`, it uses the batch's statistics and moves `moving_mean` and
    `moving_var` toward them. Otherwise it uses those two. `output_mean_var` adds two results: the mean and
    `1 / sqrt(variance + eps)`. `cudnn_off` has no effect, nor has a range that calibration left.
    """
    shape, axis = data.shape, normalize_axis(axis, data.ndim)
    channels = shape[axis]
    _check(data, eps)
    x = reshape(data, (math.prod(shape[:axis]), channels, math.prod(shape[axis + 1 :])))
    gamma, beta = _vector("gamma", gamma, channels, x), _vector("beta", beta, channels, x)
    mean, variance = _vector("moving_mean", moving_mean, channels, x), _vector("moving_var", moving_var, channels, x)
    if fix_gamma:
        gamma = tie(layout.full((channels,), 1, gamma.dtype, x.context), (gamma,))
    own = is_training() and not use_global_stats
    if own:
        if not (moving_mean.writable and moving_var.writable):
            raise ValueError("moving_mean and moving_var must be writable in training")
        mean, rest, variance, spread = prim.channel_moments(alias(x), eps)
    else:
        mean, spread = stop_gradient(mean), stop_gradient(variance)
        rest = layout.full((channels,), 0, gamma.dtype, x.context)
    result = reshape(prim.batch_norm(x, gamma, beta, mean, rest, spread, eps, own), shape)
    if own and x.size:
        move(moving_mean, mean + rest, momentum)
        move(moving_var, variance, momentum)
    if not output_mean_var:
        return result
    if not own:
        return [result, mean + rest, elementwise.rsqrt(spread + eps)]
    mean, rest, _, deviation = prim.channel_moments(x, eps)
    return [result, mean + rest, 1 / deviation]


def _normalize_groups(x: NDArray, gamma: NDArray, beta: NDArray, groups: int, eps: float) -> NDArray:
    """Normalise `groups` equal parts of each sample, each with its own parameters."""
    samples = x.shape[0]
    gamma, beta = (
        reshape(layout.broadcast_to(_vector(name, given, groups, x), (samples, groups)), (samples * groups,))
        for name, given in (("gamma", gamma), ("beta", beta))
    )
    parts = reshape(x, (1, samples * groups, math.prod(x.shape[1:]) // (groups or 1)))
    mean, rest, _, deviation = prim.channel_moments(alias(parts), eps)
    return reshape(prim.batch_norm(parts, gamma, beta, mean, rest, deviation, eps, True), x.shape)


@operator("InstanceNorm", npx="instance_norm", precision="wide", **_normalizing(lambda p, data: data[1]))
def instance_norm(data: NDArray, gamma: NDArray, beta: NDArray, eps: float = 1e-3) -> NDArray:
    """Normalise each channel of each sample, then multiply by the channel's `gamma` and add its `beta`."""
    check_rank(data, 3)
    _check(data, eps)
    return _normalize_groups(data, gamma, beta, data.shape[1], eps)


@operator("GroupNorm", npx="group_norm", precision="wide", **_normalizing(lambda p, data: p.num_groups, "mean", "std"))
def group_norm(
    data: NDArray, gamma: NDArray, beta: NDArray, num_groups: int = 1, eps: float = 1e-5, output_mean_var: bool = False
) -> NDArray | list[NDArray]:
    """Normalise each group of channels in each sample. `gamma` and `beta` have one value for each group.

    `output_mean_var` adds two results: the mean and `sqrt(variance + eps)`.
    """
    check_rank(data, 3)
    if num_groups < 1 or data.shape[1] % num_groups:
        raise ValueError(f"cannot divide {data.shape[1]} channels into {num_groups} groups")
    _check(data, eps)
    result = _normalize_groups(data, gamma, beta, num_groups, eps)
    if not output_mean_var:
        return result
    shape = (len(data), num_groups)
    statistics = _mean_and_deviation(reshape(data, (*shape, math.prod(data.shape[1:]) // num_groups)), 2, eps)
    return [result, *[astype(reshape(each, shape), data.dtype) for each in statistics]]


def _nan_for_overflow(divisor: NDArray) -> NDArray:
    """An infinite divisor would pass for a result of zeros."""
    return elementwise.where(elementwise.is_finite(divisor), divisor, math.nan)


@operator("L2Normalization", same_shape=FIRST, outputs_in_mxnet=2, precision="wide")
def l2_normalization(
    data: NDArray, eps: float = 1e-10, mode: Literal["channel", "instance", "spatial"] = "instance"
) -> NDArray:
    """Divide by `sqrt(sum(data ** 2) + eps)`, summed over each sample, over axis 1, or over the axes after it."""
    check_rank(data, {"instance": 1, "channel": 2, "spatial": 3}[mode])
    _check(data, eps)
    x = widened(data)
    axes = (1,) if mode == "channel" else tuple(range(1 if mode == "instance" else 2, x.ndim))
    return astype(x / _nan_for_overflow(elementwise.hypot(reduce.norm(x, axes), math.sqrt(eps))), data.dtype)


@operator("LRN", same_shape=FIRST, outputs_in_mxnet=2, required=("nsize",), precision="wide")
def lrn(data: NDArray, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2, nsize: int | None = None) -> NDArray:
    """Divide by `(knorm + alpha / nsize * s) ** beta`, where `s` sums the squares in nearby channels.

    Those are the element's own channel and `(nsize - 1) // 2` on each side.
    """
    check_float(data)
    check_rank(data, 2)
    if nsize is None or nsize < 1:
        raise ValueError(f"nsize must be at least 1, got {nsize}")
    channels, inner = data.shape[1], math.prod(data.shape[2:])
    # float64 has the range for the squares, and for the slope of their power.
    x, reach = reshape(astype(data, numpy.float64), (data.shape[0], channels, inner)), min((nsize - 1) // 2, channels)
    axes = pool.Axis(channels, channels, 2 * reach + 1, 1, reach, 0), pool.Axis(inner, inner, 1, 1, 0, 0)
    energy = pool.sum_pool(elementwise.square(x), axes, False) * (alpha / nsize) + knorm
    return astype(reshape(x * elementwise.power(_nan_for_overflow(energy), -beta), data.shape), data.dtype)
