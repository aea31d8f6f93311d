"""Convolution by cuDNN, through ctypes. Each pass's first call in a dtype is checked against ours.

Each pass has one algorithm, which repeats to the bit and only multiplies and adds. Those by Winograd's method or a
Fourier transform would let one element's size, or its NaN, reach another's result.
"""

import ctypes
import functools
import threading
import warnings
from collections.abc import Callable
from ctypes import c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import MXNetError, OutOfMemory
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import NARROW_FLOATS, compute_dtype
from ndgrad._core.host import from_host, to_numpy
from ndgrad._core.views import reshaped
from ndgrad._cuda import cublas, driver, libraries
from ndgrad._cuda.launch import address_of, empty, gpu_under, strides_of
from ndgrad._cuda.matmul import allows_tf32, has_bfloat16

Own = Callable[[NDArray, NDArray, NDArray, Any], None]  # a pass of ours, on `x`, `w`, `y` and the geometry


class Pass(NamedTuple):
    name: str
    order: tuple[int, int, int]  # in which it takes `x`, `w` and `y`; the result comes last


FORWARD = Pass("Forward", (0, 1, 2))
INPUT_GRAD = Pass("BackwardData", (1, 2, 0))
WEIGHT_GRAD = Pass("BackwardFilter", (0, 2, 1))

# cuDNN's own numbers.
_ALGORITHM = 1  # IMPLICIT_PRECOMP_GEMM for the forward pass, and ALGO_1 for the others
_DATA_TYPES = dict(float32=0, float64=1, float16=2, bfloat16=9)
_NCHW, _CROSS_CORRELATION = 0, 1
_TF32_MATH, _TENSOR_CORE_MATH, _FMA_MATH = 0, 1, 3
_REFUSED = range(2000, 4000)  # BAD_PARAM, NOT_SUPPORTED and their kinds, after which nothing has run

_MOST_WORKSPACE = 1 << 30
_DESCRIPTORS = "Tensor", "Filter", "Tensor", "Convolution"
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "GetErrorString": (c_int,),
    "Create": (c_void_p,),
    "SetStream": (c_void_p, c_void_p),
    **{f"Create{kind}Descriptor": (c_void_p,) for kind in _DESCRIPTORS},
    "SetTensorNdDescriptor": (c_void_p, c_int, c_int, c_void_p, c_void_p),
    "SetFilterNdDescriptor": (c_void_p, c_int, c_int, c_int, c_void_p),
    "SetConvolutionNdDescriptor": (c_void_p, c_int, c_void_p, c_void_p, c_void_p, c_int, c_int),
    "SetConvolutionGroupCount": (c_void_p, c_int),
    "SetConvolutionMathType": (c_void_p, c_int),
}
for _each in FORWARD, INPUT_GRAD, WEIGHT_GRAD:
    _SIGNATURES[f"GetConvolution{_each.name}WorkspaceSize"] = (*[c_void_p] * 5, c_int, c_void_p)
    _SIGNATURES[f"Convolution{_each.name}"] = (*[c_void_p] * 7, c_int, c_void_p, c_size_t, *[c_void_p] * 3)
_lock = threading.RLock()  # a GPU has one set of descriptors


