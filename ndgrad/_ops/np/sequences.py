"""Tapering windows, and geometric progressions."""

import math
from collections.abc import Callable

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import device
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.choices import choose
from ndgrad._ops.np.creation import BETWEEN_ENDS, evenly_spaced
from ndgrad._ops.np.promotion import Operand, arrays_among, as_array, float_dtype, result_dtype
from ndgrad._ops.np.reduce import any_
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import moveaxis
from ndgrad._ops.np.stored import node
from ndgrad._primitives import elementwise, index, layout
from ndgrad._primitives.elementwise import cos
from ndgrad.context import Context


def _window(height: Callable[[NDArray], NDArray], M: int, dtype: DType, ctx: Context | None) -> NDArray:
    if M < 2:
        return layout.full((max(M, 0),), 1, dtype, device(ctx))
    offsets = index.ramp(1 - M, 2, M - 1, M, numpy.float64, device(ctx))
    return layout.astype(height(offsets / (M - 1)), dtype)


@function("bartlett", dtypes=rules.STATED)
def bartlett(M: int, dtype: DType = numpy.float32, ctx: Context | None = None) -> NDArray:
    """A window of `M` points: 1 - |t|, for t from -1 to 1."""
    return _window(lambda t: 1 - abs(t), M, dtype, ctx)


@function("hanning", dtypes=rules.STATED, stored=[node("_npi_hanning", "", "M dtype")])
def hanning(M: int, dtype: DType = numpy.float32, ctx: Context | None = None) -> NDArray:
    """A window of `M` points: 0.5 + 0.5 cos(pi t), for t from -1 to 1."""
    return _window(lambda t: 0.5 + 0.5 * cos(math.pi * t), M, dtype, ctx)


@function("hamming", dtypes=rules.STATED, stored=[node("_npi_hamming", "", "M dtype")])
def hamming(M: int, dtype: DType = numpy.float32, ctx: Context | None = None) -> NDArray:
    """A window of `M` points: 0.54 + 0.46 cos(pi t), for t from -1 to 1."""
    return _window(lambda t: 0.54 + 0.46 * cos(math.pi * t), M, dtype, ctx)


@function("blackman", dtypes=rules.STATED, stored=[node("_npi_blackman", "", "M dtype")])
def blackman(M: int, dtype: DType = numpy.float32, ctx: Context | None = None) -> NDArray:
    """A window of `M` points: 0.42 + 0.5 cos(pi t) + 0.08 cos(2 pi t), for t from -1 to 1."""
    return _window(lambda t: 0.42 + 0.5 * cos(math.pi * t) + 0.08 * cos(2 * math.pi * t), M, dtype, ctx)


@function("geomspace", dtypes=BETWEEN_ENDS)
def geomspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    dtype: DType | None = None,
    axis: int = 0,
    ctx: Context | None = None,
) -> NDArray:
    """Like `linspace`, but with equal ratios between neighbours. Between ends of different signs they are NaN."""
    context = device(ctx or next((each.context for each in arrays_among((start, stop))), None))
    first, last = (layout.transfer(as_array(each, numpy.float64, context), context) for each in (start, stop))
    if any_(elementwise.logical_not(elementwise.logical_and(first, last))):
        raise ValueError("an end must not be 0")
    sign = elementwise.sign(first)
    powers = evenly_spaced(
        elementwise.log10(first * sign), elementwise.log10(last * sign), num, endpoint, numpy.float64
    )
    values, counts = sign * elementwise.power(10, powers), index.positions(powers.shape, 0, powers)
    if endpoint:  # the ends are exact
        values = choose(elementwise.is_equal(counts, num - 1), last, values)
    values = moveaxis(choose(counts, values, first), (0,), (axis,))
    return layout.astype(values, dtype or float_dtype(result_dtype((start, stop))))
