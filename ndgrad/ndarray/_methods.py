"""NDArray's methods: its own, and those that are operators."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy

from ndgrad import autograd
from ndgrad._base.errors import REPORTED, InvalidType, InvalidValue, report
from ndgrad._core import dlpack, engine, extracts, masks, write
from ndgrad._core.array import NDArray, as_nd, as_numpy, define_member, define_special
from ndgrad._core.device import device_of
from ndgrad._core.host import to_numpy, untouched_zeros, wait_for
from ndgrad._core.operator import published
from ndgrad._core.subscripts import only_number
from ndgrad._core.watch import is_watched, watched
from ndgrad._ops.arguments import as_context, device
from ndgrad._ops.registry import OPERATORS, methods
from ndgrad._ops.shared import indexing
from ndgrad._ops.shared.pending import BACKLOG
from ndgrad._ops.shared.storage import DENSE, zeros_stored_as
from ndgrad._primitives import layout
from ndgrad.context import Context, cpu
from ndgrad.ndarray import _exchange, _pickle

Function = TypeVar("Function", bound=Callable[..., Any])
_LEAST_UNTOUCHED = 1 << 14  # elements of a gradient that is worth pages of its own


def method(function: Function) -> Function:
    define_member(function.__name__, function)
    return function


def special(function: Function) -> Function:
    define_special(function.__name__.strip("_"), function)
    return function


for _name, _operator in methods().items():
    define_member(_name, _operator)
define_member("to_dlpack_for_read", _exchange.to_dlpack_for_read)
define_member("to_dlpack_for_write", _exchange.to_dlpack_for_write)
define_special("getitem", indexing.getitem((1,)))
define_special("setitem", indexing.setitem)
define_special("check_setitem", extracts.check_setitem)
define_member("stype", "default")
define_member("__reduce__", _pickle.reduce)
define_member("__setstate__", _pickle.set_state)


@method
def asnumpy(self: NDArray) -> numpy.ndarray:
    """A NumPy array with a copy of the elements."""
    return to_numpy(self)


@method
def asscalar(self: NDArray) -> Any:
    """The only element, as a NumPy scalar."""
    if self.size != 1:
        raise InvalidValue(f"an array of shape {self.shape} is not a scalar")
    return to_numpy(self).flat[0]


@method
def astype(self: NDArray, dtype: Any, copy: bool = True) -> NDArray:
    """The elements as `dtype`. With `copy=False`, the array itself if it has that dtype."""
    result = OPERATORS["cast"](self, dtype)
    if masks.is_from_comparisons(self) and layout.is_float(result):  # integers are how to ask for positions
        masks.derived(masks.RULES["keeps"], result, (self,))
    return self if not copy and result.dtype is self.dtype else result


@method
def copy(self: NDArray) -> NDArray:
    """A copy, which gradients flow through."""
    return OPERATORS["identity"](self)


@method
def copyto(self: NDArray, other: NDArray | Context) -> NDArray:
    """Copy into an array of the same shape, casting to its dtype, or into a new one on a context."""
    if isinstance(other, NDArray):
        extracts.check_parameter(other)
    if is_watched():
        return watched("copyto", lambda x, out: copyto(x, out), (self,), dict(out=other))
    try:
        if not isinstance(other, NDArray):
            moved = published(layout.transfer(self, device(as_context(other))), self)
            return masks.derived(masks.RULES["keeps"], moved, (self,))
        write.write(other, layout.transfer(layout.astype(self, other._type), other.context))
        masks.note_assignment(other, self, True)
    except REPORTED as error:
        raise report(error, "copyto", (self, other), {}) from None
    return other


@method
def as_in_context(self: NDArray, context: Context) -> NDArray:
    """The array itself if it is on `context`, else a copy there."""
    return self if isinstance(context, Context) and self.context == context else copyto(self, as_context(context))


@method
def as_nd_ndarray(self: NDArray) -> NDArray:
    """The same memory and history as an `nd` array."""
    return as_nd(self)


@method
def as_np_ndarray(self: NDArray) -> NDArray:
    """The same memory and history as an `np` array."""
    importlib.import_module("ndgrad.numpy")  # which gives that class its methods
    return as_numpy(self)


@method
def tostype(self: NDArray, stype: str) -> NDArray:
    """A copy in storage type `stype`: 'default', 'row_sparse' or 'csr'."""
    return OPERATORS["cast_storage"](self, stype)


@method
def wait_to_read(self: NDArray) -> None:
    """Wait until the elements are computed, which on the CPU they already are."""
    wait_for(self)


@method
def attach_grad(self: NDArray, grad_req: str = "write", stype: str | None = None) -> None:
    """Make this a variable, with zeros in `grad`. Backward will 'write' or 'add' there; 'null' undoes it.

    `stype` is the storage type of `grad`, by default the array's own.
    """
    try:
        zeros = zeros_stored_as(stype or self.stype, self.shape, self._type, self.context)
        is_plain = grad_req != "null" and zeros.stype == self.stype == DENSE
        if is_plain and self.size >= _LEAST_UNTOUCHED and device_of(self.context) is None:
            zeros = untouched_zeros(self)
        autograd.mark_variables(self, zeros if grad_req == "null" else published(zeros, self), [grad_req])
    except REPORTED as error:
        raise report(error, "attach_grad", (self, grad_req), {}) from None


@method
def backward(self: NDArray, out_grad: Any = None, retain_graph: bool = False, train_mode: bool = True) -> None:
    """Fill the `grad` of every variable behind this array. `out_grad` defaults to ones."""
    if BACKLOG.is_in_use:
        if not BACKLOG.puts_off_backward(self, out_grad):
            autograd.backward(self, out_grad, retain_graph, train_mode)
    elif out_grad is None or (isinstance(out_grad, NDArray) and out_grad.shape == self.shape):
        engine.backward([self], [out_grad], retain_graph, train_mode)
    else:
        autograd.backward(self, out_grad, retain_graph, train_mode)


@method
def detach(self: NDArray) -> NDArray:
    """A view of the same memory that the tape takes for a constant."""
    return write.detached(self)


def _check_untracked(array: NDArray, reader: str, remedy: str) -> None:
    if autograd.is_recording() and write.is_live(array):
        raise InvalidType(f"{reader} would drop this recorded array's gradient; use an ndgrad operator, or {remedy}")


@method
def __array__(self: NDArray, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
    _check_untracked(self, "NumPy", "asnumpy()")
    if copy is not False:
        return numpy.asarray(to_numpy(self), dtype)
    if device_of(self.context) is not None:
        raise InvalidValue(f"NumPy cannot read an array on {self.context} without a copy")
    if dtype is not None and numpy.dtype(dtype) != self.dtype:
        raise InvalidValue(f"cannot turn {self._type.__name__} into {numpy.dtype(dtype)} without a copy")
    return numpy.from_dlpack(self)


@method
def __dlpack__(
    self: NDArray, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
) -> Any:
    place = dlpack.place_of(self)
    wanted = place if dl_device is None else tuple(dl_device)
    if wanted != place and (wanted != dlpack.HOST or copy is False):
        raise BufferError(f"the array is on {self.context}, but DLPack device {dl_device} was asked for")
    if stream not in (None, -1) and wanted[0] != dlpack.CUDA:
        raise BufferError(f"the CPU has no streams, but stream {stream} was asked for")
    source = self if wanted == place and not copy else copyto(detach(self), self.context if wanted == place else cpu())
    return dlpack.to_capsule(source, max_version is not None and max_version[0] >= 1, source is not self)


@method
def __dlpack_device__(self: NDArray) -> tuple[int, int]:
    return dlpack.place_of(self)


def _cuda_array_interface(self: NDArray) -> dict[str, Any]:
    gpu = device_of(self.context)
    if gpu is None:
        raise AttributeError(f"an array on {self.context} has no __cuda_array_interface__")
    if self._type.__name__ == "bfloat16":
        raise AttributeError("__cuda_array_interface__ has no bfloat16; use DLPack")
    _check_untracked(self, "another library", "detach()")
    data, typestr = (dlpack.export_address(self), not self.writable), numpy.dtype(self.dtype).str
    return dict(version=3, shape=self.shape, typestr=typestr, data=data, strides=None, stream=gpu.stream.handle)


define_member("__cuda_array_interface__", property(_cuda_array_interface))


@special
def __repr__(self: NDArray) -> str:
    return f"\n{to_numpy(self)}\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"


@special
def __iter__(self: NDArray) -> Iterator[NDArray]:
    return (self[row] for row in range(len(self)))


@special
def __bool__(self: NDArray) -> bool:
    if self.size > 1:
        raise InvalidValue(f"an array of shape {self.shape} is neither true nor false")
    return self.size == 1 and bool(only_number(self))


def _only_element(array: NDArray) -> Any:
    if array.size != 1:
        raise InvalidType(f"an array of shape {array.shape} is not one number")
    return only_number(array)


@special
def __int__(self: NDArray) -> int:
    return int(_only_element(self))


@special
def __float__(self: NDArray) -> float:
    return float(_only_element(self))
