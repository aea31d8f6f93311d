"""Reading images between their pixels. On a pixel, the slope is that towards the next one."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.shared.boxes import joined, select
from ndgrad._primitives import elementwise, index, layout, reduce
from ndgrad._primitives.matmul_no_nan import matmul_no_nan

_PIECE = 2**23  # elements in the largest temporary array of a piece of work
_MANY_CHANNELS = 16  # from here on, a matrix product is the faster weighted sum


class Taps(NamedTuple):
    """Pixels and their shares in a value, along the last axis. A negative place is outside the image, and reads 0."""

    places: NDArray
    weights: NDArray

    def reshaped(self, *shape: int) -> "Taps":
        return Taps(layout.reshape(self.places, shape), layout.reshape(self.weights, shape))


def counting(shape: Shape, axis: int, like: NDArray) -> NDArray:
    """`index.positions`, in the dtype of `like`."""
    return layout.cast(index.positions(shape, axis, like), like.dtype)


def trailing(x: NDArray, count: int = 1) -> NDArray:
    """With more axes of length 1."""
    return layout.reshape(x, x.shape + (1,) * count)


def between(x: NDArray, low: float, high: float) -> NDArray:
    return elementwise.greater_equal(x, low) * elementwise.less_equal(x, high)


def _taps(at: NDArray, length: int, inside: Callable[[NDArray], NDArray]) -> Taps:
    low = elementwise.floor(at)
    pair, share = joined(low, low + 1), at - low
    # A NaN is inside nothing, so it reaches only the weights.
    mask = inside(pair)
    return Taps(select(mask, index.as_index(select(mask, pair, 0), length, "clip"), -1), joined(1 - share, share))


def fading(at: NDArray, length: int) -> Taps:
    """The two neighbours of each position on an axis that has zeros all around it."""
    return _taps(elementwise.clip(at, -2, length + 1), length, lambda pair: between(pair, 0, length - 1))


def clamped(at: NDArray, length: int, inside: NDArray) -> Taps:
    """The same where the end pixels continue outwards, as far as the mask `inside` holds."""
    return _taps(elementwise.clip(at, 0, length - 1), length, lambda _: trailing(inside))


def crossed(image: NDArray, rows: Taps, columns: Taps, height: int, width: int) -> Taps:
    """Every row with every column, as places in a `pixel_table`. All broadcast, and `image` lacks the last axis."""
    y, down = (trailing(each) for each in rows)
    x, across = (layout.reshape(each, (*each.shape[:-1], 1, each.shape[-1])) for each in columns)
    image = trailing(image, 2)
    outside = elementwise.less(elementwise.minimum(elementwise.minimum(image, y), x), 0)
    places = elementwise.where(outside, -1, (image * height + y) * width + x)
    taps = Taps(places, layout.broadcast_to(down * across, places.shape))
    return taps.reshaped(*places.shape[:-2], math.prod(places.shape[-2:]))


def pixel_table(pixels: NDArray) -> NDArray:
    """An array with channels last as a row for each pixel, after a row of zeros."""
    rows = layout.reshape(pixels, (math.prod(pixels.shape[:-1]), pixels.shape[-1]))
    return layout.concat(layout.full((1, rows.shape[1]), 0, rows.dtype, rows.context), rows, 0)


def in_pieces(function: Callable[..., NDArray], cost: int, *arrays: NDArray) -> NDArray:
    """`function(*arrays)`, a few rows at a time, where a row takes `cost` elements of temporary memory."""
    count, step = arrays[0].shape[0], max(_PIECE // max(cost, 1), 1)
    if count <= step:
        return function(*arrays)
    starts = range(0, count, step)
    pieces = [function(*[layout.narrow(each, 0, at, min(step, count - at)) for each in arrays]) for at in starts]
    return layout.concat(*pieces, 0)


def sampled(table: NDArray, taps: Taps) -> NDArray:
    """The weighted sums of rows of a `pixel_table`: the taps' last axis gives way to the channels.

    A pixel whose weight is 0 is not read, so it may be infinite or NaN.
    """
    (*shape, count), channels = taps.places.shape, table.shape[1]

    def piece(places: NDArray, weights: NDArray) -> NDArray:
        rows = index.gather(table, places + 1, 0)
        if channels >= _MANY_CHANNELS:
            return matmul_no_nan(trailing(weights), rows, True, False, sparse_a=True)
        return reduce.sum(elementwise.multiply_no_nan(trailing(weights), rows), (1,))

    return layout.reshape(
        in_pieces(piece, count * channels, *taps.reshaped(math.prod(shape), count)), (*shape, channels)
    )


def check_images(**arrays: NDArray) -> None:
    for name, each in arrays.items():
        if each.ndim != 4 or not each.shape[2] * each.shape[3]:
            raise ValueError(
                f"{name} must be (batch, channels, height, width) with at least one pixel, got {each.shape}"
            )


def check_size(name: str, size: Shape) -> None:
    if len(size) != 2 or min(size) < 1:
        raise ValueError(f"{name} must be two positive lengths, got {size}")
