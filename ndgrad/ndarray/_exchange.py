"""Arrays from and for other libraries."""

from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.device import OPENED, device_of
from ndgrad._core.dlpack import CUDA, from_capsule, to_capsule
from ndgrad._core.dtypes import as_dtype
from ndgrad._core.host import from_host
from ndgrad._core.operator import published
from ndgrad._errors import REPORTED, report
from ndgrad._ops.arguments import as_context, device
from ndgrad._primitives import layout
from ndgrad.context import Context, cpu, gpu


def _holds_arrays(source: Any) -> bool:
    if not isinstance(source, list | tuple) or not source:
        return isinstance(source, NDArray)
    kinds = set(map(type, source))
    if any(issubclass(kind, NDArray) for kind in kinds):
        return True
    return not kinds.isdisjoint((list, tuple)) and any(map(_holds_arrays, source))


def _assemble(source: Any, dtype: Any, ctx: Context) -> NDArray:
    """Arrays among the lists stay on the tape, where NumPy would drop their gradients."""
    if isinstance(source, NDArray):
        return layout.transfer(layout.astype(source, dtype), ctx)
    if not _holds_arrays(source):
        return from_host(source, dtype, ctx)
    rows = [_assemble(row, dtype, ctx) for row in source]
    return layout.concat(*[layout.reshape(row, (1, *row.shape)) for row in rows], 0)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of nested lists, a NumPy array or an NDArray. Only an NDArray keeps its dtype by default;
    everything else becomes float32."""
    try:
        if source_array is None or isinstance(source_array, str | bytes) or _is_complex(source_array):
            raise TypeError("the source must hold real numbers")
        if dtype is None:
            dtype = source_array.dtype if isinstance(source_array, NDArray) else numpy.float32
        return published(_assemble(source_array, as_dtype(dtype), device(ctx if ctx is None else as_context(ctx))))
    except REPORTED as error:
        raise report(error, "array", (source_array,), {}) from None


def _is_complex(source: Any) -> bool:
    return isinstance(source, numpy.ndarray | numpy.generic) and source.dtype.kind == "c"


def _capsule(source: Any) -> Any:
    if not hasattr(source, "__dlpack__"):
        return source
    kind, number = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else (None, 0)
    # The producer makes our stream wait for its pending work.
    options = dict(stream=device_of(gpu(number)).stream_handle) if kind == CUDA else {}
    try:
        return source.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # a producer from before DLPack 1.0
        return source.__dlpack__(**options)


def from_dlpack(dlpack: Any) -> NDArray:
    """An array over the contiguous memory of a DLPack capsule, or of an object with `__dlpack__`."""
    try:
        return from_capsule(_capsule(dlpack), Context)
    except REPORTED as error:
        raise report(error, "from_dlpack", (dlpack,), {}) from None


def from_numpy(ndarray: numpy.ndarray, zero_copy: bool = True) -> NDArray:
    """An array of the same dtype: over the same contiguous memory, or with `zero_copy=False` a copy."""
    return from_dlpack(ndarray) if zero_copy else array(ndarray, cpu(), ndarray.dtype)


def to_dlpack_for_write(data: NDArray) -> Any:
    """A DLPack capsule over the array's memory."""
    return to_capsule(data, False)


# A capsule is made once all pending work is done, so it suits readers and writers alike.
to_dlpack_for_read = to_dlpack_for_write


def waitall() -> None:
    """Wait for the work queued on every GPU. CPU operators finish before they return."""
    for each in list(OPENED.values()):
        each.synchronize()
