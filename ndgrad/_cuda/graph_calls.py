"""The driver's calls for CUDA graphs, which PyCUDA lacks. Each needs the GPU's context."""

import ctypes
import functools
from ctypes import byref, c_int, c_uint64, c_void_p
from typing import Any

from ndgrad._base.errors import MXNetError

NON_BLOCKING = 1  # a stream's flag; capturing on any other would forbid the default stream to every thread
_RELAXED = 2  # the mode of capture that lets other threads allocate
_OUT_OF_MEMORY = 2  # a status
_SIGNATURES = dict(
    cuStreamBeginCapture_v2=(c_void_p, c_int),
    cuStreamEndCapture=(c_void_p, c_void_p),
    cuGraphInstantiateWithFlags=(c_void_p, c_void_p, c_uint64),
    cuGraphLaunch=(c_void_p, c_void_p),
    cuGraphDestroy=(c_void_p,),
    cuGraphExecDestroy=(c_void_p,),
)


@functools.cache
def library() -> Any:
    loaded = ctypes.CDLL("libcuda.so.1")
    for name, types in _SIGNATURES.items():
        getattr(loaded, name).argtypes = types
    return loaded


def _check(status: int, doing: str) -> None:
    if status:
        raise MXNetError(f"the driver failed with status {status} to {doing} a CUDA graph")


def begin_capture(stream: int) -> None:
    _check(library().cuStreamBeginCapture_v2(stream, _RELAXED), "capture")


def end_capture(stream: int) -> int | None:
    """The handle of an executable graph, or None if the driver makes none of what was captured."""
    graph, executable = c_void_p(), c_void_p()
    if library().cuStreamEndCapture(stream, byref(graph)):
        return None
    status = library().cuGraphInstantiateWithFlags(byref(executable), graph, 0)
    library().cuGraphDestroy(graph)
    return None if status else executable.value


def launch(executable: int, stream: int, out_of_memory: type[Exception]) -> None:
    """The first launch takes memory. PyCUDA's error for the lack of that has the pool give some back."""
    if (status := library().cuGraphLaunch(executable, stream)) == _OUT_OF_MEMORY:
        raise out_of_memory("out of memory for a CUDA graph")
    _check(status, "launch")


def destroy(executable: int) -> None:
    """The driver waits with that until its launches are done."""
    library().cuGraphExecDestroy(executable)
