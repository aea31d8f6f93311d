"""Pooling over the last one to three axes. Each `spread` is the transpose of a pooling."""

from typing import NamedTuple

import ndgrad._cpu.pool  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive

# Vector lanes hold positions within a window in 32 bits.
MOST_STEP, MOST_REACH = 2**24, 2**31 - 1


class Axis(NamedTuple):
    """Windows over `length` elements. The first one starts at `-pad`."""

    length: int
    windows: int
    kernel: int
    stride: int
    pad: int
    margin: int  # how much of the padding on each side an average counts

    @property
    def has_empty_window(self) -> bool:
        return self.pad >= self.kernel or (self.windows - 1) * self.stride >= self.pad + self.length


Axes = tuple[Axis, ...]


def _pooled(x: NDArray, axes: Axes, _average: bool = False) -> Shape:
    reach, step = 0, 1
    for axis in reversed(axes):
        reach, step = reach + (axis.kernel - 1) * step, step * axis.length
        if max(axis.kernel, axis.stride, axis.pad) > MOST_STEP:
            raise ValueError(f"kernel, stride and pad are limited to {MOST_STEP}")
    if reach > MOST_REACH:
        raise ValueError(f"a window is limited to a stretch of {MOST_REACH} elements")
    return x.shape[: -len(axes)] + tuple([axis.windows for axis in axes])


def _unpooled(values: NDArray, axes: Axes, _average: bool = False) -> Shape:
    return values.shape[: -len(axes)] + tuple([axis.length for axis in axes])


sum_pool = Primitive(
    "sum_pool",
    shape=_pooled,
    params=("axes", "average"),
    vjp=dict(x=lambda g, axes, average: sum_spread(g, axes, average)),
    linear=True,
)
sum_spread = Primitive(
    "sum_spread",
    shape=_unpooled,
    params=("axes", "average"),
    vjp=dict(values=lambda g, axes, average: sum_pool(g, axes, average)),
    linear=True,
)

# A window's winner is its first greatest element, or its last NaN. One that holds only padding has
# no winner, and gives the lowest finite number.
max_pool = Primitive(
    "max_pool", shape=_pooled, params=("axes",), vjp=dict(x=lambda g, x, axes: max_spread(g, x, axes)), linear=True
)
# Adds `values` at the places of the winners of `x`.
max_spread = Primitive(
    "max_spread",
    shape=lambda _, x, axes: x.shape,
    params=("axes",),
    vjp=dict(values=lambda g, x, axes: max_pick(g, x, axes), x=None),
)
# Reads `values` at those places.
max_pick = Primitive(
    "max_pick",
    shape=lambda _, x, axes: _pooled(x, axes),
    params=("axes",),
    vjp=dict(values=lambda g, x, axes: max_spread(g, x, axes), x=None),
)
