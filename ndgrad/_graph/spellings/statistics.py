"""Quantiles, histograms and covariances."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._graph.spellings import describe, spell
from ndgrad._ops.np.promotion import BOOL, float_dtype, promote
from ndgrad._ops.np.stored import INPUT, Values

_MXNET_METHODS = "linear", "lower", "higher", "midpoint", "nearest"


def _percentile(function: str, scale: int, keyword: str) -> None:
    def write(p: Any) -> Values | None:
        method = p.interpolation or p.method
        if method not in _MXNET_METHODS or not (type(p.q) in (int, float) or (p.q is INPUT and scale == 1)):
            return None
        q = None if p.q is INPUT else p.q * scale
        return dict(axis=p.axis, interpolation=method, keepdims=p.keepdims, q_scalar=q)

    def read(axis: Any = None, interpolation: str = "linear", keepdims: bool = False, q_scalar: Any = None) -> Values:
        q = INPUT if q_scalar is None else q_scalar if scale == 1 else q_scalar / scale
        return {"a": INPUT, "q": q, "axis": axis, "keepdims": keepdims, keyword: interpolation}

    spell("_npi_percentile", function, write, read)


# MXNet has the one node for both. Files are read as the last.
for _function, _scale in ("np.quantile", 100), ("np.percentile", 1):
    for _keyword in "interpolation", "method":
        _percentile(_function, _scale, _keyword)

spell(
    "_npi_bincount",
    "np.bincount",
    lambda p: dict(has_weights=p.weights is INPUT, minlength=p.minlength),
    lambda has_weights=False, minlength=0: dict(x=INPUT, weights=INPUT if has_weights else None, minlength=minlength),
)


def _bincount_dtypes(p: Any, given: list[Any]) -> list[Any]:
    if p.weights is not None:
        return [float_dtype(given[-1]) if p.weights is INPUT else numpy.float32]
    return [numpy.int32 if given == [numpy.int32] else numpy.int64]


describe("np.bincount", result_dtypes=_bincount_dtypes)


def _write_histogram(p: Any) -> Values | None:
    if p.bins is INPUT:
        return {}
    return dict(bin_cnt=p.bins, range=tuple(p.range)) if type(p.bins) is int and type(p.range) is list else None


# MXNet reads this name too, but writes `_histogram`. That is `nd.histogram`, which cuts edges to the data's dtype.
spell(
    "_npi_histogram",
    "np.histogram",
    _write_histogram,
    lambda bin_cnt=None, range=None: dict(a=INPUT, bins=INPUT if bin_cnt is None else bin_cnt, range=range),
)


def floats_of(names: str, count: int = 1) -> Callable[[Any, list[Any]], list[Any]]:
    """For `result_dtypes`: `count` times the float dtype that the first arrays, which have these names, promote to."""

    def dtypes(p: Any, given: list[Any]) -> list[Any]:
        first = given[: sum([getattr(p, name) is INPUT for name in names.split()])]
        return [float_dtype(functools.reduce(promote, [BOOL, *first]))] * count

    return dtypes


def _histogram_dtypes(p: Any, given: list[Any]) -> list[Any]:
    [edges] = floats_of("a")(p, given)
    return [edges if (p.normed if p.density is None else p.density) or p.weights is not None else numpy.int64, edges]


describe("np.histogram", result_dtypes=_histogram_dtypes)
describe("np.histogram_bin_edges", result_dtypes=floats_of("a"))
describe("np.histogram2d", result_dtypes=floats_of("x y", 3))
describe("np.cov", result_dtypes=lambda p, given: [p.dtype] if p.dtype else floats_of("m y")(p, given))
