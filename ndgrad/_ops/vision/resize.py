"""Changing the size of feature maps, one axis at a time."""

from typing import Literal

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.boxes import floats
from ndgrad._ops.shared.interpolation import check_images, check_size
from ndgrad._ops.shared.resampling import resampled
from ndgrad._primitives import layout, pool, reduce

Mode = Literal["size", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"]


@operator("_contrib_AdaptiveAvgPooling2D", "contrib.AdaptiveAvgPooling2D")
def adaptive_avg_pooling(data: NDArray, output_size: Shape = ()) -> NDArray:
    """The means over a grid of `output_size` bins, whose edges are rounded outwards. One length serves both axes."""
    check_images(data=data)
    size = output_size * 2 if len(output_size) == 1 else output_size or (1, 1)
    check_size("output_size", size)
    layout.check_room(data.shape[:2] + size, data.dtype, data.context)
    [x] = floats(data=data)
    axes = list(zip(x.shape[2:], size, strict=True))
    if size == (1, 1):
        x = reduce.mean(x, (2, 3))
    elif any(length % bins for length, bins in axes):
        x = resampled(resampled(x, 2, size[0], "means"), 3, size[1], "means")
    else:
        x = pool.sum_pool(x, tuple([pool.Axis(n, bins, n // bins, n // bins, 0, 0) for n, bins in axes]), True)
    return layout.astype(x, data.dtype)


def _length(given: int, mode: Mode, stated: int, scale: float | None) -> int:
    odd = given % 2
    if mode.startswith("to_"):
        return given if odd == ("odd" in mode) else given + (1 if mode.endswith("up") else -1)
    if scale is None:
        return stated
    kept = odd if mode == "odd_scale" else 0
    return int(numpy.float32(given - kept) * numpy.float32(scale)) + kept  # the rounding decides MXNet's shapes


@operator(
    "_contrib_BilinearResize2D",
    "contrib.BilinearResize2D",
    optional=dict(like=lambda p: p.mode == "like"),
    precision="own",
)
def bilinear_resize(
    data: NDArray,
    like: NDArray | None = None,
    height: int = 1,
    width: int = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Mode = "size",
    align_corners: bool = True,
) -> NDArray:
    """Bilinear resizing of (batch, channels, height, width) maps, to a size that `mode` chooses.

    'size' takes `height` and `width`, or the scales where they are given. 'odd_scale' scales an odd length n to
    (n - 1) * scale + 1. 'like' copies the size of `like`, and the 'to_' modes add or drop a pixel where needed.
    """
    check_images(data=data)
    if (like is None) == (mode == "like"):
        raise ValueError(f"like is given if, and only if, mode is 'like', but mode is {mode!r}")
    if mode == "odd_scale" and None in (scale_height, scale_width):
        raise ValueError("mode 'odd_scale' needs scale_height and scale_width")
    if like is None:
        size: Shape = (
            _length(data.shape[2], mode, height, scale_height),
            _length(data.shape[3], mode, width, scale_width),
        )
    else:
        check_images(like=like)
        size = like.shape[2:]
    check_size("the new size", size)
    layout.check_room(data.shape[:2] + size, data.dtype, data.context)
    [x] = floats(data=data)
    # Whole rows are summed faster than single pixels, so the width changes while there are fewer rows.
    for axis in (3, 2) if size[0] > x.shape[2] else (2, 3):
        wanted = size[axis - 2]  # MXNet reads a single pixel from the corner either way
        x = resampled(x, axis, wanted, "corners" if align_corners or wanted == 1 else "edges")
    return layout.astype(layout.reshape(x, x.shape), data.dtype)
