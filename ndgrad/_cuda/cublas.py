"""cuBLAS through ctypes. Each dtype's first product on a GPU is checked against ours."""

import ctypes
import functools
import itertools
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from ctypes import c_int, c_longlong, c_void_p
from pathlib import Path
from typing import Any

import numpy

from ndgrad._base.errors import MXNetError
from ndgrad._core.array import NDArray
from ndgrad._core.host import from_host, to_numpy
from ndgrad._core.views import permuted
from ndgrad._cuda import driver, gemm
from ndgrad._cuda.launch import address_of, gpu_under, strides_of

_MATRIX = (c_void_p, c_int, c_int, c_longlong)  # address, type, leading dimension, batch stride
_SIGNATURES = dict(
    cublasGetStatusString=(c_int,),
    cublasCreate_v2=(c_void_p,),
    cublasSetStream_v2=(c_void_p, c_void_p),
    cublasSetMathMode=(c_void_p, c_int),
    cublasGemmStridedBatchedEx=(c_void_p, *[c_int] * 5, c_void_p, *_MATRIX * 2, c_void_p, *_MATRIX, *[c_int] * 3),
)
_NO_REDUCED_PRECISION = 16  # so that float16 adds up in float32 throughout; TF32 is off by default
_ANY_ALGORITHM, _NOT_SUPPORTED = -1, 15
# The storage type, the compute type, and a one and a zero of the latter.
_TYPES: dict[type, tuple[int, int, Any, Any]] = {
    dtype: (storage, compute, ctypes.pointer(scalar(1)), ctypes.pointer(scalar(0)))
    for dtype, storage, compute, scalar in [
        (numpy.float32, 0, 68, ctypes.c_float),
        (numpy.float64, 1, 70, ctypes.c_double),
        (numpy.float16, 2, 68, ctypes.c_float),
    ]
}
_PACKAGES = "the package nvidia-cublas, or for CUDA 12 nvidia-cublas-cu12,"
_lock = threading.RLock()  # a handle has one workspace, which the calls of two threads would share


def _candidates() -> Iterator[str]:
    for major in range(min(driver.driver_version()[0], 13), 11, -1):  # one newer than the driver loads, and then fails
        name = f"libcublas.so.{major}"
        for folder in sys.path:
            yield from map(str, sorted(Path(folder, "nvidia").glob(f"*/lib/{name}")))
        yield name


@functools.cache
def library() -> tuple[Any, str]:
    """The library and where it is from, or None and why."""
    chosen = os.environ.get("NDGRAD_CUBLAS")
    if chosen == "0":
        return None, "cuBLAS is turned off by NDGRAD_CUBLAS=0"
    cause = f"no cuBLAS for this driver was found, so ndgrad uses its own product; {_PACKAGES} has it"
    for path in [chosen] if chosen else _candidates():
        try:
            loaded = ctypes.CDLL(path)
            for name, types in _SIGNATURES.items():
                getattr(loaded, name).argtypes = types
            loaded.cublasGetStatusString.restype = ctypes.c_char_p
            return loaded, f"cuBLAS is {path}"
        except (OSError, AttributeError) as error:
            if chosen or os.path.isabs(path):
                cause = f"ndgrad cannot load {'NDGRAD_CUBLAS' if chosen else path}, and uses its own product: {error}"
    if chosen:
        warnings.warn(cause, stacklevel=1)
    return None, cause


def _said(status: int) -> str:
    return f"status {status} ({library()[0].cublasGetStatusString(status).decode()})"


def _status(gpu: Any, function: Any, *args: Any) -> int:
    """cuBLAS needs memory that the pool may hold, and has several statuses for the lack of it."""
    status = gpu.call(function, *args)
    if status in (0, _NOT_SUPPORTED):
        return status
    gpu.empty_cache()
    return gpu.call(function, *args)


