"""How close is close enough, for each dtype."""

from collections.abc import Mapping
from typing import Any

import numpy

Table = Mapping[Any, float]
Tolerance = float | Table | None

_EXACT = "bool int8 uint8 int32 uint32 int64 uint64"
_DOUBLE = numpy.dtype("float64")


def _for_floats(*values: float) -> dict[Any, float]:
    return dict(zip(map(numpy.dtype, ("float16", "float32", "float64")), values, strict=True))


def default_rtols() -> dict[Any, float]:
    return _for_floats(1e-2, 1e-4, 1e-5) | dict.fromkeys(map(numpy.dtype, _EXACT.split()), 0)


def default_atols() -> dict[Any, float]:
    return default_rtols() | _for_floats(1e-1, 1e-3, 1e-20)


def default_numeric_eps() -> dict[Any, float]:
    """The steps of finite differences."""
    return _for_floats(2.0**-6, 2.0**-9, 2.0**-14)


def effective_dtype(dat: Any) -> numpy.dtype:
    """The dtype whose precision `dat` was computed in, which on every device is its own."""
    return numpy.dtype(dat.dtype) if hasattr(dat, "dtype") else numpy.asarray(dat).dtype


def _looked_up(dtype: numpy.dtype, tol: Tolerance, defaults: Table) -> float:
    if not isinstance(tol, Mapping | None):
        return tol
    table = {numpy.dtype(key): value for key, value in {**defaults, **(tol or {})}.items()}
    if dtype.kind == "c":
        dtype = numpy.finfo(dtype).dtype
    if dtype.name == "bfloat16":  # it has three bits fewer than float16
        return table.get(dtype, 8 * table.get(numpy.dtype("float16"), 0))
    return table.get(dtype, 0 if dtype.kind in "iub" else table.get(_DOUBLE, 0))


def get_tolerance(dat: Any, tol: Tolerance, default_tol: Table) -> float:
    """`tol` if it is a number, or else its entry for the dtype of `dat`, or else that of `default_tol`."""
    return _looked_up(effective_dtype(dat), tol, default_tol)


def get_tols(x: Any, y: Any, rtol: Tolerance, atol: Tolerance) -> tuple[float, float]:
    """The relative and absolute tolerances that suit the less precise of two arrays."""
    return (
        max(get_tolerance(each, rtol, default_rtols()) for each in (x, y)),
        max(get_tolerance(each, atol, default_atols()) for each in (x, y)),
    )


def get_rtol(rtol: float | None = None, dtype: Any = _DOUBLE) -> float:
    return _looked_up(numpy.dtype(dtype), rtol, default_rtols())


def get_atol(atol: float | None = None, dtype: Any = _DOUBLE) -> float:
    return _looked_up(numpy.dtype(dtype), atol, default_atols())


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may differ, by default none."""
    return etol or 0
