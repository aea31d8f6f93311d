"""What NumPy means by the functions in which `np` follows MXNet."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._ops.registry import OPERATORS
from ndgrad.numpy._plain import array

_IS_NUMPY_1 = numpy.__version__.startswith("1.")


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """Two integers stay integers."""
    if isinstance(x, int | numpy.integer) and isinstance(y, int | numpy.integer) and {type(x), type(y)} != {bool}:
        x = array(x, "int64", condition.context)
    return OPERATORS["np.where"](condition, x, y)


@functools.wraps(OPERATORS["np.unique"], updated=())
def _unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **kwargs: Any,
) -> Any:
    """Since NumPy 2, the inverse has the shape of `ar`."""
    results = OPERATORS["np.unique"](ar, return_index, return_inverse, return_counts, axis, **kwargs)
    if not return_inverse or axis is not None or _IS_NUMPY_1:
        return results
    at = 1 + bool(return_index)
    return (*results[:at], results[at].reshape(ar.shape), *results[at + 1 :])


def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    return OPERATORS["np.linalg.svd"](a, full_matrices, compute_uv, hermitian)


def _solve(a: Any, b: Any) -> Any:
    """Since NumPy 2, only a `b` with one axis is a vector."""
    if numpy.ndim(b) > 1 and numpy.shape(b) == numpy.shape(a)[:-1] and not _IS_NUMPY_1:
        b = b[None] if hasattr(b, "shape") else [b]
    return OPERATORS["np.linalg.solve"](a, b)


def _named(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """With its results in the named tuple that NumPy returns."""

    @functools.wraps(function, updated=())
    def named(*args: Any, **kwargs: Any) -> Any:
        results = function(*args, **kwargs)
        kind = type(getattr(numpy.linalg, name)([[1.0]]))  # a plain tuple before NumPy 1.25
        return kind(*results) if type(results) is tuple and kind is not tuple else results

    return named


_MAIN: dict[str, Callable[..., Any]] = dict(where=_where, unique=_unique)
_LINALG = {name: _named(OPERATORS[f"np.linalg.{name}"], name) for name in ("eig", "eigh", "qr", "slogdet")}
_LINALG.update(svd=_named(_svd, "svd"), solve=_solve)
FUNCTIONS = {"numpy": _MAIN, "numpy.linalg": _LINALG}
