"""The primitives under the loss layers, whose gradient is prescribed and is not the derivative of their result."""

import threading
from collections.abc import Callable

from ndgrad._base.errors import NeedsValues
from ndgrad._core import views
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import Primitive
from ndgrad._core.kernels import is_listening
from ndgrad._core.recorder import Recorder
from ndgrad._primitives.elementwise import multiply_no_nan


class LossScale(threading.local):
    """What the loss of this thread's backward pass was multiplied by. Whatever ignores its head gradient applies it."""

    is_in_use = False  # set on the class, for all threads
    value = 1.0

    def applied_to(self, gradient: NDArray) -> NDArray:
        if self.is_in_use and (is_listening() or isinstance(device_of(gradient.context), Recorder)):
            raise NeedsValues("a loss layer's gradient follows the loss scale")
        return gradient if self.value == 1 else gradient * self.value


LOSS_SCALE = LossScale()


def _passed_on(x: NDArray, value: NDArray, slope: NDArray, weighted: bool) -> NDArray:
    if slope.shape != x.shape or value.shape != x.shape:
        raise ValueError(f"a value of shape {value.shape} and a slope of shape {slope.shape} do not fit {x.shape}")
    return views.reshaped(value, value.shape)


def _prescribed_vjp(g: NDArray, slope: NDArray, weighted: bool) -> NDArray:
    return multiply_no_nan(g, slope) if weighted else LOSS_SCALE.applied_to(slope)


# Gives `value`, and hands `x` the gradient `slope`, times the head gradient if `weighted`.
# Higher derivatives follow the history of `slope`.
prescribe = Primitive(
    "prescribe",
    view=_passed_on,
    params=("weighted",),
    vjp=dict(x=_prescribed_vjp, value=None, slope=None),
)


def _checked_vjp(g: NDArray, check: Callable[[], object]) -> NDArray:
    check()
    return g


# Gives `x`. Backward calls `check`, which may raise.
checked_in_backward = Primitive(
    "checked_in_backward",
    view=lambda x, check: views.reshaped(x, x.shape),
    params=("check",),
    vjp=dict(x=_checked_vjp),
    linear=True,
)
