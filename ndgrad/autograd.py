"""Recording operators, and differentiating what was recorded. Both switches belong to the thread."""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from ndgrad._autograd.anomaly import detect_anomaly
from ndgrad._autograd.checkpoint import checkpoint
from ndgrad._autograd.derivatives import jvp, value_and_grad, vjp
from ndgrad._autograd.function import Function
from ndgrad._autograd.gradcheck import gradcheck
from ndgrad._autograd.jacobians import hessian, jacobian
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core import engine as _engine
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._core.composite import is_sparse as _is_sparse
from ndgrad._core.device import device_of as _device_of
from ndgrad._core.scopes import ModeScope as _Scope
from ndgrad._core.scopes import is_recording, is_training, set_recording, set_training
from ndgrad._core.tape import note_escape as _note_escape
from ndgrad._ops.shared.pending import BACKLOG as _BACKLOG
from ndgrad._ops.shared.pending import Pending as _Pending
from ndgrad._primitives import layout as _layout

__all__ = [
    "Function",
    "backward",
    "checkpoint",
    "detect_anomaly",
    "grad",
    "gradcheck",
    "hessian",
    "is_recording",
    "is_training",
    "jacobian",
    "jvp",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
    "value_and_grad",
    "vjp",
]

_Arrays = _NDArray | _Sequence[_NDArray]
_HeadGrads = _NDArray | _Sequence[_NDArray | None] | None


def record(train_mode: bool = True) -> _Scope:
    """A `with` block whose operators are recorded for `backward`."""
    return _Scope(True, train_mode)


def pause(train_mode: bool = False) -> _Scope:
    """A `with` block whose results are constants."""
    _note_escape()
    return _Scope(False, train_mode)


def train_mode() -> _Scope:
    """A `with` block in which Dropout, BatchNorm and their kin act as in training."""
    return _Scope(None, True)


def predict_mode() -> _Scope:
    """A `with` block in which Dropout, BatchNorm and their kin act as in inference."""
    return _Scope(None, False)


def _listed(name: str, arrays: _Any, optional: bool = False) -> list[_Any]:
    listed = list(arrays) if isinstance(arrays, list | tuple) else [arrays]
    for each in listed:
        if not isinstance(each, _NDArray) and not (optional and each is None):
            raise _InvalidType(f"{name} must be an NDArray or a list of them, got {type(each).__name__}")
    return listed


def _check_gradients(name: str, gradients: list[_Any], arrays: list[_NDArray]) -> None:
    if len(gradients) != len(arrays):
        raise _InvalidValue(f"{name}: got {len(gradients)} gradients for {len(arrays)} arrays")
    for gradient, array in zip(gradients, arrays, strict=True):
        if gradient is not None and gradient.shape != array.shape:
            raise _InvalidValue(f"{name}: a gradient of shape {gradient.shape} for an array of shape {array.shape}")


def _shaped_like(gradient: _NDArray | None, head: _NDArray) -> _NDArray | None:
    """MXNet lets a head gradient differ in its axes of length 1."""
    if gradient is None or gradient.shape == head.shape:
        return gradient
    if [length for length in gradient.shape if length != 1] != [length for length in head.shape if length != 1]:
        return gradient
    with _Scope(True, is_training()):  # create_graph may need its history
        return _layout.reshape(gradient, head.shape)


def _arrived(array: _Any) -> _Any:
    return array._dense() if isinstance(array, _Pending) else array


def _heads(name: str, heads: _Arrays, head_grads: _HeadGrads) -> tuple[list[_NDArray], list[_Any]]:
    arrays = list(map(_arrived, _listed(f"{name}: heads", heads)))
    if not arrays:
        raise _InvalidValue(f"{name}: there are no heads to differentiate")
    if head_grads is None:
        return arrays, [None] * len(arrays)
    gradients = list(map(_arrived, _listed(f"{name}: head_grads", head_grads, optional=True)))
    if len(gradients) == len(arrays):
        gradients = [_shaped_like(*pair) for pair in zip(gradients, arrays, strict=True)]
    _check_gradients(name, gradients, arrays)
    return arrays, gradients


def _adds(grad_req: str) -> bool:
    if grad_req not in ("write", "add", "null"):
        raise _InvalidValue(f"grad_req must be 'write', 'add' or 'null', got {grad_req!r}")
    return grad_req == "add"


def mark_variables(variables: _Arrays, gradients: _Arrays, grad_reqs: str | _Sequence[str] = "write") -> None:
    """Make arrays variables whose gradients go to the given buffers."""
    arrays, buffers = _listed("mark_variables: variables", variables), _listed("mark_variables: gradients", gradients)
    _check_gradients("mark_variables", buffers, arrays)
    reqs = [grad_reqs] * len(arrays) if isinstance(grad_reqs, str) else list(grad_reqs)
    if len(reqs) != len(arrays):
        raise _InvalidValue(f"mark_variables: got {len(reqs)} grad_reqs for {len(arrays)} arrays")
    adds = [_adds(req) for req in reqs]
    for array, buffer in zip(arrays, buffers, strict=True):
        if buffer._type is not array._type:
            raise _InvalidType(f"mark_variables: a {buffer._type.__name__} buffer for a {array._type.__name__} array")
        if _device_of(buffer.context) is not _device_of(array.context):
            raise _InvalidValue(f"mark_variables: a buffer on {buffer.context} for an array on {array.context}")
        if buffer is array or not buffer.writable:
            raise _InvalidValue("mark_variables: a gradient buffer must be a writable array of its own")
    for array, buffer, req, add in zip(arrays, buffers, reqs, adds, strict=True):
        _engine.mark_variable(array, None if req == "null" else buffer, add)
        if _is_sparse(array):
            array._leave_history()


def backward(
    heads: _Arrays, head_grads: _HeadGrads = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Fill the `grad` of every variable behind `heads`, then free the graph unless `retain_graph`.

    A head's gradient defaults to ones.
    """
    arrays, gradients = _heads("backward", heads, head_grads)
    for waiting in _BACKLOG.take_heads():  # the losses of a SyncBatchNorm's other devices
        more_arrays, more_gradients = _heads("backward", *waiting)
        arrays, gradients = arrays + more_arrays, gradients + more_gradients
    _engine.backward(arrays, gradients, retain_graph, train_mode)


def grad(
    heads: _Arrays,
    variables: _Arrays,
    head_grads: _HeadGrads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[_NDArray]:
    """The gradients of `heads` for `variables`, as a list of new arrays; no `grad` buffer changes.

    With `create_graph` they are recorded, and can be differentiated in turn.
    """
    arrays, gradients = _heads("grad", heads, head_grads)
    retain = create_graph if retain_graph is None else retain_graph
    wanted = _listed("grad: variables", variables)
    if any(getattr(each, "_is_bypassed", False) for each in wanted):
        raise _InvalidValue("grad: a sparse result cannot be a variable as it is; call attach_grad() on it first")
    return _engine.grad(arrays, wanted, gradients, retain, create_graph, train_mode)


_borrow(globals(), "get_symbol mx_uint NDArray NDArrayHandle string_types Symbol", starred=True)
