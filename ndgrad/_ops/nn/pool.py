"""Pooling and upsampling."""

import math
from typing import Literal

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import NARROW_FLOATS, float_info
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float
from ndgrad._primitives import elementwise, index, reduce
from ndgrad._primitives import pool as prim
from ndgrad._primitives.layout import astype, reshape, transpose, widened


def _per_axis(name: str, given: Shape, rank: int, least: int) -> Shape:
    if len(given) != rank or min(given) < least:
        raise ValueError(f"{name} needs {rank} number(s) of at least {least}, got {given}")
    return given


def windows_of(lengths: Shape, kernel: Shape, stride: Shape, pad: Shape, convention: str, count_pad: bool) -> prim.Axes:
    rank = len(lengths)
    if convention == "same":
        if any(pad):
            raise ValueError("pooling_convention='same' takes no pad")
        pad = ()
    axes = []
    for length, size, step, margin in zip(
        lengths,
        _per_axis("kernel", kernel, rank, 1),
        _per_axis("stride", stride or (1,) * rank, rank, 1),
        _per_axis("pad", pad or (0,) * rank, rank, 0),
        strict=True,
    ):
        room = length - 1 if convention == "same" else length + 2 * margin - size
        if room < 0 or length == 0:
            raise ValueError(f"kernel {kernel} does not fit an input of {lengths} with pad {pad or 0}")
        windows = (room + step - 1 if convention == "full" else room) // step + 1
        axes.append(prim.Axis(length, windows, size, step, margin, margin if count_pad else 0))
    return tuple(axes)


def _pool(x: NDArray, kind: str, axes: prim.Axes | None) -> NDArray:
    """The max, sum or avg of each window, or with no `axes` of each plane."""
    if axes is not None:
        return prim.max_pool(x, axes) if kind == "max" else prim.sum_pool(x, axes, kind == "avg")
    planes = reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))
    if kind == "max":
        pooled = index.take_along(planes, reduce.argmax(planes, 2), 2)
    else:
        pooled = (reduce.mean if kind == "avg" else reduce.sum)(planes, (2,))
    return reshape(pooled, x.shape[:2] + (1,) * (x.ndim - 2))


def _lp_pool(x: NDArray, p: int | None, axes: prim.Axes | None) -> NDArray:
    if p not in (1, 2, 3):
        raise ValueError(f"pool_type='lp' needs a p_value of 1, 2 or 3, got {p}")
    if p == 1:
        return _pool(x, "sum", axes)
    # float64 has the range for the powers. Where they sum to 0, the gradient is 0.
    wide = astype(x, numpy.float64)
    total = _pool(elementwise.square(wide) if p == 2 else elementwise.square(wide) * wide, "sum", axes)
    root = (elementwise.sqrt if p == 2 else elementwise.cbrt)(elementwise.nonzero(total))
    return elementwise.where(total, root, 0)


@operator("Pooling", npx="pooling")
def pooling(
    data: NDArray,
    kernel: Shape = (),
    pool_type: Literal["avg", "lp", "max", "sum"] = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: Literal["full", "same", "valid"] = "valid",
    stride: Shape = (),
    pad: Shape = (),
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"] | None = None,
) -> NDArray:
    """Sum up each window of one to three dimensions, or with `global_pool` each whole channel.

    The convention 'valid' keeps windows inside the padded input, 'full' adds one that overhangs its end, and
    'same' starts one at every `stride`. 'max' gives the gradient to the first greatest element. 'lp' is the
    root of the sum of signed powers. `cudnn_off` has no effect.
    """
    check_float(data)
    ndim = data.ndim
    if not 3 <= ndim <= 5 or len(layout or data.shape) != ndim:
        raise ValueError(f"needs data with {len(layout) if layout else '3 to 5'} dimensions, got {ndim}")
    channels_last = layout is not None and layout[-1] == "C"
    x = transpose(data, (0, ndim - 1, *range(1, ndim - 1))) if channels_last else data
    axes = None
    if not global_pool:
        axes = windows_of(x.shape[2:], kernel, stride, pad, pooling_convention, count_include_pad is not False)
        if kernel == x.shape[2:] and all(axis.windows == 1 and axis.pad == 0 for axis in axes):
            axes = None
    has_empty_window = any(axis.has_empty_window for axis in axes or ())
    if pool_type != "max" or axes is None or has_empty_window:  # or else the result is exact in any dtype
        x = widened(x)
    result = _lp_pool(x, p_value, axes) if pool_type == "lp" else _pool(x, pool_type, axes)
    if pool_type == "max" and data.dtype in NARROW_FLOATS and has_empty_window:
        # float32's lowest number would round to -inf.
        wide, narrow = float(numpy.finfo(numpy.float32).min), float(float_info(data.dtype).min)
        result = elementwise.where(elementwise.equal(result, wide), narrow, result)
    result = astype(result, data.dtype)
    return transpose(result, (0, *range(2, ndim), 1)) if channels_last else result
