"""Loss scaling, which keeps small gradients within the range of float16.

Each gradient buffer remembers the scale of the backward pass that filled it. So whichever Trainer steps it divides by
the right number, also where one loss serves several, or where some losses are not scaled. A pass that
starts from gradients of the program's own has no known scale. Its buffers take that of their Trainer's last loss.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue, MXNetError
from ndgrad._core import engine, propagation
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad._core.calls import nearest_calls, record_call
from ndgrad._core.composite import as_dense, is_sparse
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
        self._applied = 1.0  # to a loss, since the last step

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
        self._next_loss_scale, self._applied = self._loss_scale, 1.0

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


_SCALES: dict[int, Scale | None] = {}  # by the id of each buffer that has had one; None where it is not known


def is_in_use() -> bool:
    return LossScale.is_in_use


def scale_of(buffer: NDArray, own: LossScaler | None = None) -> Scale:
    """`own` is its Trainer's."""
    return _SCALES.get(id(buffer)) or (Scale(own._applied, own) if own else Scale())


def set_scale(buffer: NDArray, scale: Scale | None) -> None:
    if id(buffer) not in _SCALES:
        weakref.finalize(buffer, _SCALES.pop, id(buffer))
    _SCALES[id(buffer)] = scale


def rescale(buffer: Any, value: float, own: LossScaler | None = None) -> None:
    if (scale := scale_of(buffer, own)).value != value:
        with autograd.pause():
            buffer *= value / scale.value
        set_scale(buffer, scale._replace(value=value))


class _Scaling:
    """On the tape, it marks a loss as scaled. Backward brings that to the scale of its pass, by a `factor`."""

    def __init__(self, scale: Scale) -> None:
        self.scale, self.factor = scale, 1.0

    def __call__(self, gradients: dict[int, NDArray], request: propagation.Request) -> list[NDArray]:
        return [gradients[0] if self.factor == 1 else gradients[0] * self.factor]


def _in_one_scale(heads: list[NDArray], head_grads: list[Any]) -> tuple[Scale | None, list[Any]]:
    """The scale of a pass, if it is known, and the head gradients that put all its heads in that scale."""
    found = [nearest_calls(each, _Scaling) for each in heads]
    if any(marks and is_bypassed for marks, is_bypassed in found):
        raise InvalidValue("a scaled loss is combined with a term that is not; combine them first, then scale")
    scalings = [each for marks, _ in found for each in marks]
    if not scalings:
        scales = {Scale() if each is None else _SCALES.get(id(each)) for each in head_grads}
        return scales.pop() if len(scales) == 1 else None, head_grads
    scale, given = scalings[0].scale, list(head_grads)
    for each in scalings:
        each.factor = scale.value / each.scale.value
    for at, (head, gradient) in enumerate(zip(heads, head_grads, strict=True)):
        if not found[at][0]:
            start = nd.ones(head.shape, head.context, head.dtype) if gradient is None else as_nd(as_dense(gradient))
            given[at] = start * (scale.value / scale_of(start if gradient is None else gradient).value)
    return scale, given


def _before_filling(scale: Scale | None, buffers: list[tuple[NDArray, bool]]) -> None:
    for buffer, adds in buffers:
        if adds and scale and _SCALES.get(id(buffer), Scale()):  # what it holds may have another scale
            rescale(buffer, scale.value)
        set_scale(buffer, scale)


@contextlib.contextmanager
def _backward_pass(heads: list[NDArray], head_grads: list[Any]) -> Iterator[tuple[list[Any], Callable[[Any], None]]]:
    (scale, head_grads), outer = _in_one_scale(heads, head_grads), LOSS_SCALE.value
    LOSS_SCALE.value = scale.value if scale else outer
    try:
        yield head_grads, functools.partial(_before_filling, scale)
    finally:
        LOSS_SCALE.value = outer


def start() -> None:
    if not LossScale.is_in_use:
        LossScale.is_in_use = True
        engine.surround_passes(_backward_pass)
        restart()  # a program may hold the gradient of a loss layer


def scaled(loss: NDArray, scaler: LossScaler) -> NDArray:
    """In at least float32."""
    scaler._applied = float(scaler.loss_scale)
    start()
    with autograd.record(autograd.is_training()):
        product = widened(as_nd(loss)) * scaler._applied
        return like(record_call((product,), [product], _Scaling(Scale(scaler._applied, scaler)))[0], loss)


def common_scale(buffers: Sequence[NDArray], own: LossScaler | None) -> Scale:
    """That of all of them. If they differ, they are unscaled."""
    scales = {scale_of(each, own) for each in buffers}
    if len(scales) == 1:
        return scales.pop()
    for each in buffers:
        rescale(each, 1.0, own)
    return Scale(1.0, next((each.scaler for each in scales if each.scaler), None))


def skips_step(buffers: Sequence[NDArray], own: LossScaler | None, scale: Scale) -> bool:
    """Whether they have overflowed. A Trainer's `own` scaler adapts, and another's that scaled them backs off."""
    overflows = not _are_finite(buffers)
    if own:
        own._adapt(overflows)
    if overflows and scale.scaler not in (None, own):
        scale.scaler._adapt(True)
    return overflows