def _declare(loaded: Any) -> None:
    for name, types in _SIGNATURES.items():
        getattr(loaded, f"cudnn{name}").argtypes = types
    loaded.cudnnGetErrorString.restype, loaded.cudnnGetCudartVersion.restype = ctypes.c_char_p, c_size_t
    if (needs := loaded.cudnnGetCudartVersion() // 1000) > driver.driver_version()[0]:
        raise OSError(f"it needs a driver for CUDA {needs}")


@functools.cache
def library() -> tuple[Any, str]:
    cublas.library()  # cuDNN looks for that among what is loaded
    package = "the package nvidia-cudnn-cu13, or for CUDA 12 nvidia-cudnn-cu12,"
    return libraries.load("cuDNN", libraries.places_of("libcudnn.so.9"), _declare, "convolution", package)


def _said(status: int) -> str:
    return f"status {status} ({library()[0].cudnnGetErrorString(status).decode()})"


def _ints(numbers: tuple[int, ...]) -> Any:
    return (c_int * len(numbers))(*numbers)


class _Handle:
    """Its methods give cuDNN's status, and need the GPU's context."""

    def __init__(self, loaded: Any) -> None:
        self._library, self._handle, self._stream = loaded, c_void_p(), 0
        self._descriptors = [c_void_p() for _ in _DESCRIPTORS]

    def _call(self, name: str, *args: Any) -> int:
        return getattr(self._library, f"cudnn{name}")(*args)

    def start(self) -> int:
        status = self._call("Create", ctypes.byref(self._handle))
        for kind, each in zip(_DESCRIPTORS, self._descriptors, strict=True):
            status = status or self._call(f"Create{kind}Descriptor", ctypes.byref(each))
        return status

    def describe(self, x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> int:
        (stride, pad, dilate, groups), (images, filters, outputs, convolution) = geometry, self._descriptors
        stored, rank = _DATA_TYPES[x.dtype.__name__], x.ndim
        summed = _DATA_TYPES[compute_dtype(x.dtype).__name__]
        math = _TF32_MATH if x.dtype is numpy.float32 and allows_tf32() else _FMA_MATH
        steps = map(_ints, (pad, stride, dilate))
        return (
            self._call("SetTensorNdDescriptor", images, stored, rank, _ints(x.shape), _ints(strides_of(x)))
            or self._call("SetTensorNdDescriptor", outputs, stored, rank, _ints(y.shape), _ints(strides_of(y)))
            or self._call("SetFilterNdDescriptor", filters, stored, _NCHW, rank, _ints(w.shape))
            or self._call("SetConvolutionNdDescriptor", convolution, rank - 2, *steps, _CROSS_CORRELATION, summed)
            or self._call("SetConvolutionGroupCount", convolution, groups)
            or self._call(
                "SetConvolutionMathType", convolution, _TENSOR_CORE_MATH if x.dtype in NARROW_FLOATS else math
            )
        )

    def measure(self, kind: Pass, nbytes: c_size_t) -> int:
        first, second, result = (self._descriptors[at] for at in kind.order)
        described = self._handle, first, second, self._descriptors[3], result
        return self._call(f"GetConvolution{kind.name}WorkspaceSize", *described, _ALGORITHM, ctypes.byref(nbytes))

    def convolve(self, kind: Pass, arrays: tuple[NDArray, ...], workspace: NDArray, stream: int) -> int:
        if stream != self._stream and (status := self._call("SetStream", self._handle, stream)):
            return status
        self._stream = stream
        first, second, result = ((self._descriptors[at], address_of(arrays[at])) for at in kind.order)
        scalar = ctypes.c_double if arrays[0].dtype is numpy.float64 else ctypes.c_float
        inputs = self._handle, ctypes.byref(scalar(1)), *first, *second, self._descriptors[3], _ALGORITHM
        scratch = address_of(workspace), workspace.size
        return self._call(f"Convolution{kind.name}", *inputs, *scratch, ctypes.byref(scalar(0)), *result)


def _handle(gpu: Any) -> _Handle | None:
    if "cudnn" not in gpu.cache:
        handle = None if library()[0] is None else _Handle(library()[0])
        if handle and (status := _retried(gpu, handle.start)):
            message = f"cuDNN failed to start with {_said(status)}, so ndgrad uses its own convolution"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            handle = None
        gpu.cache["cudnn"] = handle
    return gpu.cache["cudnn"]


def _retried(gpu: Any, function: Callable[..., int], *args: Any) -> int:
    """cuDNN may need memory that the pool holds."""
    status = gpu.call(function, *args)
    if status == 0 or status in _REFUSED:
        return status
    gpu.empty_cache()
    return gpu.call(function, *args)


def _run(gpu: Any, handle: _Handle, kind: Pass, arrays: tuple[NDArray, ...], geometry: Any) -> int:
    if arrays[0].ndim == 3:  # it has no convolution along a single axis
        arrays = tuple([reshaped(each, (*each.shape[:2], 1, each.shape[2])) for each in arrays])
        geometry = (1, *geometry[0]), (0, *geometry[1]), (1, *geometry[2]), geometry[3]
    nbytes = c_size_t()
    if status := gpu.call(handle.describe, *arrays, geometry) or gpu.call(handle.measure, kind, nbytes):
        return status
    if nbytes.value > _MOST_WORKSPACE:
        return _REFUSED.start
    try:
        workspace = empty((nbytes.value,), arrays[0], numpy.uint8)
    except OutOfMemory:
        return _REFUSED.start
    return _retried(gpu, handle.convolve, kind, arrays, workspace, gpu.stream_for_launch().handle)


def _agrees(gpu: Any, handle: _Handle, kind: Pass, own: Own, like: NDArray, geometry: Any) -> bool:
    """On small whole numbers, which every order of adding gets exactly."""

    def sample(*shape: int) -> NDArray:
        return from_host(numpy.arange(numpy.prod(shape)).reshape(shape) ** 2 % 7 - 2, like.dtype, like.context)

    if like.dtype.__name__ == "bfloat16" and not has_bfloat16(gpu):
        return False
    geometry, result = type(geometry)((1, 2), (1, 0), (1, 1), 1), kind.order[-1]
    ours, theirs = ((sample(2, 8, 5, 6), sample(16, 8, 3, 2), sample(2, 16, 5, 3)) for _ in range(2))
    own(*ours, geometry)
    status = _run(gpu, handle, kind, theirs, geometry)
    if status == 0 and numpy.array_equal(to_numpy(theirs[result]), to_numpy(ours[result])):
        return True
    problem = f"fails with {_said(status)} in" if status else "differs from ndgrad's own"
    message = f"cuDNN {problem} {like.dtype.__name__} convolution ({kind.name}) on {like.context}, so ours is used"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
    return False


def _suits(arrays: tuple[NDArray, ...], geometry: Any) -> bool:
    """cuDNN counts in 32 bits, and its tensor cores read 16 bytes at a time."""
    largest = max(*[each.size for each in arrays], *geometry.stride, *geometry.pad, *geometry.dilate)
    return largest < 2**31 and not any(address_of(each) % 16 for each in arrays)


def run(kind: Pass, own: Own, x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    """By cuDNN if it is there and takes these arrays, and otherwise by `own`."""
    gpu, status, key = gpu_under(x), _REFUSED.start, ("cudnn", kind, x.dtype)
    gpu.check_usable()  # a forked child could wait for ever for the lock
    with _lock:
        if (handle := _handle(gpu)) and _suits((x, w, y), geometry):
            if key not in gpu.cache:
                gpu.cache[key] = _agrees(gpu, handle, kind, own, x, geometry)
            status = _run(gpu, handle, kind, (x, w, y), geometry) if gpu.cache[key] else status
    if status in _REFUSED:
        own(x, w, y, geometry)
    elif status:
        raise MXNetError(f"cuDNN failed with {_said(status)} on {x.context}; NDGRAD_CUDNN=0 turns it off")
