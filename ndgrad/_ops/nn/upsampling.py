"""Enlarging images."""

from typing import Literal

from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import check_count
from ndgrad._ops.nn.conv import deconvolution
from ndgrad._ops.registry import operator
from ndgrad._primitives import layout
from ndgrad._primitives.enlarge import enlarge, enlarge_composed


def _repeated(x: NDArray, height: int, width: int) -> NDArray:
    rows, columns = x.shape[2:]
    down, across = height // (rows or 1), width // (columns or 1)
    if (rows * down, columns * across) != (height, width):
        raise ValueError(f"cannot enlarge {(rows, columns)} to {(height, width)} by whole factors")
    return (enlarge if down * across > 1 else enlarge_composed)(x, down, across)


def _bilinear(data: NDArray, weight: NDArray, scale: int, num_filter: int) -> NDArray:
    channels = data.shape[1]
    if num_filter not in (0, channels):
        raise ValueError(f"num_filter is {num_filter}, but the data has {channels} channels")
    kernel, stride, pad = ((each, each) for each in (2 * scale - scale % 2, scale, scale // 2))
    return deconvolution(data, weight, kernel=kernel, stride=stride, pad=pad, num_filter=channels, num_group=channels)


@operator(
    "UpSampling",
    input_names=lambda p: ("data", "weight") if p.sample_type == "bilinear" else None,
    initializers=dict(weight='["bilinear", {}]'),
    input_shapes=lambda p, data: dict(weight=(data[1], 1, *[2 * p.scale - p.scale % 2] * 2)),
)
def upsampling(
    *data: NDArray,
    scale: int,
    num_filter: int = 0,
    sample_type: Literal["bilinear", "nearest"],
    multi_input_mode: Literal["concat", "sum"] = "concat",
    num_args: int | None = None,
    workspace: int = 512,
) -> NDArray:
    """Enlarge (batch, channel, height, width) images `scale` times.

    'nearest' repeats pixels. It brings further arrays to the size of the first, and joins their channels or
    adds them. 'bilinear' takes the images and a weight of shape (channels, 1, k, k), where k is
    `2 * scale - scale % 2`, and applies a `Deconvolution` to each channel. `workspace` has no effect.
    """
    bilinear = sample_type == "bilinear"
    check_count("num_args", None if bilinear and num_args == 1 else num_args, data)
    if scale < 1:
        raise ValueError(f"scale must be at least 1, got {scale}")
    if any(each.ndim != 4 for each in data):
        raise ValueError("needs arrays with 4 dimensions")
    if bilinear:
        if len(data) != 2:
            raise ValueError(f"'bilinear' takes the data and a weight, got {len(data)} array(s)")
        return _bilinear(data[0], data[1], scale, num_filter)
    first, *others = [_repeated(each, data[0].shape[2] * scale, data[0].shape[3] * scale) for each in data]
    if multi_input_mode == "concat":
        return layout.concat(first, *others, 1) if others else first
    if any(each.shape != first.shape for each in others):
        raise ValueError("arrays to be added must have the same batch size and channels")
    return sum(others, first)
