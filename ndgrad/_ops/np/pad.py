"""`np.pad`. Axes are padded in order, so a corner comes from the borders of the earlier ones."""

from collections.abc import Callable
from typing import Any, Literal

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import INTEGER_RANGES
from ndgrad._core.shapes import with_length
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np import means, quantiles, reduce
from ndgrad._ops.np.choices import choose
from ndgrad._ops.np.creation import evenly_spaced
from ndgrad._ops.np.promotion import BOOL, Operand, as_array, converted, precise
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import flip
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, is_number
from ndgrad._primitives import elementwise, index, layout

Mode = Literal[
    "constant", "edge", "linear_ramp", "maximum", "mean", "median", "minimum", "reflect", "symmetric", "wrap", "empty"
]
Lengths = int | tuple[int | Shape, ...]
_STATISTICS: dict[str, Callable[..., NDArray]] = dict(
    maximum=reduce.max, minimum=reduce.min, mean=means.mean, median=quantiles.median
)
_OPTIONS = dict(constant="constant_values", linear_ramp="end_values", reflect="reflect_type", symmetric="reflect_type")
_OPTIONS |= dict.fromkeys(_STATISTICS, "stat_length")


def _check_pairs(name: str, shape: Shape, ndim: int) -> None:
    if len(shape) > 2 or any(n not in (1, wanted) for n, wanted in zip(shape[::-1], (2, ndim), strict=False)):
        raise ValueError(f"{name} of shape {shape} does not give a pair for each of {ndim} axes")


def _lengths(name: str, given: Lengths, ndim: int) -> list[list[int]]:
    table = numpy.array(given, numpy.int64)
    _check_pairs(name, table.shape, ndim)
    if (table < 0).any():
        raise ValueError(f"{name} must not be negative")
    return numpy.broadcast_to(table, (ndim, 2)).tolist()


def _values(name: str, given: Operand, dtype: DType, x: NDArray) -> list[list[NDArray]]:
    table = as_array(given, dtype, x.context)
    _check_pairs(name, table.shape, x.ndim)
    table = layout.broadcast_to(table, (x.ndim, 2))
    return [
        [layout.reshape(layout.window(table, (axis, side), (1, 1), (1, 1)), ()) for side in (0, 1)]
        for axis in range(x.ndim)
    ]


