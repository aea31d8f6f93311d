"""Optimizers that give each element its own rate, from the history of its gradient."""

import math
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.types import DefaultRate
from ndgrad._core.array import NDArray
from ndgrad._core.composite import is_sparse
from ndgrad._ops.optim import rules
from ndgrad._ops.optim.fusing import UpdateRule
from ndgrad.optimizer._base import Fused, Optimizer, decay_rate
from ndgrad.optimizer._precision import widened, zeros


class WithMoments(Optimizer):
    """Its state is two running means, which decay at `beta1` and `beta2`."""

    def __init__(self, beta1: float, beta2: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2 = decay_rate("beta1", beta1), decay_rate("beta2", beta2)

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        return zeros(weight), zeros(weight)


class WithMeanSquare(WithMoments):
    """Its means are those of the gradient and of its square."""

    def _widened_state(self, state: Any) -> Any:
        match state:
            case (NDArray() as mean, NDArray() as squares) if squares.dtype is numpy.float16:
                # Squares that were rounded to 0 beside a mean would make a huge step. These make an ordinary one.
                mean, squares = widened(mean), widened(squares)
                return mean, nd.where(squares == 0, mean * mean, squares)
        return super()._widened_state(state)


@Optimizer.register
class Adam(WithMeanSquare, Fused):
    """`nd.adam_update`, with the bias correction in the rate. `lazy_update` is as for `SGD`."""

    _update_rule = rules.adam

    def __init__(
        self, learning_rate: float = DefaultRate(0.001), beta1: float = 0.9, beta2: float = 0.999,
        epsilon: float = 1e-8, lazy_update: bool = True, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.lazy_update = epsilon, lazy_update

    def _is_lazy(self, weight: NDArray, master: NDArray | None) -> bool:
        return self.lazy_update

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        lr, wd, scale, clip = self._begin_step(index)
        t, beta1, beta2 = self._index_update_count[index], self.beta1, self.beta2
        return lr * (math.sqrt(1 - beta2**t) / (1 - beta1**t)), wd, scale, clip, beta1, beta2, self.epsilon


@Optimizer.register
class Adamax(WithMoments, Fused):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    _update_rule = rules.adamax

    def __init__(
        self, learning_rate: float = DefaultRate(0.002), beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        lr, *rest = self._begin_step(index)
        return lr / (1 - self.beta1 ** self._index_update_count[index]), *rest, self.beta1, self.beta2


@Optimizer.register
class Nadam(WithMeanSquare, Fused):
    """Adam with Nesterov's momentum, which warms up from half of `beta1` at a pace set by `schedule_decay`."""

    _update_rule, _shares_settings = rules.nadam, False
    m_schedule: float  # the product of the momenta; as in MXNet, all weights share it

    def __init__(
        self, learning_rate: float = DefaultRate(0.001), beta1: float = 0.9, beta2: float = 0.999,
        epsilon: float = 1e-8, schedule_decay: float = 0.004, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.schedule_decay = epsilon, schedule_decay

    def _new_progress(self) -> dict[str, Any]:
        return super()._new_progress() | dict(m_schedule=1.0)

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        rates = self._begin_step(index)
        t = self._index_update_count[index]
        now, ahead = (self.beta1 * (1 - 0.96 ** (step * self.schedule_decay) / 2) for step in (t, t + 1))
        self.m_schedule *= now
        shares = (1 - now) / (1 - self.m_schedule), ahead / (1 - self.m_schedule * ahead)
        return *rates, self.beta1, self.beta2, self.epsilon, *shares, 1 - self.beta2**t


@Optimizer.register
class FTML(WithMoments, Fused):
    """Follow the Moving Leader; see `nd.ftml_update`."""

    _update_rule = rules.ftml

    def __init__(self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(beta1, beta2, **kwargs)
        self.epsilon = epsilon

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        return zeros(weight), zeros(weight), zeros(weight)

    def _rule_settings(self, index: Any) -> tuple[Any, ...] | None:
        lr, *rest = self._begin_step(index)
        if not lr:  # the rule divides by the rate
            return None
        t, beta1, beta2 = self._index_update_count[index], self.beta1, self.beta2
        return lr, *rest, beta1, beta2, self.epsilon, rules.bias_correction(beta1, t), rules.bias_correction(beta2, t)


@Optimizer.register
class Ftrl(Fused):
    """Follow the Regularized Leader, whose L1 penalty `lamda1` makes weights exactly zero; see `nd.ftrl_update`."""

    _update_rule = rules.ftrl

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = DefaultRate(0.1), beta: float = 1, **kwargs: Any
    ) -> None:
        scheduler = kwargs.get("lr_scheduler")
        is_left_to_scheduler = scheduler is not None and (
            isinstance(learning_rate, DefaultRate) or getattr(scheduler, "_has_own_lr", True)
        )
        super().__init__(learning_rate=None if is_left_to_scheduler else learning_rate, **kwargs)  # as in MXNet
        self.lamda1, self.lr, self.beta = lamda1, float(learning_rate), beta

    def _is_lazy(self, weight: NDArray, master: NDArray | None) -> bool:
        return is_sparse(weight)

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, NDArray]:
        return zeros(weight), zeros(weight)

    def _rule_settings(self, index: Any) -> tuple[Any, ...] | None:
        lr, *rest = self._begin_step(index)
        return (lr, *rest, self.lamda1, self.beta) if lr else None  # the rule divides by the rate


@Optimizer.register
class AdaGrad(Fused):
    """Divides the gradient by the root of `eps` plus the sum of all its squares so far."""

    _update_rule = rules.adagrad

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def _is_lazy(self, weight: NDArray, master: NDArray | None) -> bool:
        return True

    def create_state(self, index: Any, weight: NDArray) -> NDArray:
        return zeros(weight)

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        return *self._begin_step(index), self.float_stable_eps


@Optimizer.register
class AdaDelta(Fused):
    """Scales the gradient by the root mean square of past steps over its own. It uses no learning rate."""

    _update_rule = rules.adadelta

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, NDArray]:
        return zeros(weight), zeros(weight)

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        return *self._begin_step(index)[1:], self.rho, self.epsilon


@Optimizer.register
class RMSProp(Fused):
    """`nd.rmsprop_update`, or if `centered`, `nd.rmspropalex_update`, which alone uses `gamma2`."""

    def __init__(
        self, learning_rate: float = DefaultRate(0.001), gamma1: float = 0.9, gamma2: float = 0.9,
        epsilon: float = 1e-8, centered: bool = False, clip_weights: float | None = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        return tuple(zeros(weight) for _ in range(3 if self.centered else 1))

    @property
    def _update_rule(self) -> UpdateRule:  # type: ignore[override]
        return rules.centered_rmsprop if self.centered else rules.rmsprop

    def _rule_settings(self, index: Any) -> tuple[Any, ...]:
        settings = *self._begin_step(index), self.gamma1, self.epsilon, self.clip_weights or None
        return (*settings, self.gamma2) if self.centered else settings
