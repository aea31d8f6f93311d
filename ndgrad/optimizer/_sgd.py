"""Gradient descent with one rate for all elements."""

import math
from typing import Any

from ndgrad import ndarray as nd
from ndgrad._base.types import DefaultRate
from ndgrad._core.array import NDArray
from ndgrad._primitives.updates import descend
from ndgrad.optimizer._base import Fused, Optimizer
from ndgrad.optimizer._precision import in_float32, widened, zeros


class WithMomentum(Optimizer):
    """Its state is a velocity, or None without momentum."""

    momentum: float

    def create_state(self, index: Any, weight: NDArray) -> NDArray | None:
        return zeros(weight) if self.momentum else None

    def _in_state_order(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        return pair[1], pair[0]


@Optimizer.register
class SGD(WithMomentum, Fused):
    """Stochastic gradient descent, as `nd.sgd_mom_update` states it. `lazy_update` concerns sparse gradients only."""

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update = momentum, lazy_update

    def _fused_step(self, index: Any, weight: NDArray, grad: NDArray, master: NDArray | None, state: Any) -> None:
        descend(weight, grad, master, state, None, (*self._begin_step(index), self.momentum, 0, 0), True)


@Optimizer.register
class NAG(WithMomentum):
    """SGD with Nesterov's momentum; see `nd.nag_mom_update`."""

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        rates = self._begin_named(index)
        if state is None:
            nd.sgd_update(weight, grad, out=weight, **rates)
            return
        moved = nd.nag_mom_update(weight, grad, state, momentum=self.momentum, **rates)
        if rates["wd"]:  # as in MXNet, the decay that the velocity keeps is that of the new weight
            state -= rates["lr"] * rates["wd"] * (moved - weight)
        moved.copyto(weight)


@Optimizer.register
class Signum(Optimizer):
    """Steps by the sign of the gradient's running mean; see `nd.signum_update`. `wd_lh` decays the weight directly."""

    def __init__(
        self, learning_rate: float = DefaultRate(0.01), momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.wd_lh = momentum, wd_lh

    def create_state(self, index: Any, weight: NDArray) -> NDArray | None:
        return zeros(weight) if self.momentum else None

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        rates = self._begin_named(index)
        if state is None:
            rates["wd"] += self.wd_lh
            nd.signsgd_update(weight, grad, out=weight, **rates)
        else:
            nd.signum_update(weight, grad, state, momentum=self.momentum, wd_lh=self.wd_lh, out=weight, **rates)


@Optimizer.register
class SGLD(Optimizer):
    """Langevin dynamics: half a step of SGD, plus normal noise whose variance is the learning rate."""

    _draws = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, *rest = self._begin_step(index)
        noise = nd.random.normal(0, math.sqrt(lr), weight.shape, weight.dtype, weight.context)
        descend(weight, grad, None, None, None, (lr / 2, *rest, 0, 0, 0))
        weight += noise


@Optimizer.register
class DCASGD(Optimizer):
    """SGD for delayed gradients, which gain `lamda * grad² * (weight - the weight before the last step)`."""

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lamda = momentum, lamda

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray | None, NDArray]:
        return zeros(weight) if self.momentum else None, widened(weight).copy()

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, scale, _ = self._begin_step(index)
        velocity, earlier = state
        slope = self._within_bound(grad * scale)
        compensated = slope + self.lamda * slope * slope * (weight - earlier)
        earlier[:] = weight
        descend(weight, compensated, None, velocity, None, (lr, wd, 1, -1, self.momentum, 0, 0))
