"""Loss scaling, which keeps small gradients within the range of float16.

Each gradient buffer remembers the scale of the backward pass that filled it. So whichever Trainer steps it divides by
the right number, also where one loss serves several, or where some losses are not scaled.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue, MXNetError
from ndgrad._core import engine
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad._core.calls import record_call
from ndgrad._core.composite import is_sparse
from ndgrad._core.replay import restart
from ndgrad._primitives.layout import widened
from ndgrad._primitives.loss import LOSS_SCALE, LossScale

_LEAST_SCALE = 2.0**-14


class LossScaler:
    """The scale halves after a step that overflowed, and doubles after 2,000 that did not. Programs that MXNet ran
    read and set the attributes with an underscore."""

    def __init__(self) -> None:
        self._loss_scale = self._next_loss_scale = 2.0**16
        self._max_loss_scale, self._scale_seq_len, self._unskipped = 2.0**24, 2000, 0

    @property
    def loss_scale(self) -> float:
        """What `scale_loss` multiplies by."""
        return self._loss_scale

    def has_overflow(self, params: Iterable[Any]) -> bool:
        """Whether a gradient of these parameters is not finite. The scale adapts to the answer."""
        overflows = not _are_finite([x for each in params if each.grad_req != "null" for x in each.list_grad()])
        self._adapt(overflows)
        return overflows

    def _adapt(self, overflows: bool) -> None:
        if overflows and self._loss_scale <= _LEAST_SCALE:
            raise MXNetError(
                f"the gradients are not finite even with a loss scale of {self._loss_scale:g}, so the forward pass "
                "overflows or the model has diverged; try bfloat16, or put the layer at fault in fp32_ops"
            )
        self._unskipped = 0 if overflows else self._unskipped + 1
        if overflows:
            self._loss_scale /= 2
        elif self._unskipped >= self._scale_seq_len:
            self._loss_scale, self._unskipped = min(2 * self._loss_scale, self._max_loss_scale), 0
        self._next_loss_scale = self._loss_scale

    def _state(self) -> list[float]:
        return [float(self._loss_scale), self._unskipped]

    @staticmethod
    def _checked(state: Any) -> tuple[float, int]:
        match state:
            case [float() as scale, int() as unskipped] if 0 < scale < float("inf") and unskipped >= 0:
                return scale, unskipped
        raise InvalidValue(f"the states are damaged: the loss scale is {str(state)[:100]}")

    def _resume(self, scale: float, unskipped: int) -> None:
        self._loss_scale, self._next_loss_scale, self._unskipped = scale, scale, unskipped


def _are_finite(gradients: Sequence[Any]) -> bool:
    by_context: dict[Any, list[NDArray]] = {}
    for each in gradients:
        by_context.setdefault(each.context, []).append(each.data if is_sparse(each) else as_nd(each))
    return all(nd.multi_all_finite(*arrays, num_arrays=len(arrays)) for arrays in by_context.values())


class Scale(NamedTuple):
    value: float = 1.0
    scaler: Any = None


_SCALES: dict[int, Scale] = {}  # by the id of each buffer that has had one


def is_in_use() -> bool:
    return LossScale.is_in_use


def scale_of(buffer: NDArray) -> Scale:
    return _SCALES.get(id(buffer)) or Scale()


def set_scale(buffer: NDArray, scale: Scale) -> None:
    if id(buffer) not in _SCALES:
        if scale == Scale():
            return
        weakref.finalize(buffer, _SCALES.pop, id(buffer))
    _SCALES[id(buffer)] = scale


def _rescale(buffer: Any, value: float) -> None:
    if (scale := scale_of(buffer)).value != value:
        with autograd.pause():
            buffer *= value / scale.value
        set_scale(buffer, scale._replace(value=value))


def _before_filling(buffers: list[tuple[NDArray, bool]]) -> None:
    scale = Scale(LOSS_SCALE.value, LOSS_SCALE.scaler)
    for buffer, adds in buffers:
        if adds:  # what it holds may have another scale
            _rescale(buffer, scale.value)
        set_scale(buffer, scale)


@contextlib.contextmanager
def _backward_pass() -> Iterator[Callable[[list[tuple[NDArray, bool]]], None]]:
    outer = LOSS_SCALE.value, LOSS_SCALE.scaler
    LOSS_SCALE.value, LOSS_SCALE.scaler = Scale()
    try:
        yield _before_filling
    finally:
        LOSS_SCALE.value, LOSS_SCALE.scaler = outer


def start() -> None:
    if not LossScale.is_in_use:
        LossScale.is_in_use = True
        engine.surround_passes(_backward_pass)
        restart()  # a program may hold the gradient of a loss layer


def scaled(loss: NDArray, scaler: LossScaler) -> NDArray:
    """In at least float32. Backward learns the scale as it passes."""
    scale = Scale(float(scaler.loss_scale), scaler)

    def backward(gradients: dict[int, NDArray], request: engine.Request) -> list[NDArray]:
        LOSS_SCALE.value, LOSS_SCALE.scaler = scale
        return [gradients[0]]

    start()
    with autograd.record(autograd.is_training()):
        product = widened(as_nd(loss)) * scale.value
        return like(record_call((product,), [product], backward)[0], loss)


def unscale(buffers: Iterable[Any]) -> None:
    for each in buffers:
        _rescale(each, 1.0)


def common_scale(buffers: Sequence[NDArray]) -> Scale:
    """That of all of them. If they differ, they are unscaled."""
    scales = {scale_of(each) for each in buffers}
    if len(scales) == 1:
        return scales.pop()
    unscale(buffers)
    return Scale(1.0, next((each.scaler for each in scales if each.scaler), None))


def skips_step(buffers: Sequence[NDArray], own: LossScaler | None, scale: Scale) -> bool:
    """Whether they have overflowed. A Trainer's `own` scaler adapts, and another's that scaled them backs off."""
    overflows = not _are_finite(buffers)
    if own:
        own._adapt(overflows)
    if overflows and scale.scaler not in (None, own):
        scale.scaler._adapt(True)
    return overflows
