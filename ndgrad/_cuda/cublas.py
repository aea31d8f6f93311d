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
    cublasSetStream_v2=(c_void_p, c_void_p),
    cublasSetMathMode=(c_void_p, c_int),
    cublasGemmStridedBatchedEx=None,
    cublasGemmBatchedEx=None,
)
_NO_REDUCED_PRECISION = 16  # so that float16 adds up in float32 throughout; TF32 is off unless a call asks for it
_PACKAGES = "the package nvidia-cublas, or for CUDA 12 nvidia-cublas-cu12,"


class Addresses(NamedTuple):
    handle: int
    strided_product: int
    listed_product: int


def _candidates() -> Iterator[str]:
    for major in range(min(driver.driver_version()[0], 13), 11, -1):  # one newer than the driver loads, and then fails
        yield from libraries.places_of(f"libcublas.so.{major}")


def _declare(loaded: Any) -> None:
    for name, types in _SIGNATURES.items():
        getattr(loaded, name).argtypes = types
    loaded.cublasGetStatusString.restype = ctypes.c_char_p


@functools.cache
def library() -> tuple[Any, str]:
    return libraries.load("cuBLAS", _candidates(), _declare, "product", _PACKAGES)


def said(status: int) -> str:
    return f"status {status} ({library()[0].cublasGetStatusString(status).decode()})"


def start(gpu: Any) -> Addresses | None:
    """A handle on the GPU's stream, or None if there is no cuBLAS to use."""
    loaded, handle = library()[0], c_void_p()
    if loaded is None:
        return None
    if status := gpu.call(loaded.cublasCreate_v2, ctypes.byref(handle)):  # it needs memory that the pool may hold
        gpu.empty_cache()
        status = gpu.call(loaded.cublasCreate_v2, ctypes.byref(handle))
    status = status or gpu.call(loaded.cublasSetStream_v2, handle, gpu.stream_handle)
    if status := status or gpu.call(loaded.cublasSetMathMode, handle, _NO_REDUCED_PRECISION):
        message = f"cuBLAS failed to start with {said(status)}, so ndgrad uses its own product"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None
    pointers = handle, loaded.cublasGemmStridedBatchedEx, loaded.cublasGemmBatchedEx
    return Addresses(*[ctypes.cast(each, c_void_p).value or 0 for each in pointers])
