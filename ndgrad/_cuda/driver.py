"""Finds PyCUDA, the driver and nvcc on first use, and opens GPUs."""

import ctypes
import functools
import importlib
import os
import re
import sys
import threading
import warnings
from pathlib import Path
from typing import Any

from ndgrad._base.errors import MXNetError
from ndgrad._core.device import Device, provide_gpus

FORKED = "CUDA cannot be used in a process that was forked after its parent used CUDA; use the 'spawn' start method"
_FAMILIES = """elementwise layout reduce product index sort random matmul epilogues linalg conv pool softmax norm
attention rnn boxes ctc sparse"""
_NOT_INITIALIZED, _STUB_LIBRARY, _NO_DEVICE = 3, 34, 100  # the driver's statuses

_lock = threading.RLock()
_owner: int | None = None  # the process that started CUDA
_has_explained = False


def driver_version() -> tuple[int, int]:
    """The latest CUDA that the driver runs. PyCUDA would crash on a stub, which has no text for its errors."""
    version = ctypes.c_int()
    if ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version)) == _STUB_LIBRARY:
        raise MXNetError("libcuda.so.1 is the toolkit's stub, not a driver; take its folder off LD_LIBRARY_PATH")
    return version.value // 1000, version.value % 1000 // 10


def nvcc_path() -> str:
    """The first on PATH, in CUDA_HOME, or in NVIDIA's wheels."""
    import shutil

    homes = [Path(each) for each in map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")) if each]
    homes += [home for folder in sys.path for home in sorted(Path(folder, "nvidia").glob("cu[0-9]*"), reverse=True)]
    found = shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(str(each / "bin") for each in homes))
    if found is None:
        raise MXNetError(
            "nvcc, which compiles the kernels, is not on PATH or in CUDA_HOME; install the CUDA toolkit, or ndgrad "
            "with its extra, as 'ndgrad[gpu]'"
        )
    return found


def nvcc_version() -> tuple[int, int]:
    from pycuda import compiler

    try:
        said = compiler.get_nvcc_version(nvcc_path())
    except OSError as error:
        raise MXNetError(f"nvcc does not run ({error})") from None
    if not (found := re.search(r"release (\d+)\.(\d+)", said)):
        raise MXNetError(f"nvcc --version names no release, but says {said!r}")
    return int(found[1]), int(found[2])


def _initialize(driver: Any) -> None:
    runs, compiles = driver_version()[0], nvcc_version()[0]
    if compiles > runs:
        raise MXNetError(f"nvcc makes code for CUDA {compiles}, but the NVIDIA driver runs only up to CUDA {runs}")
    try:
        driver.init()
    except driver.Error as error:
        status, advice = ctypes.CDLL("libcuda.so.1").cuInit(0), ""  # PyCUDA's errors carry no status
        if status == _NO_DEVICE and "CUDA_VISIBLE_DEVICES" in os.environ:
            advice = f"; CUDA_VISIBLE_DEVICES is {os.environ['CUDA_VISIBLE_DEVICES']!r}"
        elif status == _NOT_INITIALIZED:  # perhaps another library started CUDA
            advice = f"; note that {FORKED}"
        raise MXNetError(f"the NVIDIA driver found no usable GPU ({error}){advice}") from None


def start() -> Any:
    """PyCUDA's driver module, ready for use, or an MXNetError that says what is missing."""
    global _owner
    if _owner not in (None, os.getpid()):
        raise MXNetError(FORKED)
    try:
        import pycuda  # noqa: F401
    except ImportError:
        raise MXNetError("PyCUDA is not installed; install ndgrad with its extra, as 'ndgrad[gpu]'") from None
    try:
        from pycuda import driver
    except ImportError as error:
        raise MXNetError(f"PyCUDA cannot load the NVIDIA driver ({error})") from None
    if _owner is None:
        _initialize(driver)
        _owner = os.getpid()
    return driver


def _driver_sees_gpus() -> bool:
    found = ctypes.c_int()
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return library.cuInit(0) == 0 and library.cuDeviceGetCount(ctypes.byref(found)) == 0 and found.value > 0


def count() -> int:
    """Programs choose the CPU when it is 0, so if the driver sees a GPU, it says once why that is unusable."""
    global _has_explained
    try:
        return start().Device.count()
    except MXNetError as error:
        cause = str(error)
    if not _has_explained and _owner is None:
        _has_explained = True
        if _driver_sees_gpus():
            warnings.warn(f"this machine has a GPU that ndgrad cannot use: {cause}", RuntimeWarning, stacklevel=3)
    return 0


def kernels() -> dict[str, Any]:
    """The kernel of each primitive. Loading them needs no CUDA."""
    for family in _FAMILIES.split():
        importlib.import_module(f"ndgrad._cuda.{family}")
    return importlib.import_module("ndgrad._cuda.launch").KERNELS


@functools.cache
def _opened(number: int) -> Device:
    driver = start()
    from ndgrad._cuda.gpu import Gpu  # from now on, a forked child is refused
    from ndgrad._cuda.graphs import Graphs

    if not 0 <= number < driver.Device.count():
        raise MXNetError(f"there are {driver.Device.count()} GPU(s), numbered from 0")
    try:
        return Gpu(driver, number, kernels(), Graphs)
    except driver.Error as error:
        raise MXNetError(f"the NVIDIA driver cannot open it ({error})") from None


def _open(number: int) -> Device:
    try:
        if _owner not in (None, os.getpid()):  # another thread may have held the lock at the fork
            raise MXNetError(FORKED)
        with _lock:
            return _opened(number)
    except MXNetError as error:
        raise MXNetError(f"cannot use gpu({number}): {error}") from None


provide_gpus(_open)
