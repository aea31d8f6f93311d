"""Quantiles and histograms."""

from typing import Any

import numpy

from ndgrad._graph.spelling import INPUT, Values, spell
from ndgrad._graph.traits import describe
from ndgrad._ops.numpy.promotion import float_dtype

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
    return dict(bin_cnt=p.bins, range=p.range) if type(p.bins) is int and p.range else None


# MXNet reads this name too, but writes `_histogram`. That is `nd.histogram`, which cuts edges to the data's dtype.
spell(
    "_npi_histogram",
    "np.histogram",
    _write_histogram,
    lambda bin_cnt=None, range=None: dict(a=INPUT, bins=INPUT if bin_cnt is None else bin_cnt, range=range),
)


def _edges_dtype(given: list[Any]) -> Any:
    return float_dtype(given[0]) if given else numpy.float32


# For bins that a rule counts.
describe("np.histogram_bin_edges", result_dtypes=lambda p, given: [_edges_dtype(given)])
describe(
    "np.histogram",
    result_dtypes=lambda p, given: [_edges_dtype(given) if p.density else numpy.int64, _edges_dtype(given)],
)
