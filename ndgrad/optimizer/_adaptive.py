"""Optimizers that give each element its own rate, from the history of its gradient."""

import math
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.types import DefaultRate
from ndgrad._core.array import NDArray
from ndgrad._primitives.updates import descend
from ndgrad.optimizer._base import Fused, Optimizer, decay_rate
from ndgrad.optimizer._precision import in_float32, widened, zeros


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


def _average(mean: NDArray, new: NDArray, kept: float) -> NDArray:
    mean *= kept
    mean += (1 - kept) * new
    return mean


@Optimizer.register
class Adam(WithMeanSquare, Fused):
    """`nd.adam_update`, with the bias correction in the rate. `lazy_update` concerns sparse gradients only."""

    def __init__(
        self, learning_rate: float = DefaultRate(0.001), beta1: float = 0.9, beta2: float = 0.999,
        epsilon: float = 1e-8, lazy_update: bool = True, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.lazy_update = epsilon, lazy_update

    def _fused_step(self, index: Any, weight: NDArray, grad: NDArray, master: NDArray | None, state: Any) -> None:
        lr, wd, scale, clip = self._begin_step(index)
        t, beta1, beta2 = self._index_update_count[index], self.beta1, self.beta2
        lr *= math.sqrt(1 - beta2**t) / (1 - beta1**t)
        descend(weight, grad, master, state[0], state[1], (lr, wd, scale, clip, beta1, beta2, self.epsilon), True)


@Optimizer.register
class Adamax(WithMoments):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    def __init__(
        self, learning_rate: float = DefaultRate(0.002), beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, scale, _ = self._begin_step(index)
        mean, peak = state
        slope = self._within_bound(grad * scale + wd * weight)
        nd.maximum(self.beta2 * peak, slope.abs()).copyto(peak)
        divisor = peak + (peak == 0)  # an element that has had no gradient stays where it is
        weight -= lr / (1 - self.beta1 ** self._index_update_count[index]) * _average(mean, slope, self.beta1) / divisor


@Optimizer.register
class Nadam(WithMeanSquare):
    """Adam with Nesterov's momentum, which warms up from half of `beta1` at a pace set by `schedule_decay`."""

    m_schedule: float  # the product of the momenta; as in MXNet, all weights share it

    def __init__(
        self, learning_rate: float = DefaultRate(0.001), beta1: float = 0.9, beta2: float = 0.999,
        epsilon: float = 1e-8, schedule_decay: float = 0.004, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.schedule_decay = epsilon, schedule_decay

    def _new_progress(self) -> dict[str, Any]:
        return super()._new_progress() | dict(m_schedule=1.0)

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, scale, _ = self._begin_step(index)
        t = self._index_update_count[index]
        now, ahead = (self.beta1 * (1 - 0.96 ** (step * self.schedule_decay) / 2) for step in (t, t + 1))
        self.m_schedule *= now
        slope = self._within_bound(grad * scale + wd * weight)
        mean, squares = _average(state[0], slope, self.beta1), _average(state[1], slope * slope, self.beta2)
        direction = (1 - now) / (1 - self.m_schedule) * slope + ahead / (1 - self.m_schedule * ahead) * mean
        weight -= lr * direction / ((squares / (1 - self.beta2**t)).sqrt() + self.epsilon)


@Optimizer.register
class FTML(WithMoments):
    """Follow the Moving Leader; see `nd.ftml_update`."""

    def __init__(self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(beta1, beta2, **kwargs)
        self.epsilon = epsilon

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        return zeros(weight), zeros(weight), zeros(weight)

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, *rest = self._begin_step(index)
        t = self._index_update_count[index]
        if lr:  # the rule divides by the rate
            nd.ftml_update(weight, grad, *state, lr, self.beta1, self.beta2, self.epsilon, t, *rest, out=weight)


@Optimizer.register
class Ftrl(Optimizer):
    """Follow the Regularized Leader, whose L1 penalty `lamda1` makes weights exactly zero; see `nd.ftrl_update`."""

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = DefaultRate(0.1), beta: float = 1, **kwargs: Any
    ) -> None:
        is_left_to_scheduler = isinstance(learning_rate, DefaultRate) and kwargs.get("lr_scheduler") is not None
        super().__init__(learning_rate=None if is_left_to_scheduler else learning_rate, **kwargs)  # as in MXNet
        self.lamda1, self.lr, self.beta = lamda1, float(learning_rate), beta

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, NDArray]:
        return zeros(weight), zeros(weight)

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        rates = self._begin_named(index)
        if rates["lr"]:  # the rule divides by the rate
            nd.ftrl_update(weight, grad, *state, lamda1=self.lamda1, beta=self.beta, out=weight, **rates)


@Optimizer.register
class AdaGrad(Optimizer):
    """Divides the gradient by the root of `eps` plus the sum of all its squares so far."""

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Any, weight: NDArray) -> NDArray:
        return zeros(weight)

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, scale, _ = self._begin_step(index)
        slope = self._within_bound(grad * scale)
        state += slope * slope
        nd.sgd_update(weight, slope / (state + self.float_stable_eps).sqrt(), lr, wd, out=weight)


@Optimizer.register
class AdaDelta(Optimizer):
    """Scales the gradient by the root mean square of past steps over its own. It uses no learning rate."""

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, NDArray]:
        return zeros(weight), zeros(weight)

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        _, wd, scale, _ = self._begin_step(index)
        slopes, steps = state
        slope = self._within_bound(grad * scale)
        step = slope * ((steps + self.epsilon) / (_average(slopes, slope * slope, self.rho) + self.epsilon)).sqrt()
        _average(steps, step * step, self.rho)
        nd.sgd_update(weight, step, 1.0, wd, out=weight)


@Optimizer.register
class RMSProp(Optimizer):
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

    @in_float32
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        settings = dict(gamma1=self.gamma1, epsilon=self.epsilon, clip_weights=self.clip_weights or -1.0)
        settings |= self._begin_named(index)
        if self.centered:
            nd.rmspropalex_update(weight, grad, *state, gamma2=self.gamma2, out=weight, **settings)
        else:
            nd.rmsprop_update(weight, grad, *state, out=weight, **settings)
