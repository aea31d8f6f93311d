"""Arrays from and for other libraries."""

from typing import Any

import numpy

from ndgrad._base.errors import REPORTED, report
from ndgrad._core.array import NDArray
from ndgrad._core.composite import is_sparse
from ndgrad._core.device import OPENED, device_of
from ndgrad._core.dlpack import CUDA, from_capsule, to_capsule
from ndgrad._core.dtypes import as_dtype
from ndgrad._core.host import from_host, host_view
from ndgrad._core.masks import RULES, derived
from ndgrad._core.operator import published
from ndgrad._core.watch import is_watched, watched
from ndgrad._ops.arguments import as_context, device
from ndgrad._ops.shared.conversion import assemble, is_from_scipy
from ndgrad.context import Context, cpu, gpu
from ndgrad.ndarray.sparse import array as sparse_array


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of nested lists, a NumPy array or an NDArray. Only an NDArray keeps its dtype by default;
    everything else becomes float32. A sparse array or a SciPy matrix goes to `sparse.array`."""
    if is_sparse(source_array) or is_from_scipy(source_array):
        return sparse_array(source_array, ctx, dtype)
    if is_watched():
        return watched("array", array, (source_array, ctx), dict(dtype=dtype))
    try:
        context = device(ctx if ctx is None else as_context(ctx))
        if dtype is None and isinstance(source_array, NDArray):
            copy = published(assemble(source_array, source_array._type, context))
            return derived(RULES["keeps"], copy, (source_array,))
        return published(assemble(source_array, as_dtype(dtype), context))
    except REPORTED as error:
        raise report(error, "array", (source_array,), {}) from None


def _capsule(source: Any) -> Any:
    if not hasattr(source, "__dlpack__"):
        return source
    kind, number = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else (None, 0)
    # The producer makes our stream wait for its pending work.
    options = dict(stream=device_of(gpu(number)).stream.handle) if kind == CUDA else {}
    try:
        return source.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # a producer from before DLPack 1.0
        return source.__dlpack__(**options)


def from_dlpack(dlpack: Any) -> NDArray:
    """An array over the contiguous memory of a DLPack capsule, or of an object with `__dlpack__`.

    A bool array with bytes other than 0 and 1 is copied: kernels count on those, and the memory is its owner's.
    """
    try:
        shared = from_capsule(_capsule(dlpack), Context)
        if shared._type is numpy.bool_ and (host := host_view(shared)).view(numpy.uint8).max(initial=0) > 1:
            return from_host(host, numpy.bool_, shared.context)
        return shared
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
