"""Medians and quantiles. The gradient goes to the elements that a stable sort puts in the places that are read."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.calculus import between
from ndgrad._ops.np.choices import choose
from ndgrad._ops.np.promotion import array_like, checked_source, float_dtype
from ndgrad._ops.np.reduce import Axes, any_, plan
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, is_number
from ndgrad._ops.np.ufuncs import is_nan
from ndgrad._ops.shared.conversion import assemble, holds_arrays
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad._primitives.elementwise import ceil, floor, round_even

Method = Literal[
    "linear", "lower", "higher", "midpoint", "nearest", "inverted_cdf", "averaged_inverted_cdf", "closest_observation",
    "interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased", "normal_unbiased",
]  # fmt: skip
_MXNET_METHODS = "linear", "lower", "higher", "midpoint", "nearest"
Place = Callable[[NDArray, NDArray], NDArray]

# Where quantile q lies among n sorted elements, counting from 0. The first methods always pick one of them.
_PICKING: dict[str, Place] = dict(
    lower=lambda q, n: floor((n - 1) * q),
    higher=lambda q, n: ceil((n - 1) * q),
    nearest=lambda q, n: round_even((n - 1) * q),
    inverted_cdf=lambda q, n: ceil(n * q) - 1,
    closest_observation=lambda q, n: round_even(n * q) - 1,
)
_MIXING: dict[str, Place] = dict(
    linear=lambda q, n: (n - 1) * q,
    midpoint=lambda q, n: (floor((n - 1) * q) + ceil((n - 1) * q)) / 2,
    averaged_inverted_cdf=lambda q, n: (floor(n * q) + ceil(n * q) - 1) / 2,
    interpolated_inverted_cdf=lambda q, n: n * q - 1,
    hazen=lambda q, n: n * q - 1 / 2,
    weibull=lambda q, n: (n + 1) * q - 1,
    median_unbiased=lambda q, n: (n + 1 / 3) * q - 2 / 3,
    normal_unbiased=lambda q, n: (n + 1 / 4) * q - 5 / 8,
)


def _fractions(q: Any, whole: int, a: NDArray) -> NDArray:
    """`q` over `whole`. Numbers stay in float64, since rounding them could pick another element."""
    if holds_arrays(q):
        q = array_like(q, (a,))
        q = layout.widened(q) if layout.is_float(q) else layout.cast(q, numpy.float64)
        refused = bool(any_(elementwise.not_equal(q, elementwise.clip(q, 0, whole))))
    else:
        host = checked_source(q)
        refused = not ((host >= 0) & (host <= whole)).all()
        q = assemble(host, numpy.float32 if host.dtype == numpy.float32 else numpy.float64, a.context)
    if refused:
        raise ValueError(f"q must lie in [0, {whole}]")
    return q / whole if whole != 1 else q


def _rows(a: NDArray, axes: Shape, count: int) -> NDArray:
    kept = [each for each in range(a.ndim) if each not in axes]
    return layout.reshape(layout.transpose(a, (*kept, *axes)), (count, math.prod([a.shape[each] for each in axes])))


def _quantiles(a: NDArray, q: NDArray, axis: Axes, method: str, keepdims: bool, skip_nan: bool) -> NDArray:
    axes, shape = plan(a.shape, (axis,) if isinstance(axis, int) else axis, keepdims)
    length, rows = math.prod([a.shape[each] for each in axes]), math.prod(shape)
    if not length:
        return layout.full(q.shape + shape, math.nan, float_dtype(a.dtype), a.context)
    x = _rows(a, axes, rows)
    ordered = sort.ascending(x)

    def ranked(ranks: NDArray) -> NDArray:
        return index.take_along(ordered, ranks, 1)

    last = layout.full((1, 1), length - 1, numpy.int64, a.context)
    if skip_nan and a.dtype in FLOATS:
        last = elementwise.maximum(last - reduce.sum(layout.cast(is_nan(x), numpy.int64), (1,)), 0)
    # In its own precision, a float32 0.7 times 10 is 7.
    dtype = q.dtype if length < 2**24 else numpy.float64
    end = layout.cast(last, dtype)
    place = (_PICKING | _MIXING)[method](layout.astype(layout.reshape(q, (1, q.size)), dtype), end + 1)
    place = elementwise.minimum(elementwise.maximum(place, 0), end)
    if not skip_nan and a.dtype in FLOATS:
        place = choose(is_nan(ranked(last)), end, place)
    below = layout.cast(floor(place), numpy.int64)
    if method in _PICKING:
        result = ranked(below)
    else:
        below = elementwise.minimum(below, elementwise.maximum(last - 1, 0))
        ends = ranked(below), ranked(elementwise.minimum(below + 1, last)), place - layout.cast(below, dtype)
        result = layout.astype(between(*[layout.astype(each, numpy.float64) for each in ends]), float_dtype(a.dtype))
    return layout.reshape(layout.transpose(result, (1, 0)), q.shape + shape)


def _checked_quantiles(
    a: NDArray, q: Any, whole: int, axis: Axes, method: str, interpolation: str | None, keepdims: bool, skip_nan: bool
) -> NDArray:
    if interpolation is not None and method != "linear":
        raise TypeError("interpolation is another name for method; give only one")
    if not (a.size or skip_nan or all(a.shape[each] for each in plan(a.shape, axis, False)[0])):
        raise IndexError("an axis of length 0 has no quantile")
    return _quantiles(a, _fractions(q, whole, a), axis, interpolation or method, keepdims, skip_nan)


def _picks(p: Any) -> bool:
    return (p.interpolation or p.method) in _PICKING


def _quantile_dtype(p: Any) -> DType:
    return p.a.dtype if _picks(p) else float_dtype(p.a.dtype)


def _picks_integers(p: Any, given: list[Any]) -> bool:
    """Then an empty axis changes the dtype, as its quantile is NaN."""
    return _picks(p) and not layout.is_float(p.a)


def _form(scale: int, keyword: str, opens_files: bool = False) -> StoredForm:
    """MXNet has one node, in percent, for both functions and both names of the method."""

    def write(p: Any) -> Values | None:
        method = p.interpolation or p.method
        if method not in _MXNET_METHODS or not (is_number(p.q) or (p.q is INPUT and scale == 1)):
            return None
        q = None if p.q is INPUT else p.q * scale
        return dict(axis=p.axis, interpolation=method, keepdims=p.keepdims, q_scalar=q)

    def read(axis: Any = None, interpolation: str = "linear", keepdims: bool = False, q_scalar: Any = None) -> Values:
        q = INPUT if q_scalar is None else q_scalar if scale == 1 else q_scalar / scale
        return {"a": INPUT, "q": q, "axis": axis, "keepdims": keepdims, keyword: interpolation}

    return StoredForm("_npi_percentile", write, read, opens_files=opens_files)


@function("quantile", dtypes=_quantile_dtype, stored=[_form(100, "interpolation"), _form(100, "method")])
def quantile(
    a: NDArray,
    q: NDArray | Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool | None = None,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    interpolation: Method | None = None,
) -> NDArray:
    """The values below which `q` out of 1 of the elements lie.

    The axes of `q` come first. `interpolation` is MXNet's name for `method`. The input is never overwritten.
    """
    return _checked_quantiles(a, q, 1, axis, method, interpolation, keepdims, skip_nan=False)


@function(
    "percentile", dtypes=_quantile_dtype, stored=[_form(1, "interpolation"), _form(1, "method", opens_files=True)]
)
def percentile(
    a: NDArray,
    q: NDArray | Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool | None = None,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    interpolation: Method | None = None,
) -> NDArray:
    """The values below which `q` out of 100 of the elements lie.

    The axes of `q` come first. `interpolation` is MXNet's name for `method`. The input is never overwritten.
    """
    return _checked_quantiles(a, q, 100, axis, method, interpolation, keepdims, skip_nan=False)


@function("nanquantile", dtypes=_quantile_dtype, dtypes_need_shapes=_picks_integers)
def nanquantile(
    a: NDArray,
    q: NDArray | Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool | None = None,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    interpolation: Method | None = None,
) -> NDArray:
    """`quantile`, ignoring NaN."""
    return _checked_quantiles(a, q, 1, axis, method, interpolation, keepdims, skip_nan=True)


@function("nanpercentile", dtypes=_quantile_dtype, dtypes_need_shapes=_picks_integers)
def nanpercentile(
    a: NDArray,
    q: NDArray | Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool | None = None,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    interpolation: Method | None = None,
) -> NDArray:
    """`percentile`, ignoring NaN."""
    return _checked_quantiles(a, q, 100, axis, method, interpolation, keepdims, skip_nan=True)


def _middles(x: NDArray) -> NDArray:
    """Of rows of floats. Their places are known beforehand, which spares most of the steps of a quantile."""
    length = x.shape[1]
    low, high, last = sort.at_ranks(x, ((length - 1) // 2, length // 2, length - 1))
    if length % 2 == 0:  # halving first would lose the smallest numbers, and adding first the largest
        total = low + high
        low = elementwise.where(elementwise.is_finite(total), total * 0.5, low * 0.5 + high * 0.5)
    return elementwise.where(elementwise.equal(last, last), low, last)


@function("median", dtypes=rules.float_of("a"))
def median(
    a: NDArray, axis: Axes = None, out: None = None, overwrite_input: bool | None = None, keepdims: bool = False
) -> NDArray:
    """The middle element over `axis`, or the mean of the middle two."""
    axes, shape = plan(a.shape, (axis,) if isinstance(axis, int) else axis, keepdims)
    if a.size and a.dtype in (numpy.float32, numpy.float64):
        return layout.reshape(_middles(_rows(a, axes, math.prod(shape))), shape)
    return _quantiles(a, layout.full((), 0.5, numpy.float64, a.context), axis, "linear", keepdims, skip_nan=False)


@function("nanmedian", dtypes=rules.float_of("a"))
def nanmedian(
    a: NDArray, axis: Axes = None, out: None = None, overwrite_input: bool | None = None, keepdims: bool = False
) -> NDArray:
    """`median`, ignoring NaN."""
    return _quantiles(a, layout.full((), 0.5, numpy.float64, a.context), axis, "linear", keepdims, skip_nan=True)
