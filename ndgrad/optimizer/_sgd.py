"""Gradient descent with one rate for all elements."""

import math
from typing import Any

from ndgrad import ndarray as nd
from ndgrad._base.types import DefaultRate
from ndgrad._core.array import NDArray
from ndgrad._ops.optim import rules
from ndgrad._ops.optim.fusing import wide_dtype
from ndgrad._primitives.layout import reshape
from ndgrad.optimizer._base import Fused, Optimizer
from ndgrad.optimizer._precision import widened, zeros


class WithMomentum(Optimizer):
    """Its state is a velocity, or None without momentum."""

    momentum: float

    def create_state(self, index: Any, weight: NDArray) -> NDArray | None:
        return zeros(weight) if self.momentum else None

    def _in_state_order(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        return pair[1], pair[0]


@Optimizer.register
class SGD(WithMomentum, Fused):
    """Stochastic gradient descent, as `nd.sgd_mom_update` states it.

    With `lazy_update`, a row-sparse gradient moves only the rows that it stores.
    """

    _update_rule = rules.sgd

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update = momentum, lazy_update

    def _is_lazy(self, weight: NDArray, master: NDArray | None) -> bool:
        return self.lazy_update and master is None

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        return *self._begin_step(index), self.momentum


@Optimizer.register
class NAG(WithMomentum, Fused):
    """SGD with Nesterov's momentum; see `nd.nag_mom_update`."""

    _update_rule = rules.nag

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def _is_lazy(self, weight: NDArray, master: NDArray | None) -> bool:
        return not self.momentum and master is None

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        lr, wd, *rest = self._begin_step(index)
        late_decay = lr * wd if wd else None  # as in MXNet, the decay that the velocity keeps is that of the new weight
        return lr, wd, *rest, self.momentum, late_decay


@Optimizer.register
class Signum(Fused):
    """Steps by the sign of the gradient's running mean; see `nd.signum_update`. `wd_lh` decays the weight directly."""

    _update_rule = rules.signum

    def __init__(
        self, learning_rate: float = DefaultRate(0.01), momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.wd_lh = momentum, wd_lh

    def create_state(self, index: Any, weight: NDArray) -> NDArray | None:
        return zeros(weight) if self.momentum else None

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        return *self._begin_step(index), self.momentum, self.wd_lh


@Optimizer.register
class SGLD(Fused):
    """Langevin dynamics: half a step of SGD, plus normal noise whose variance is the learning rate."""

    _update_rule, _shares_settings = rules.sgld, False
    _draws = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def _own_settings(self, index: Any, weight: NDArray, *_: Any) -> tuple[Any, ...]:
        lr, *rest = self._begin_step(index)
        noise = nd.random.normal(0, math.sqrt(lr), weight.shape, wide_dtype(weight._type), weight.context)
        return lr, *rest, reshape(noise, weight.shape)  # `nd` draws no 0-d array


@Optimizer.register
class DCASGD(Fused):
    """SGD for delayed gradients, which gain `lamda * grad² * (weight - the weight before the last step)`."""

    _update_rule = rules.dcasgd

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lamda = momentum, lamda

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray | None, NDArray]:
        return zeros(weight) if self.momentum else None, widened(weight).copy()

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        return *self._begin_step(index), self.momentum, self.lamda
