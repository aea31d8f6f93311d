"""Covariances and correlation coefficients."""

import numpy

from ndgrad._base.errors import MXNetError, ZeroDivisor
from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.diagonals import diagonal
from ndgrad._ops.np.promotion import float_dtype, precise, promoted, result_dtype
from ndgrad._ops.np.reduce import any_
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import at_least, squeeze
from ndgrad._primitives import elementwise, layout, reduce
from ndgrad._primitives.matmul_no_nan import matmul_no_nan
from ndgrad._primitives.matrices import largest


def _variables(m: NDArray, y: NDArray | None, rowvar: bool, dtype: DType | None) -> tuple[NDArray, DType]:
    """A row for each variable, and the result's dtype."""
    given = [m] if y is None else [m, y]
    if any(each.ndim > 2 for each in given):
        raise ValueError("needs vectors or matrices")
    if dtype is not None and float_dtype(dtype) is not dtype:
        raise TypeError(f"dtype must be a float, not {dtype.__name__}")
    rows = [layout.transpose(x, (1, 0)) if x.ndim == 2 and not rowvar else at_least(x, 2) for x in given]
    rows = promoted(*[layout.astype(x, dtype) if dtype is numpy.float64 else precise(x) for x in rows])
    return layout.concat(*rows, 0) if len(rows) > 1 else rows[0], dtype or float_dtype(result_dtype(given))


def _weights(name: str, given: NDArray, x: NDArray) -> NDArray:
    if given.shape != x.shape[1:]:
        raise MXNetError(f"{name} of shape {given.shape} do not fit {x.shape[1]} observations")
    weights = layout.astype(given, x.dtype)
    if name == "fweights" and any_(elementwise.not_equal(weights, elementwise.floor(weights))):
        raise TypeError("fweights must be whole numbers")
    if any_(weights < 0):
        raise ValueError(f"{name} must not be negative")
    return weights


def _deviations(x: NDArray) -> NDArray:
    return x - reduce.sum(x, (1,)) / x.shape[1]


@function("cov", dtypes=rules.stated_or(rules.float_of("m y")), precision="wide")
def cov(
    m: NDArray,
    y: NDArray | None = None,
    rowvar: bool = True,
    bias: bool | None = False,
    ddof: float | None = None,
    fweights: NDArray | None = None,
    aweights: NDArray | None = None,
    *,
    dtype: DType | None = None,
) -> NDArray:
    """The covariances of the rows of `m` and `y`, or without `rowvar` of their columns.

    The divisor is the number of observations less `ddof`, by default 1, or 0 with `bias`. `fweights` says how often
    each was made, and `aweights` how much it counts.
    """
    if ddof is not None and not float(ddof).is_integer():
        raise ValueError(f"ddof must be a whole number, got {ddof}")
    x, dtype = _variables(m, y, rowvar, dtype)
    ddof = int(bias is False) if ddof is None else ddof  # NumPy takes None for True here
    if fweights is None and aweights is None:
        deviations = _deviations(x)
        result = matmul_no_nan(deviations, deviations, False, True) / max(x.shape[1] - ddof, 0)
    else:
        trust = 1 if aweights is None else _weights("aweights", aweights, x)
        weights = (1 if fweights is None else _weights("fweights", layout.stop_gradient(fweights), x)) * trust
        assert isinstance(weights, NDArray)
        total = reduce.sum(weights, (0,))
        if elementwise.is_equal(total, 0):
            raise ZeroDivisor("the weights sum to zero")
        deviations = x - reduce.sum(x * weights, (1,)) / total
        divisor = elementwise.maximum(total - ddof * reduce.sum(weights * trust, (0,)) / total, 0)
        result = matmul_no_nan(deviations * weights, deviations, False, True) / divisor
    return squeeze(layout.astype(result, dtype))


@function("corrcoef", dtypes=rules.stated_or(rules.float_of("x y")), precision="wide")
def corrcoef(x: NDArray, y: NDArray | None = None, rowvar: bool = True, *, dtype: DType | None = None) -> NDArray:
    """`cov`, divided by both variables' standard deviations."""
    rows, dtype = _variables(x, y, rowvar, dtype)
    # The result does not depend on a variable's scale, and at a scale of 1 no square overflows or underflows.
    deviations = _deviations(rows)
    deviations = deviations / largest(deviations, 1)
    products = matmul_no_nan(deviations, deviations, False, True)
    lengths = elementwise.sqrt(diagonal(products))
    result = products / lengths / layout.reshape(lengths, (lengths.size, 1))
    # Only rounding leads past 1, so taking it back must leave the derivatives alone.
    result = result + layout.stop_gradient(elementwise.clip(result, -1, 1) - result)
    return squeeze(layout.astype(result, dtype))
