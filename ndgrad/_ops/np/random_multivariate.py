"""The multivariate normal distribution."""

import math
import warnings
from typing import Literal

import numpy

from ndgrad._base.errors import Refused
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import float_info
from ndgrad._core.host import wait_for
from ndgrad._core.shapes import broadcast_shapes
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import float_dtype, result_dtype
from ndgrad._ops.np.sampling import Draw, Size, sampler
from ndgrad._ops.shared.distributions import FINITE, checked
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad._primitives import random as prim
from ndgrad._primitives.elementwise import where
from ndgrad._primitives.matmul import matmul

_FAIR_PIVOT = 0.09  # of the best one


def _transposed(x: NDArray) -> NDArray:
    return layout.transpose(x, (0, 2, 1))


def _diagonals(x: NDArray) -> NDArray:
    batch, length, _ = x.shape
    return layout.narrow(layout.reshape(layout.stop_gradient(x), (batch, length**2)), 1, 0, length, length + 1)


def _root(cov: NDArray, noise: float) -> NDArray:
    """R with R.T @ R = cov, for a batch of matrices that may be singular. A variance has `noise` as its precision.

    This is Cholesky's elimination, with a pivot passed over while it is poor. Always taking the best would make the
    draws jump wherever two variances are equal.
    """
    batch, length, _ = cov.shape
    variances = elementwise.nonzero(abs(_diagonals(cov)))
    rest, rows = (cov + _transposed(cov)) * 0.5, []
    for _ in range(length):
        shares = _diagonals(rest) / variances
        fair = elementwise.greater_equal(shares, reduce.max(shares, (1,)) * _FAIR_PIVOT)
        at = sort.order(fair * elementwise.greater(shares, noise), 1, True)
        usable = elementwise.greater(index.take_along(shares, at, 1), noise)
        flat = index.flat_index((batch, length), layout.reshape(at, (batch, 1)), 1)
        row = layout.reshape(index.gather(layout.reshape(rest, (batch * length, length)), flat, 0), (batch, length))
        # Like a square root at 0, a direction without variance has no finite slope.
        nothing = prim.only_zero_gradient(row * 0, "a draw has no gradient with respect to a singular cov")
        row = where(usable, row * elementwise.rsqrt(where(usable, index.take_along(row, at, 1), 1)), nothing)
        rows.append(layout.reshape(row, (batch, 1, length)))
        rest = rest - _transposed(rows[-1]) * rows[-1]
    return layout.concat(*rows, 1)


def _check_root(cov: NDArray, root: NDArray, tol: float) -> None:
    cov, root = layout.stop_gradient(cov), layout.stop_gradient(root)
    deviations = layout.reshape(elementwise.sqrt(abs(_diagonals(cov))), (*cov.shape[:2], 1))
    errors = abs(matmul(root, root, True, False) - cov) / elementwise.nonzero(deviations * _transposed(deviations))
    prim.bounded(errors, 0, tol, f"cov must be symmetric and positive semidefinite, to a relative error of {tol:g}")


def _warn_of_root(cov: NDArray, root: NDArray, tol: float) -> None:
    wait_for(root)  # a GPU raises at a wait, and an earlier error must stay one
    try:
        _check_root(cov, root, tol)
        wait_for(root)
    except (ValueError, Refused) as error:
        warnings.warn(str(error), RuntimeWarning, stacklevel=4)


@sampler("multivariate_normal", dtypes=rules.float_of("mean cov"))
def multivariate_normal(
    mean: NDArray,
    cov: NDArray,
    size: Size = None,
    check_valid: Literal["raise", "warn", "ignore"] | None = None,
    tol: float | None = None,
) -> NDArray:
    """Normal vectors, in the dtype of `mean` and `cov`, and differentiable in both. Their leading axes broadcast, and
    come after `size`.

    A `cov` that is not symmetric and positive semidefinite is an error, unless `check_valid` says otherwise. `tol` is
    the error allowed in a correlation.
    """
    if not mean.ndim or not mean.shape[-1] or cov.shape[-2:] != mean.shape[-1:] * 2:
        raise ValueError(f"mean must end in a length n above 0, and cov in (n, n), got {mean.shape} and {cov.shape}")
    dtype, length = float_dtype(result_dtype((mean, cov))), mean.shape[-1]
    precision = float(float_info(float_dtype(cov.dtype)).eps)
    batch = broadcast_shapes(mean.shape[:-1], cov.shape[:-2])
    draw = Draw((*(size or ()), *batch, length), numpy.float64, mean.context)

    matrices = layout.astype(checked("cov", cov, FINITE), numpy.float64)
    matrices = layout.reshape(matrices, (cov.size // length**2, length, length))
    root = _root(matrices, min(8 * precision, 1e-3))
    if check_valid != "ignore":
        check = _warn_of_root if check_valid == "warn" else _check_root
        check(matrices, root, max(1e-3, math.sqrt(precision)) if tol is None else tol)

    if cov.ndim == 2:
        values = matmul(layout.reshape(draw.normal(), (1, math.prod(draw.shape[:-1]), length)), root, False, False)
    else:
        stacked = (math.prod(size or ()), math.prod(batch), length)
        roots = layout.broadcast_to(layout.reshape(root, cov.shape), (*batch, length, length))
        noise = layout.transpose(layout.reshape(draw.normal(), stacked), (1, 0, 2))
        values = layout.transpose(matmul(noise, layout.reshape(roots, (*stacked[1:], length)), False, False), (1, 0, 2))
    return layout.astype(layout.reshape(values, draw.shape) + layout.astype(mean, numpy.float64), dtype)
