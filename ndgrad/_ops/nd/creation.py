"""Arrays made from numbers, or from another array's shape."""

import math
from typing import Any

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.host import from_host
from ndgrad._ops.arguments import device
from ndgrad._ops.definition import FIRST, Partial, always
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.storage import zeros_stored_as
from ndgrad._primitives import layout
from ndgrad._primitives.index import iota, ramp
from ndgrad.context import Context


def open_shape(p: Any) -> Partial | None:
    """In a graph, a length of 0, or no shape at all, is to be inferred."""
    return tuple([length if length > 0 else None for length in p.shape]) or None


@operator("zeros", stored_as="_zeros", read_as=["_zeros_without_dtype"], open_shape=open_shape)
def zeros(shape: Shape, ctx: Context | None = None, dtype: DType = numpy.float32, stype: str | None = None) -> NDArray:
    """An array of zeros, in storage type `stype`."""
    return zeros_stored_as(stype, shape, dtype, device(ctx))


@operator("empty")
def empty(shape: Shape, ctx: Context | None = None, dtype: DType = numpy.float32, stype: str | None = None) -> NDArray:
    """An array to be filled. It holds zeros, so that no result can depend on what the memory held before."""
    return zeros(shape, ctx, dtype, stype)


@operator("ones", stored_as="_ones", open_shape=open_shape)
def ones(shape: Shape, ctx: Context | None = None, dtype: DType = numpy.float32) -> NDArray:
    """An array of ones."""
    return layout.full(shape, 1, dtype, device(ctx))


@operator("full")
def full(shape: Shape, val: float | NDArray, ctx: Context | None = None, dtype: DType = numpy.float32) -> NDArray:
    """An array filled with `val`: a number, or an array that broadcasts to `shape`."""
    if isinstance(val, NDArray):
        return layout.broadcast_to(layout.transfer(layout.astype(val, dtype), device(ctx)), shape)
    return layout.full(shape, val, dtype, device(ctx))


def _fit_int64(*numbers: float) -> bool:
    return min(numbers) >= -(2**63) and max(numbers) < 2**63


def _is_whole(start: float, step: float, count: int) -> bool:
    return type(start + step) is int and _fit_int64(start, step, start + step * max(count - 1, 0))


def progression(start: float, step: float, count: int, context: Context, dtype: DType = numpy.int64) -> NDArray:
    """`start + i * step` as `dtype`: exact if they are integers that fit int64, and otherwise by way of float64."""
    step = step if count > 1 else 1
    reach = max(abs(start), abs(start + step * (count - 1)))
    if not _is_whole(start, step, count) or (dtype is not numpy.int64 and reach < 2**31):
        start, step = float(start), float(step)
        return ramp(start, step, start + step * (count - 1), count, dtype, context)
    values = iota(count, context)
    if step != 1:
        values = values * step
    return layout.astype(values + start if start else values, dtype)


def _exact(name: str, number: float) -> float:
    """A whole number as an int."""
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, got {number}")
    return int(number) if number == int(number) else number


@operator(
    "arange",
    stored_as="_arange",
    open_shape=lambda p: (None,) if p.infer_range and p.stop is None else (),
    completed=lambda p, shape: dict(stop=p.start + (shape[0] // p.repeat - 0.5) * p.step),
)
def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: DType = numpy.float32,
) -> NDArray:
    """Numbers `step` apart from `start` up to but not including `stop`, each `repeat` times.

    Without `stop` they run from 0 to `start`; `infer_range` changes that only in a symbol, which has
    consumers to infer it from. An integer dtype truncates `start` and `step` once the count is known.
    """
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = _exact("start", start), _exact("stop", stop), _exact("step", step)
    if step == 0:
        raise ValueError("step must not be 0")
    if repeat < 1:
        raise ValueError(f"repeat must be positive, got {repeat}")
    whole = type(start + stop + step) is int
    count = max(0, int(-((start - stop) // step)) if whole else math.ceil((stop - start) / step))
    if issubclass(dtype, numpy.integer):
        start, step = int(start), int(step)
        if count and not _fit_int64(start, start + step * (count - 1)):
            raise ValueError(f"the range from {start} to {stop} does not fit in int64")
    layout.check_room((count * repeat,), dtype, device(ctx))
    values = progression(start, step, count, device(ctx), dtype)
    if repeat == 1:
        return values
    return layout.reshape(layout.broadcast_to(layout.reshape(values, (count, 1)), (count, repeat)), (count * repeat,))


@operator("linspace", stored_as="_linspace")
def linspace(
    start: float, stop: float, num: int, endpoint: bool = True, ctx: Context | None = None, dtype: DType = numpy.float32
) -> NDArray:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last of them if `endpoint` holds."""
    if num < 0:
        raise ValueError(f"num must not be negative, got {num}")
    start, stop, context = _exact("start", start), _exact("stop", stop), device(ctx)
    gaps = max(num - endpoint, 1)
    step = (stop - start) // gaps if (stop - start) % gaps == 0 else (stop - start) / gaps
    if not endpoint or num < 2 or _is_whole(start, step, num):
        return progression(start, step, num, context, dtype)
    # Rounding could leave the last step just short of `stop`.
    return ramp(float(start), float(step), float(stop), num, dtype, context)


def diagonal_span(rows: int, columns: int, k: int) -> tuple[int, int]:
    """Where diagonal `k` starts in the flattened matrix, and its length."""
    length = min(rows, columns - k) if k >= 0 else min(rows + k, columns)
    return (k if k >= 0 else -k * columns, length) if length > 0 else (0, 0)


def diagonal_matrix(values: NDArray, rows: int, columns: int, k: int) -> NDArray:
    """Zeros, with `values` broadcast along diagonal `k`."""
    start, length = diagonal_span(rows, columns, k)
    flat = layout.reshape(layout.full((rows, columns), 0, values.dtype, values.context), (rows * columns,))
    filled = layout.set_window(flat, layout.broadcast_to(values, (length,)), (start,), (columns + 1,))
    return layout.reshape(filled, (rows, columns))


@operator("eye", stored_as="_eye")
def eye(N: int, M: int = 0, k: int = 0, ctx: Context | None = None, dtype: DType = numpy.float32) -> NDArray:
    """An `N` by `M` matrix, square if `M` is 0, with ones on the diagonal `k` places above the main one."""
    return diagonal_matrix(layout.full((), 1, dtype, device(ctx)), N, M or N, k)


@operator("zeros_like", method=True, same_shape=FIRST, takes_any_keyword=True)
def zeros_like(data: NDArray, *, ctx: Context | None = None, dtype: DType | None = None) -> NDArray:
    """Zeros with the shape of `data`, and by default its dtype and context."""
    return layout.full(data.shape, 0, dtype or data.dtype, data.context if ctx is None else device(ctx))


@operator("ones_like", method=True, same_shape=FIRST, takes_any_keyword=True)
def ones_like(data: NDArray, *, ctx: Context | None = None, dtype: DType | None = None) -> NDArray:
    """Ones with the shape of `data`, and by default its dtype and context."""
    return layout.full(data.shape, 1, dtype or data.dtype, data.context if ctx is None else device(ctx))


@operator("shape_array", method=True, npx="shape_array", result_dtypes=always(numpy.int64))
def shape_array(data: NDArray) -> NDArray:
    """The shape of `data`, as an int64 vector."""
    return from_host(data.shape, numpy.int64, data.context)


@operator("size_array", method=True, result_dtypes=always(numpy.int64))
def size_array(data: NDArray) -> NDArray:
    """The number of elements in `data`, as an int64 array of shape (1,)."""
    return layout.full((1,), data.size, numpy.int64, data.context)
