"""Functions that change a shape or the order of axes. As in MXNet each gives a copy, though one that is made lazily."""

import functools
import math
from typing import Any, Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import broadcast, normalize_axis, with_new_axis
from ndgrad._ops.arguments import normalize_axes
from ndgrad._ops.definition import numbered_if_several
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import node
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import layout

# Every array is laid out in C's order, which is therefore what 'A' and 'K' mean. For a new array, 'F' changes no value.
Order = Literal["C", "F", "A", "K"]


@functools.lru_cache(maxsize=512)
def completed(size: int, lengths: Shape) -> Shape:
    """`lengths`, with the one that is -1 inferred."""
    if min(lengths, default=0) >= 0:
        return lengths
    known = [length for length in lengths if length != -1]
    if len(known) != len(lengths) - 1 or min(known, default=1) < 0:
        raise ValueError(f"shape {lengths} may have one length of -1, and no other negative one")
    if not math.prod(known) or size % math.prod(known):
        raise ValueError(f"cannot reshape {size} elements to {lengths}")
    return tuple([size // math.prod(known) if length == -1 else length for length in lengths])


def _reversed_axes(a: NDArray) -> NDArray:
    return layout.transpose(a, tuple(range(a.ndim - 1, -1, -1)))


@function("reshape", rearranges=True, dtypes=rules.like("a"), stored=[node("_np_reshape", "a", "newshape", order="C")])
def reshape(a: NDArray, newshape: Shape, order: Literal["C", "F", "A"] = "C") -> NDArray:
    """The elements in another shape, of which one length may be -1. With 'F', the first axis runs fastest."""
    if order == "F":
        return _reversed_axes(layout.reshape(_reversed_axes(a), completed(a.size, newshape)[::-1]))
    return layout.reshape(a, completed(a.size, newshape))


@function(
    "ravel",
    method=True,
    first="x",
    rearranges=True,
    dtypes=rules.like("a"),
    rewrite=lambda np, p: None if p.order == "F" else np.reshape(p.a, -1),
)
def ravel(a: NDArray, order: Order = "C") -> NDArray:
    """The elements as a vector."""
    return layout.reshape(_reversed_axes(a) if order == "F" else a, (a.size,))


@function("copy", dtypes=rules.like("a"), stored=[node("_np_copy", "a")])
def copy(a: NDArray, order: Order = "K") -> NDArray:
    """A copy, which gradients flow through."""
    return a


@function(
    "transpose", either_class=True, rearranges=True, dtypes=rules.like("a"), stored=[node("_np_transpose", "a", "axes")]
)
def transpose(a: NDArray, axes: Shape | None = None) -> NDArray:
    """The axes in the given order, by default reversed."""
    if axes is None:
        return layout.transpose(a, (1, 0)) if a.ndim == 2 else _reversed_axes(a)
    if len(axes) != a.ndim:
        raise ValueError(f"axes {axes} do not fit shape {a.shape}")
    return layout.transpose(a, normalize_axes(axes, a.ndim) if (axes and min(axes) < 0) or a.ndim in axes else axes)


@function(
    "swapaxes",
    method=True,
    rearranges=True,
    dtypes=rules.like("a"),
    stored=[node("_npi_swapaxes", "a", "dim1=axis1 dim2=axis2")],
)
def swapaxes(a: NDArray, axis1: int, axis2: int) -> NDArray:
    """Exchange two axes."""
    axes = list(range(a.ndim))
    first, second = normalize_axis(axis1, a.ndim), normalize_axis(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return layout.transpose(a, tuple(axes))


@function("moveaxis", rearranges=True, dtypes=rules.like("a"), stored=[node("_np_moveaxis", "a", "source destination")])
def moveaxis(a: NDArray, source: Shape, destination: Shape) -> NDArray:
    """Move some axes to new places. The others keep their order."""
    source, destination = normalize_axes(source, a.ndim), normalize_axes(destination, a.ndim)
    if len(source) != len(destination):
        raise ValueError(f"source {source} and destination {destination} differ in length")
    moved, others = dict(zip(destination, source, strict=True)), (axis for axis in range(a.ndim) if axis not in source)
    return layout.transpose(a, tuple([moved[axis] if axis in moved else next(others) for axis in range(a.ndim)]))


@function("rollaxis", rearranges=True, dtypes=rules.like("a"))
def rollaxis(a: NDArray, axis: int, start: int = 0) -> NDArray:
    """Move `axis` to just before the axis that is now at `start`."""
    axis, start = normalize_axis(axis, a.ndim), start if start == a.ndim else normalize_axis(start, a.ndim)
    return moveaxis(a, (axis,), (start - (axis < start),))


@function(
    "expand_dims",
    either_class=True,
    rearranges=True,
    dtypes=rules.like("a"),
    stored=[node("_npi_expand_dims", "a", "axis")],
)
def expand_dims(a: NDArray, axis: int | Shape) -> NDArray:
    """New axes of length 1, at these places in the result."""
    shape = a.shape
    if isinstance(axis, int):
        return layout.reshape(a, with_new_axis(shape, axis))
    axes, lengths = normalize_axes(axis, len(shape) + len(axis)), iter(shape)
    return layout.reshape(a, tuple([1 if at in axes else next(lengths) for at in range(len(shape) + len(axes))]))


@function("squeeze", method=True, rearranges=True, dtypes=rules.like("a"), stored=[node("_np_squeeze", "a", "axis")])
def squeeze(a: NDArray, axis: Shape | None = None) -> NDArray:
    """Drop the given axes, which must have length 1, or else all such."""
    if axis is None or (not a.ndim and axis in ((0,), (-1,))):
        return layout.reshape(a, tuple([length for length in a.shape if length != 1]))
    axes = normalize_axes(axis, a.ndim)
    if any(a.shape[each] != 1 for each in axes):
        raise ValueError(f"axis {axis} of shape {a.shape} does not have length 1")
    return layout.reshape(a, tuple([length for at, length in enumerate(a.shape) if at not in axes]))


def checked_ndim(ndim: int) -> int:
    """For a number of axes that users give, before anything of that length is built."""
    if ndim > 32:
        raise ValueError(f"an array has at most 32 axes, not {ndim}")
    return ndim


def check_axes(a: NDArray, least: int) -> None:
    if a.ndim < least:
        raise ValueError(f"needs at least {least} axes")


def at_least(a: NDArray, ndim: int) -> NDArray:
    if a.ndim >= ndim:
        return a
    shape = (1,) * (min(ndim, 2) - a.ndim) + a.shape
    return layout.reshape(a, shape + (1,) * (ndim - len(shape)))


def _each_at_least(arys: Arrays, ndim: int) -> NDArray | list[NDArray]:
    return at_least(arys[0], ndim) if len(arys) == 1 else [at_least(each, ndim) for each in arys]


_ONE_FOR_EACH: dict[str, Any] = dict(
    rearranges=True, dtypes=rules.each_like("arys"), outputs=lambda p: numbered_if_several(len(p.arys))
)


@function("atleast_1d", **_ONE_FOR_EACH, stored=[node("_np_atleast_1d", "*arys")])
def atleast_1d(*arys: NDArray) -> NDArray | list[NDArray]:
    """Each array, with axes of length 1 added until it has 1."""
    return _each_at_least(arys, 1)


@function("atleast_2d", **_ONE_FOR_EACH, stored=[node("_np_atleast_2d", "*arys")])
def atleast_2d(*arys: NDArray) -> NDArray | list[NDArray]:
    """Each array, with axes of length 1 added until it has 2."""
    return _each_at_least(arys, 2)


@function("atleast_3d", **_ONE_FOR_EACH, stored=[node("_np_atleast_3d", "*arys")])
def atleast_3d(*arys: NDArray) -> NDArray | list[NDArray]:
    """Each array, with axes of length 1 added until it has 3."""
    return _each_at_least(arys, 3)


@function(
    "broadcast_to",
    method=True,
    rearranges=True,
    dtypes=rules.like("array"),
    stored=[node("_npi_broadcast_to", "array", "shape")],
)
def broadcast_to(array: NDArray, shape: Shape) -> NDArray:
    """`array`, repeated to fill `shape`. As in MXNet, a length of -2 keeps the array's own."""
    if -2 in shape[max(len(shape) - array.ndim, 0) :] and len(shape) >= array.ndim:
        own = (-2,) * (len(shape) - array.ndim) + array.shape
        shape = tuple([kept if length == -2 else length for length, kept in zip(shape, own, strict=True)])
    return layout.broadcast_to(array, shape)


@function("broadcast_arrays", dtypes=rules.each_like("args"), outputs=lambda p: len(p.args))
def broadcast_arrays(*args: NDArray) -> list[NDArray]:
    """The arrays, each repeated to their common shape."""
    return [layout.broadcast_to(each, broadcast(*args)) for each in args]


@function("flip", rearranges=True, dtypes=rules.like("m"), stored=[node("_npi_flip", "m", "axis")])
def flip(m: NDArray, axis: Shape | None = None) -> NDArray:
    """Reverse the given axes, by default all."""
    for each in range(m.ndim) if axis is None else normalize_axes(axis, m.ndim):
        m = layout.narrow(m, each, m.shape[each] - 1, m.shape[each], -1)
    return m


@function("flipud", rearranges=True, dtypes=rules.like("m"), rewrite=lambda np, p: np.flip(p.m, 0))
def flipud(m: NDArray) -> NDArray:
    """Reverse axis 0."""
    check_axes(m, 1)
    return flip(m, (0,))


@function("fliplr", rearranges=True, dtypes=rules.like("m"), rewrite=lambda np, p: np.flip(p.m, 1))
def fliplr(m: NDArray) -> NDArray:
    """Reverse axis 1."""
    check_axes(m, 2)
    return flip(m, (1,))


@function("rot90", rearranges=True, dtypes=rules.like("m"), stored=[node("_npi_rot90", "m", "k axes")])
def rot90(m: NDArray, k: int = 1, axes: Shape = (0, 1)) -> NDArray:
    """`k` quarter turns, from the first of two axes toward the second."""
    if len(axes) != 2:
        raise ValueError(f"needs two axes, got {axes}")
    first, second = normalize_axes(axes, m.ndim)
    flipped = flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


@function("roll", dtypes=rules.like("a"), stored=[node("_np_roll", "a", "shift axis")])
def roll(a: NDArray, shift: Shape, axis: Shape | None = None) -> NDArray:
    """Shift the elements along each axis, or in the flattened array. What leaves one end comes in at the other."""
    if axis is None:
        return layout.reshape(roll(layout.reshape(a, (a.size,)), shift, (0,)), a.shape)
    shifts, axes = shift * (len(axis) if len(shift) == 1 else 1), axis * (len(shift) if len(axis) == 1 else 1)
    if len(shifts) != len(axes):
        raise ValueError(f"shift {shift} and axis {axis} differ in length")
    for amount, each in zip(shifts, axes, strict=True):
        each = normalize_axis(each, a.ndim)
        length = a.shape[each]
        if length and (moved := amount % length):
            a = layout.concat(
                layout.narrow(a, each, length - moved, moved), layout.narrow(a, each, 0, length - moved), each
            )
    return a


@function("resize", dtypes=rules.like("a"))
def resize(a: NDArray, new_shape: Shape) -> NDArray:
    """The flattened elements, repeated as often as it takes to fill `new_shape`."""
    zeros = layout.full(new_shape, 0, a.dtype, a.context)
    if not a.size:
        return zeros
    copies = -(-zeros.size // a.size)
    repeated = layout.reshape(layout.broadcast_to(layout.reshape(a, (a.size,)), (copies, a.size)), (copies * a.size,))
    return layout.reshape(layout.narrow(repeated, 0, 0, zeros.size), new_shape)
