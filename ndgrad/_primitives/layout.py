"""Primitives that rearrange elements. Most only describe a new layout, and copy nothing."""

import functools
import math
from collections.abc import Sequence

import numpy

import ndgrad._cpu.elementwise
import ndgrad._cpu.layout  # noqa: F401
from ndgrad._base.errors import MXNetError
from ndgrad._base.types import DType, Shape
from ndgrad._core import views
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive, constant
from ndgrad._core.dtypes import FLOATS, NARROW_FLOATS
from ndgrad._core.host import relocated
from ndgrad._core.shapes import joined_shape, same_shape, window_along
from ndgrad._core.sums import Deferred, Updated, unbroadcast
from ndgrad._core.tracer import placeholder
from ndgrad.context import Context

# Each of these only moves elements about.
_linear = functools.partial(Primitive, linear=True)

reshape = _linear(
    "reshape", view=views.reshaped, params=("shape",), vjp=dict(x=lambda g, input_shape: reshape(g, input_shape))
)
transpose = _linear(
    "transpose",
    view=views.permuted,
    params=("axes",),
    vjp=dict(x=lambda g, axes: transpose(g, tuple(map(axes.index, range(len(axes)))))),
)
broadcast_to = _linear(
    "broadcast_to",
    view=views.expanded,
    params=("shape",),
    vjp=dict(x=lambda g, input_shape: unbroadcast(g, input_shape)),
)
transfer = _linear(
    "transfer",
    view=relocated,
    params=("context",),
    vjp=dict(x=lambda g, input_context: transfer(g, input_context)),
)
stop_gradient = _linear("stop_gradient", view=lambda x: views.reshaped(x, x.shape), vjp=dict(x=None))


def _cast_vjp(g: NDArray, input_dtype: DType) -> NDArray:
    if input_dtype not in FLOATS and (is_float(g) or input_dtype is numpy.bool_):
        raise MXNetError(f"an array of {input_dtype.__name__} cannot hold a {g.dtype.__name__} gradient")
    return cast(g, input_dtype)


cast = _linear("cast", shape=same_shape, params=("dtype",), vjp=dict(x=_cast_vjp), elementwise=True)


def _window_vjp(g: NDArray, starts: Shape, steps: Shape, input_shape: Shape) -> NDArray | Deferred:
    # A window on every element at most reverses them, and is its own transpose.
    return window(g, starts, steps, input_shape) if g.shape == input_shape else Deferred(add_window, g, starts, steps)


# A window is `shape` elements along each axis, from `starts` on and `steps` apart.
window = _linear(
    "window",
    view=views.windowed,
    params=("starts", "steps", "shape"),
    vjp=dict(x=_window_vjp),
)
# The commonest window, `count` adjacent slices along one axis, at less cost for each call.
part = _linear(
    "part",
    view=views.narrowed,
    params=("axis", "start", "count"),
    vjp=dict(x=lambda g, axis, start: Deferred(add_window, g, *window_along(g.shape, axis, start, 1, 1)[:2])),
)


def _window_of(g: NDArray, starts: Shape, steps: Shape, input_shape: Shape) -> NDArray:
    return window(g, starts, steps, input_shape)


def _outside_window(g: NDArray, starts: Shape, steps: Shape, input_shapes: Sequence[Shape]) -> Updated:
    return Updated(set_window, full(input_shapes[1], 0, g.dtype, g.context), starts, steps)


add_window = _linear(
    "add_window",
    shape=same_shape,
    updates=True,
    accumulates=True,
    params=("starts", "steps"),
    vjp=dict(base=lambda g: g, values=_window_of),
)
set_window = _linear(
    "set_window",
    shape=same_shape,
    updates=True,
    params=("starts", "steps"),
    vjp=dict(base=_outside_window, values=_window_of),
)


def _concat_vjp(g: NDArray, axis: int, input_shapes: Sequence[Shape]) -> list[NDArray]:
    parts, start = [], 0
    for shape in input_shapes:
        parts.append(part(g, axis, start, shape[axis]))
        start += shape[axis]
    return parts


concat = _linear("concat", shape=joined_shape, inputs=("*",), params=("axis",), vjp=_concat_vjp)


def narrow(x: NDArray, axis: int, start: int, length: int, step: int = 1) -> NDArray:
    """`length` slices of `x` along one axis."""
    if step == 1 and length:
        return part(x, axis, start, length)
    return window(x, *window_along(x.shape, axis, start, length, step))


def channels_first(images: NDArray) -> NDArray:
    return transpose(images, (0, 3, 1, 2))


def channels_last(images: NDArray) -> NDArray:
    return transpose(images, (0, 2, 3, 1))


def full(shape: Shape, value: float, dtype: DType, context: Context) -> NDArray:
    """One element, repeated: it takes memory only once it is published."""
    return broadcast_to(constant(value, dtype, context), shape)


def check_room(shape: Shape, dtype: DType, context: Context) -> None:
    """For a result that is built in stages: if it cannot be held, raise now, before they fill the memory."""
    if math.prod(shape) >= 2**32:
        placeholder(shape, dtype, context)


def astype(x: NDArray, dtype: DType) -> NDArray:
    return x if x._type is dtype else cast(x, dtype)


def is_float(x: NDArray) -> bool:
    return x._type in FLOATS


def widened(x: NDArray) -> NDArray:
    """float16 as float32, for compositions that must not round between their steps."""
    return cast(x, numpy.float32) if x._type in NARROW_FLOATS else x
