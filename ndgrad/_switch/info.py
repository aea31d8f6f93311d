"""`python -m ndgrad info`: what this installation runs on, and why a GPU is unusable."""

import importlib.metadata
import os
import platform
import textwrap
import warnings
from collections.abc import Iterator

import numpy

import ndgrad
from ndgrad import nd, runtime
from ndgrad._base.errors import MXNetError
from ndgrad._cpu.loops import SUPPORTED
from ndgrad._cuda import driver

_Lines = Iterator[tuple[str, str]]
_SETTINGS = "NDGRAD_", "OMP_", "GOMP_", "NVCC_", "CUDA_VISIBLE_DEVICES"
_INDENT = 17


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _host() -> _Lines:
    yield "ndgrad", f"{ndgrad.__version__}, in {os.path.dirname(ndgrad.__file__)}"
    yield "Python", f"{platform.python_version()}, on {platform.platform()}"
    yield "NumPy", numpy.__version__
    for package in "PyCUDA", "mpi4py":
        yield package, _version(package)
    yield "instruction set", f"{runtime.instruction_set()} (this processor runs {', '.join(SUPPORTED)})"
    yield "dot products", ", ".join(runtime.dot_products()) or "none"
    yield "threads", f"{runtime.thread_count()}, {'with' if runtime.has_openmp() else 'built without'} OpenMP"
    if settings := sorted(f"{name}={value!r}" for name, value in os.environ.items() if name.startswith(_SETTINGS)):
        yield "settings", "\n".join(settings)


def _trial(number: int) -> str:
    """Only running a kernel shows that the compiler, the driver and the device suit each other."""
    from ndgrad._cuda import cublas, cudnn, matmul

    ones = nd.ones(2, ndgrad.gpu(number))
    if (found := ones.asnumpy().tolist()) != [1, 1]:
        raise MXNetError(f"a kernel that writes ones gave {found}")
    free, total = ndgrad.context.gpu_memory_info(number)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        is_used = matmul.uses_cublas(ones)
        cause = str(caught[-1].message) if caught and not is_used else cublas.library()[1]
        cause += f"\n{cudnn.library()[1]}"
    return f"usable, with {free / 2**30:.1f} of {total / 2**30:.1f} GiB free\n{cause}"


def _gpus() -> _Lines:
    try:
        cuda = driver.start()
    except MXNetError as error:
        yield "GPU", f"unusable: {error}"
        return
    yield "NVIDIA driver", "for CUDA {}.{}".format(*driver.driver_version())
    yield "nvcc", "{}.{}, at {}".format(*driver.nvcc_version(), driver.nvcc_path())
    for number in range(cuda.Device.count()):
        device = cuda.Device(number)
        yield f"gpu({number})", "{}, compute capability {}.{}".format(device.name(), *device.compute_capability())
        try:
            yield "", _trial(number)
        except MXNetError as error:
            yield "", f"unusable: {error}"


def info() -> None:
    for lines in _host(), _gpus():
        for label, text in lines:
            print(label.ljust(_INDENT) + textwrap.indent(text, " " * _INDENT).strip(), flush=True)