def _handle(gpu: Any) -> Any:
    if "cublas" not in gpu.cache:
        loaded, handle = library()[0], c_void_p()
        status = loaded and (
            _status(gpu, loaded.cublasCreate_v2, ctypes.byref(handle))
            or gpu.call(loaded.cublasSetStream_v2, handle, gpu.stream_handle)
            or gpu.call(loaded.cublasSetMathMode, handle, _NO_REDUCED_PRECISION)
        )
        gpu.cache["cublas"] = handle if status == 0 else None
        if status:
            message = f"cuBLAS failed to start with {_said(status)}, so ndgrad uses its own product"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
    return gpu.cache["cublas"]


def _operand(x: NDArray) -> tuple[int, int, int] | None:
    """Whether cuBLAS must transpose it, its leading dimension and its batch stride; None if it cannot read it."""
    *batch_strides, row, column = strides_of(x)
    *batch, rows, columns = x.shape
    axes = [(length, stride) for length, stride in zip(batch, batch_strides, strict=True) if length != 1]
    if any(outer != length * stride for (_, outer), (length, stride) in itertools.pairwise(axes)):
        return None
    between = axes[-1][1] if axes else 0
    readings = (rows, row, columns, column), (columns, column, rows, row)
    for transposed, (count, step, width, within) in enumerate(readings):
        leading = step if count > 1 else width
        if (width == 1 or within == 1) and width <= leading < 2**31 and between >= 0:
            return transposed, leading, between
    return None


def _call(gpu: Any, out: NDArray, a: NDArray, b: NDArray) -> int:
    """cuBLAS's status. Its matrices are column-major, so it is asked for the transpose, b' a'."""
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    matrices, left, right = out.size // (rows * columns), _operand(b), _operand(a)
    if left is None or right is None or not depth or max(rows, columns, depth, matrices) >= 2**31:
        return _NOT_SUPPORTED
    storage, compute, one, zero = _TYPES[out.dtype]
    return _status(
        gpu, library()[0].cublasGemmStridedBatchedEx, gpu.cache["cublas"], left[0], right[0], columns, rows, depth,
        one, address_of(b), storage, *left[1:], address_of(a), storage, *right[1:],
        zero, address_of(out), storage, columns, rows * columns, matrices, compute, _ANY_ALGORITHM,
    )  # fmt: skip


def _agrees(gpu: Any, like: NDArray) -> bool:
    """On small whole numbers, which every order of adding gets exactly."""

    def sample(*shape: int) -> NDArray:
        return from_host(numpy.arange(numpy.prod(shape)).reshape(shape) ** 2 % 11 - 4, like.dtype, like.context)

    a, b, theirs, ours = sample(2, 3, 5), permuted(sample(2, 7, 5), (0, 2, 1)), sample(2, 3, 7), sample(2, 3, 7)
    gemm.multiply(ours, a, b)
    if _call(gpu, theirs, a, b) == 0 and numpy.array_equal(to_numpy(theirs), to_numpy(ours)):
        return True
    message = f"cuBLAS differs from ndgrad's own {like.dtype.__name__} product on {like.context}, so ours is used"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
    return False


def is_used(like: NDArray) -> bool:
    """For the GPU and the dtype of `like`."""
    gpu, key = gpu_under(like), ("cublas", like.dtype)
    if key not in gpu.cache:
        with _lock:
            if key not in gpu.cache:
                gpu.cache[key] = _handle(gpu) is not None and _agrees(gpu, like)
    return gpu.cache[key]


def multiply(out: NDArray, a: NDArray, b: NDArray) -> bool:
    """`out = a @ b`, if cuBLAS is there and takes these layouts."""
    gpu_under(out).check_usable()  # a forked child could wait for ever for the lock
    if not is_used(out):
        return False
    with _lock:
        status = _call(gpu_under(out), out, a, b)
    if status not in (0, _NOT_SUPPORTED):
        raise MXNetError(f"cuBLAS failed with {_said(status)} on {out.context}; NDGRAD_CUBLAS=0 turns it off")
    return status == 0
