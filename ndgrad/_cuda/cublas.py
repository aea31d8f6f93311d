"""Finds cuBLAS, and starts it on a GPU. matmul.pyx makes the calls."""

import ctypes
import functools
import warnings
from collections.abc import Iterator
from ctypes import c_int, c_void_p
from typing import Any, NamedTuple

from ndgrad._cuda import driver, libraries

_SIGNATURES = dict(
    cublasGetStatusString=(c_int,),
    cublasCreate_v2=(c_void_p,),
    cublasSetMathMode=(c_void_p, c_int),
)
# Those that Cython calls, in the order of `Addresses`.
_HOT = "cublasSetStream_v2", "cublasSetWorkspace_v2", "cublasGemmStridedBatchedEx", "cublasGemmBatchedEx"
_NO_REDUCED_PRECISION = 16  # so that float16 adds up in float32 throughout; TF32 is off unless a call asks for it
_PACKAGES = "the package nvidia-cublas, or for CUDA 12 nvidia-cublas-cu12,"


class Addresses(NamedTuple):
    handle: int
    set_stream: int
    set_workspace: int
    strided_product: int
    listed_product: int


def _candidates() -> Iterator[str]:
    for major in range(min(driver.driver_version()[0], 13), 11, -1):  # one newer than the driver loads, and then fails
        yield from libraries.places_of(f"libcublas.so.{major}")


def _declare(loaded: Any) -> None:
    for name, types in (_SIGNATURES | dict.fromkeys(_HOT)).items():
        getattr(loaded, name).argtypes = types
    loaded.cublasGetStatusString.restype = ctypes.c_char_p


@functools.cache
def library() -> tuple[Any, str]:
    return libraries.load("cuBLAS", _candidates(), _declare, "product", _PACKAGES)


def said(status: int) -> str:
    return f"status {status} ({library()[0].cublasGetStatusString(status).decode()})"


def workspace_size(gpu: Any) -> int:
    """The bytes that NVIDIA recommends, unless those are much of the GPU's memory."""
    recommended = (32 if int(gpu.architecture.removeprefix("sm_")) >= 90 else 4) << 20
    return min(recommended, gpu.memory_info()[1] // 64)


def start(gpu: Any) -> Addresses | None:
    """None if there is no cuBLAS to use."""
    loaded, handle = library()[0], c_void_p()
    if loaded is None:
        return None
    if status := gpu.call(loaded.cublasCreate_v2, ctypes.byref(handle)):  # it needs memory that the pool may hold
        gpu.empty_cache()
        status = gpu.call(loaded.cublasCreate_v2, ctypes.byref(handle))
    if status := status or gpu.call(loaded.cublasSetMathMode, handle, _NO_REDUCED_PRECISION):
        message = f"cuBLAS failed to start with {said(status)}, so ndgrad uses its own product"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None
    pointers = handle, *[getattr(loaded, name) for name in _HOT]
    return Addresses(*[ctypes.cast(each, c_void_p).value or 0 for each in pointers])
