"""Kernels that may refuse an element. They note it in a flag on the GPU, and the next wait raises the error.

Only the main thread's checks are put off like that: an error of another thread's could reach the wrong one.
"""

import atexit
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import Refused
from ndgrad._core.array import NDArray
from ndgrad._core.tape import running_operator
from ndgrad._core.watch import is_watched
from ndgrad._cuda.launch import Family, address_of, assign, gpu_under, uploaded

AT_ONCE = os.environ.get("NDGRAD_GPU_WAIT") == "1"
_CLEAR = numpy.array([0, -1, 0, 0], numpy.int64).tobytes()  # a `Flag` of kernels/common.cuh


class Check(NamedTuple):
    """`error(element, length, detail)` gives the exception for what the kernel refused."""

    operator: str
    dtype: Any
    error: Callable[..., Exception]
    detail: Any


_numbers: dict[Check, int] = {}  # from 1 on
_lock = threading.Lock()


def _number_of(check: Check) -> int:
    if check not in _numbers:
        with _lock:
            _numbers.setdefault(check, len(_numbers) + 1)
    return _numbers[check]


def _failure(flag: NDArray) -> tuple[Check, Exception] | None:
    """It waits for the GPU."""
    words, gpu = numpy.empty(4, numpy.int64), gpu_under(flag)
    gpu.read(words[:1], address_of(flag))
    if not words[0]:
        return None
    gpu.read(words, address_of(flag))
    if not words[0]:  # the main thread has just cleared it
        return None
    check = list(_numbers)[words[0] - 1]
    return check, check.error(words[2:3].view(check.dtype)[0], int(words[3]), check.detail)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class _Pending:
    """A GPU's flag. Calling it is the GPU's `checks`."""

    def __init__(self, like: NDArray) -> None:
        self.flag, self._gpu = uploaded(_CLEAR, like), gpu_under(like)
        self.since_update = False  # whether a check has started since weights were last updated
        atexit.register(self._report_unseen)

    def _report_unseen(self) -> None:
        if self._gpu.checks is not None:
            self()

    def __call__(self) -> None:
        failure = None if self._gpu.is_inherited else _failure(self.flag)
        if _is_main_thread():  # to another thread, the error is raised at each wait until this one has seen it
            if failure is not None:  # in place, since CUDA graphs hold its address
                assign(self.flag, uploaded(_CLEAR, self.flag))
            self._gpu.checks = None
        if failure is not None:
            check, error = failure
            raise Refused(
                f"{check.operator or 'an index or a gradient'}: {error}. {self.flag.context} found this after the call "
                "had returned, and has skipped each optimizer's step since; NDGRAD_GPU_WAIT=1 raises it at the call"
            )


def can_wait() -> bool:
    """Whether the error of a check that starts now may come later."""
    return not AT_ONCE and _is_main_thread() and not is_watched()


def expect(gpu: Any) -> None:
    """Note that a check is under way. That comes before its launch, since an interrupt may follow that."""
    gpu.checks = gpu.cache["checks"]
    gpu.checks.since_update = True
    if recording := gpu.own_recording():
        recording.has_checks = True


def run_checked(kernels: Family, name: str, x: NDArray, check: Check, *args: Any, at_once: bool = False) -> None:
    """Run a kernel over `x`."""
    gpu, number = gpu_under(x), _number_of(check)
    if not at_once and can_wait():
        pending = gpu.cache.get("checks") or gpu.cache.setdefault("checks", _Pending(x))
        expect(gpu)
        kernels.each(name, x, x.size, (pending.flag, number), *args)
        return
    flag = uploaded(_CLEAR, x)
    kernels.each(name, x, x.size, (flag, number), *args)
    if failure := _failure(flag):
        raise failure[1]


def check_of(x: NDArray, operator: str | None, error: Callable[..., Exception], detail: Any) -> Check:
    """A program names the `operator` that it was traced from. Otherwise it is the one that is running."""
    return Check((running_operator() or "") if operator is None else operator, x.dtype, error, detail)


def guard(like: NDArray) -> NDArray | None:
    """The flag at which a kernel that updates weights must stop, or None if no check is under way."""
    pending = gpu_under(like).checks
    if pending is None:
        return None
    if _is_main_thread():
        pending.since_update = False
        return pending.flag
    pending()
    return None