def _mirrored(x: NDArray, axis: int, width: int, skip: int, odd: bool) -> NDArray:
    """What follows `x` in mirrors at both its ends. With `skip` 1 they stand on the edges, and with 0 beside them."""
    length = x.shape[axis]
    half = length - skip
    first, last = layout.narrow(x, axis, 0, 1), layout.narrow(x, axis, length - 1, 1)
    if not half:
        return last
    image = layout.narrow(x, axis, half - 1, min(width, half), -1)
    if odd:
        image = last + (last - image)
    if width <= half:
        return image
    # An image and the image of that make up a period. An odd one lies higher each time.
    rise, again = (last - first) * 2 if odd else None, layout.narrow(x, axis, skip, half)
    period = layout.concat(image, again if rise is None else again + rise, axis)
    steps = index.iota(width, x.context)
    border = index.gather(period, steps % (2 * half), axis)
    if rise is None:
        return border
    laps = layout.reshape(steps // (2 * half), with_length((1,) * x.ndim, axis, width))
    return border + layout.astype(laps, x.dtype) * choose(laps, rise, 0)


def _statistic(x: NDArray, axis: int, mode: str) -> NDArray:
    if mode in ("maximum", "minimum"):
        return _STATISTICS[mode](x, axis, keepdims=True)
    if not (x.shape[axis] or layout.is_float(x)):
        raise ValueError(f"a stat_length of 0 gives NaN, which {x.dtype.__name__} cannot hold")
    value = _STATISTICS[mode](precise(x), axis, keepdims=True)
    return layout.astype(elementwise.round_even(value) if x.dtype in INTEGER_RANGES else value, x.dtype)


def _border(x: NDArray, axis: int, width: int, after: bool, mode: str, option: Any) -> NDArray:
    """One side's border, or something that broadcasts to it."""
    length = x.shape[axis]
    if mode == "constant":
        return option
    if mode == "wrap":
        if width <= length:
            return layout.narrow(x, axis, 0 if after else length - width, width)
        return index.gather(x, (index.iota(width, x.context) - (0 if after else width)) % length, axis)
    if mode in _STATISTICS:
        count = min(option, length)
        return _statistic(layout.narrow(x, axis, length - count if after else 0, count), axis, mode)
    if mode in ("reflect", "symmetric"):
        turned = () if after else (axis,)
        source = x if not option else layout.cast(x, numpy.int64) if x.dtype is BOOL else layout.widened(x)
        border = _mirrored(flip(source, turned), axis, width, int(mode == "reflect"), option)
        return layout.astype(flip(border, turned), x.dtype)
    edge = layout.narrow(x, axis, length - 1 if after else 0, 1)
    if mode == "edge":
        return edge
    edge = layout.reshape(edge, x.shape[:axis] + x.shape[axis + 1 :])
    ramp = evenly_spaced(option, edge, width, False, x.dtype, axis)
    return flip(ramp, (axis,)) if after else ramp


def _write_pad(p: Any) -> Values | None:
    has_pairs = isinstance(p.pad_width, tuple) and all(type(x) is tuple and len(x) == 2 for x in p.pad_width)
    if not has_pairs or p.reflect_type == "odd" or not (p.constant_values is None or is_number(p.constant_values)):
        return None
    value, mirror = dict(constant_value=p.constant_values or 0), dict(reflect_type="even")
    options: Values = dict(constant=value, reflect=mirror, symmetric=mirror, edge={}, maximum={}, minimum={})
    return dict(mode=p.mode, pad_width=p.pad_width, **options[p.mode]) if p.mode in options else None


def _form(states_default: bool) -> StoredForm:
    """MXNet's node always holds its mode's option, whether or not the call stated the default."""

    def read(pad_width: Any, mode: str = "constant", constant_value: float = 0, reflect_type: str = "even") -> Values:
        values = dict(x=INPUT, pad_width=pad_width, mode=mode)
        if mode == "constant" and (states_default or constant_value):
            values["constant_values"] = constant_value
        if mode in ("reflect", "symmetric") and (states_default or reflect_type != "even"):
            values["reflect_type"] = reflect_type
        return values

    return StoredForm("_npi_pad", _write_pad, read, opens_files=not states_default)


@function("pad", dtypes=rules.like("x"), stored=[_form(states_default=True), _form(states_default=False)])
def pad(
    x: NDArray,
    pad_width: Lengths,
    mode: Mode = "constant",
    *,
    constant_values: Operand | None = None,
    end_values: Operand | None = None,
    stat_length: Lengths | None = None,
    reflect_type: Literal["even", "odd"] | None = None,
) -> NDArray:
    """`x` with a border around it, which in the mode 'empty' holds zeros.

    Widths, values and lengths are each one number, a pair for before and after, or such a pair for every axis.
    """
    given = dict(
        constant_values=constant_values, end_values=end_values, stat_length=stat_length, reflect_type=reflect_type
    )
    for name, value in given.items():
        if value is not None and name != _OPTIONS.get(mode):
            raise ValueError(f"mode {mode!r} takes no {name}")
    widths = _lengths("pad_width", pad_width, x.ndim)
    shape = tuple([length + sum(pair) for length, pair in zip(x.shape, widths, strict=True)])
    layout.check_room(shape, x.dtype, x.context)
    options: list[list[Any]] = [[reflect_type == "odd"] * 2] * x.ndim
    if isinstance(constant_values, NDArray):
        options = _values("constant_values", constant_values, x.dtype, x)
    elif mode == "linear_ramp":
        options = _values("end_values", 0 if end_values is None else end_values, numpy.float64, x)
    elif mode in _STATISTICS:
        options = _lengths("stat_length", max(x.shape, default=0) if stat_length is None else stat_length, x.ndim)
    elif mode in ("constant", "empty"):
        ground = layout.full(
            shape, converted(0 if constant_values is None else constant_values, x.dtype), x.dtype, x.context
        )
        return layout.set_window(ground, x, tuple([before for before, _ in widths]), (1,) * x.ndim)
    for axis, pair in enumerate(widths):
        if not any(pair):
            continue
        if not x.shape[axis] and mode != "constant":
            raise ValueError(f"mode {mode!r} cannot extend axis {axis}, which is empty")
        before, after = (
            layout.broadcast_to(
                _border(x, axis, width, bool(side), mode, options[axis][side]), with_length(x.shape, axis, width)
            )
            if width
            else layout.narrow(x, axis, 0, 0)
            for side, width in enumerate(pair)
        )
        x = layout.concat(before, x, after, axis)
    return x
