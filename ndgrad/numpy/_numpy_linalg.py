"""What `numpy.linalg` means by the functions in which `np.linalg` follows MXNet."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._ops.numpy import linalg


def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    return linalg.svd(a, full_matrices, compute_uv, hermitian)


def _solve(a: Any, b: Any) -> Any:
    """Since NumPy 2, only a `b` with one axis is a vector."""
    if numpy.ndim(b) > 1 and numpy.shape(b) == numpy.shape(a)[:-1] and not numpy.__version__.startswith("1."):
        b = b[None] if hasattr(b, "shape") else [b]
    return linalg.solve(a, b)


def _named(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """With its results in the named tuple that NumPy returns."""

    @functools.wraps(function, updated=())
    def named(*args: Any, **kwargs: Any) -> Any:
        results = function(*args, **kwargs)
        return type(getattr(numpy.linalg, name)([[1.0]]))(*results) if type(results) is tuple else results

    return named


FUNCTIONS = {name: _named(getattr(linalg, name), name) for name in ("eig", "eigh", "qr", "slogdet")}
FUNCTIONS |= dict(svd=_named(_svd, "svd"), solve=_solve)
