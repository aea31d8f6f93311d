"""Kernels that may refuse an element. The host waits for them, so that the error comes at the call."""

from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._core.host import to_numpy
from ndgrad._core.views import narrowed, reshaped
from ndgrad._cuda.launch import Family, assign, empty, gpu_under

_NONE = -1  # the greatest unsigned number


def first_refused(kernels: Family, name: str, x: NDArray, *args: Any) -> Any:
    """Run a kernel over `x` that may call `refuse`. Returns the first element that it refused, or None."""
    clean = gpu_under(x).cache.setdefault("clean flags", [])  # reusing one saves the launch that would set it
    try:
        flag = clean.pop()
    except IndexError:
        flag = empty((), x, numpy.int64)
        assign(flag, constant(_NONE, numpy.int64, x.context))
    kernels.each(name, x, x.size, flag, *args)
    at = int(to_numpy(flag))
    if at != _NONE:
        return to_numpy(narrowed(reshaped(x, (x.size,)), 0, at, 1))[0]
    clean.append(flag)
    return None
