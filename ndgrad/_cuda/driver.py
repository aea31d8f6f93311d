"""Finds PyCUDA, the driver and nvcc on first use, and opens GPUs."""

import functools
import importlib
import os
import threading
from typing import Any

from ndgrad._core.device import Device, provide_gpus
from ndgrad._errors import MXNetError

FORKED = "CUDA cannot be used in a process that was forked after its parent used CUDA; use the 'spawn' start method"
_FAMILIES = "elementwise layout reduce product index sort random matmul linalg conv pool softmax norm updates boxes"

_lock = threading.RLock()
_owner: int | None = None  # the process that started CUDA


def _start() -> Any:
    """PyCUDA's driver module, ready for use, or an MXNetError that says what is missing."""
    global _owner
    import shutil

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
        if shutil.which("nvcc") is None:
            raise MXNetError("nvcc, which compiles the kernels, is not on PATH; install the CUDA toolkit")
        try:
            driver.init()
        except driver.Error as error:
            raise MXNetError(f"the NVIDIA driver found no usable GPU ({error})") from None
        _owner = os.getpid()
    return driver


def count() -> int:
    try:
        return _start().Device.count()
    except MXNetError:
        return 0


def kernels() -> dict[str, Any]:
    """The kernel of each primitive. Loading them needs no CUDA."""
    for family in _FAMILIES.split():
        importlib.import_module(f"ndgrad._cuda.{family}")
    return importlib.import_module("ndgrad._cuda.launch").KERNELS


@functools.cache
def _opened(number: int) -> Device:
    from ndgrad._cuda.gpu import Gpu

    driver = _start()
    if not 0 <= number < driver.Device.count():
        raise MXNetError(f"there are {driver.Device.count()} GPU(s), numbered from 0")
    try:
        return Gpu(driver, number, kernels())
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
