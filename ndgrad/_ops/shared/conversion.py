"""Arrays from users' lists, and values from arrays."""

from typing import Any

import numpy

from ndgrad._base.errors import NeedsValues
from ndgrad._base.types import DType
from ndgrad._core.array import NDArray, as_numpy
from ndgrad._core.composite import as_dense
from ndgrad._core.device import device_of
from ndgrad._core.dtypes import INTEGER_RANGES
from ndgrad._core.host import from_host, host_view
from ndgrad._core.modes import is_np_array
from ndgrad._core.recorder import Recorder
from ndgrad._core.tracer import Tracer
from ndgrad._primitives import layout
from ndgrad.context import Context


def fits(number: float, dtype: DType) -> bool:
    return dtype not in INTEGER_RANGES or INTEGER_RANGES[dtype][0] <= number <= INTEGER_RANGES[dtype][1]


def check_range(number: float, dtype: DType) -> None:
    """For where a Python integer must not wrap."""
    if type(number) is int and not fits(number, dtype):
        raise OverflowError(f"the integer {number} is out of range for {dtype.__name__}")


def holds_arrays(source: Any) -> bool:
    if not isinstance(source, list | tuple) or not source:
        return isinstance(source, NDArray)
    kinds = set(map(type, source))
    if any(issubclass(kind, NDArray) for kind in kinds):
        return True
    return not kinds.isdisjoint((list, tuple)) and any(map(holds_arrays, source))


def is_from_scipy(source: Any) -> bool:
    return type(source).__module__.startswith("scipy.sparse")


def check_real(source: Any) -> None:
    if is_from_scipy(source):
        raise TypeError("a SciPy matrix is sparse; use nd.sparse.array, or its toarray()")
    is_complex = isinstance(source, numpy.ndarray | numpy.generic) and source.dtype.kind == "c"
    if source is None or isinstance(source, str | bytes) or is_complex:
        raise TypeError("the source must hold real numbers")


def assemble(source: Any, dtype: DType, context: Context) -> NDArray:
    """Arrays among the lists stay on the tape, where NumPy would drop their gradients."""
    if isinstance(source, NDArray):
        return layout.transfer(layout.astype(as_dense(source), dtype), context)
    check_real(source)
    if not holds_arrays(source):
        return from_host(source, dtype, context)
    rows = [assemble(row, dtype, context) for row in source]
    return layout.concat(*[layout.reshape(row, (1, *row.shape)) for row in rows], 0)


def values_of(x: NDArray) -> numpy.ndarray:
    """The elements, to read. Use it for whatever decides a result's shape, so that shape inference gives up there."""
    if isinstance(device_of(x.context), Tracer | Recorder):
        raise NeedsValues
    return host_view(as_dense(x))


def in_current_class(array: NDArray) -> NDArray:
    return as_numpy(array) if is_np_array() else array
