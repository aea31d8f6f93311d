"""Optimizers for large batches, which scale the rate of a whole layer."""

from typing import Any

from ndgrad._base.errors import InvalidValue
from ndgrad._base.types import DefaultRate
from ndgrad._core.array import NDArray
from ndgrad._core.composite import is_sparse
from ndgrad._core.write import await_checks
from ndgrad._ops.optim import layerwise, rules
from ndgrad._ops.stepping import check_step
from ndgrad.optimizer._adaptive import WithMeanSquare
from ndgrad.optimizer._base import Fused, Optimizer
from ndgrad.optimizer._precision import followed, widened
from ndgrad.optimizer._sgd import WithMomentum

_RAMPS = dict(linear=1, power2=2, sqrt=0.5)  # the power of the warm-up's progress


def _norm(array: NDArray) -> float:
    return float(layerwise.norm_of(array.data if is_sparse(array) else array).asscalar())


@Optimizer.register
class LAMB(WithMeanSquare, Fused):
    """Adam's direction, scaled to the norm of the weight, which `lower_bound` and `upper_bound` may limit."""

    _update_rule, _shares_settings = rules.lamb, False

    def __init__(
        self, learning_rate: float = DefaultRate(0.001), beta1: float = 0.9, beta2: float = 0.999,
        epsilon: float = 1e-6, lower_bound: float | None = None, upper_bound: float | None = None,
        bias_correction: bool = True, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon, self.bias_correction = epsilon, bias_correction
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def _own_settings(
        self, index: Any, weight: NDArray, grad: NDArray, master: NDArray | None, state: Any
    ) -> tuple[Any, ...]:
        check_step(weight, grad, (), False)
        lr, wd, scale, clip = self._begin_step(index)
        (mean, var), t = state, self._index_update_count[index] if self.bias_correction else None
        wide, settings = followed(master, weight), (wd, scale, clip, self.beta1, self.beta2, self.epsilon, t)
        direction = layerwise.lamb_direction(wide, widened(grad), mean, var, *settings)
        norms = layerwise.norm_of(wide), layerwise.norm_of(direction)
        return direction, lr, *norms, self.lower_bound or -1.0, self.upper_bound or -1.0


@Optimizer.register
class LARS(WithMomentum, Fused):
    """SGD whose rate is scaled as in `nd.multi_lars`, except where `param_idx2name` names a bias, gamma or beta.

    With `momentum_correction`, the velocity follows a change of the learning rate at once.
    """

    _update_rule, _shares_settings = rules.sgd, False
    _DECAYED = ("_weight",)
    _last_rates: dict[Any, float]

    def __init__(
        self, momentum: float = 0.0, lazy_update: bool = True, eta: float = 0.001, eps: float = 0,
        momentum_correction: bool = True, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(**kwargs)
        self.momentum, self.lazy_update, self.eta, self.eps = momentum, lazy_update, eta, eps
        self.momentum_correction = momentum_correction

    def _new_progress(self) -> dict[str, Any]:
        return super()._new_progress() | dict(_last_rates={})

    def _is_lazy(self, weight: NDArray, master: NDArray | None) -> bool:
        return self.lazy_update and master is None

    def _own_settings(self, index: Any, weight: NDArray, grad: NDArray, *_: Any) -> tuple[Any, ...]:
        lr, wd, scale, clip = self._begin_step(index)
        momentum, rate, last = self.momentum, self.learning_rate, self._last_rates.get(index)
        self._last_rates[index] = rate
        if self.momentum_correction and last:
            momentum *= rate / last
        if not self.idx2name.get(index, "").endswith(("bias", "gamma", "beta")):
            w, g = _norm(weight), _norm(grad) * abs(scale)
            if w > 0 and g > 0:
                lr *= layerwise.lars_trust(w, g, wd, self.eta, self.eps)
        return lr, wd, scale, clip, momentum


@Optimizer.register
class LBSGD(WithMomentum, Fused):
    """SGD on the mean of every `batch_scale` gradients, at a rate that warms up to `batch_scale` times its own.

    `warmup_strategy` is 'linear', 'power2' or 'sqrt'; or 'lars', which scales by the norms of each layer instead.
    """

    _update_rule, _shares_settings = rules.summed_sgd, False
    _sums: dict[Any, NDArray]

    def __init__(
        self, momentum: float = 0.0, multi_precision: bool = False, warmup_strategy: str = "linear",
        warmup_epochs: int = 5, batch_scale: int = 1, updates_per_epoch: int = 32, begin_epoch: int = 0,
        num_epochs: int = 60, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(multi_precision=multi_precision, **kwargs)
        if warmup_strategy not in (*_RAMPS, "lars"):
            raise InvalidValue(f"warmup_strategy must be {', '.join(_RAMPS)} or lars, got {warmup_strategy!r}")
        if batch_scale < 1:
            raise InvalidValue(f"batch_scale must be at least 1, got {batch_scale}")
        self.momentum, self.warmup_strategy, self.warmup_epochs = momentum, warmup_strategy, warmup_epochs
        self.batch_scale, self.updates_per_epoch, self.num_epochs = batch_scale, updates_per_epoch, num_epochs
        self.init_updates = begin_epoch * updates_per_epoch

    def _new_progress(self) -> dict[str, Any]:
        return super()._new_progress() | dict(_sums={})

    def _is_lazy(self, weight: NDArray, master: NDArray | None) -> bool:
        return True

    def _lazy_step(self, index: Any, weight: NDArray, grad: Any, master: NDArray | None, state: Any) -> None:
        if settings := self._own_settings(index, weight, grad, master, state):
            total = settings[0].tostype("row_sparse")
            self._step_rows(weight, total.astype(grad.dtype), master, state, (total._values, *settings[1:]))

    def _warm_up(self, seen: int) -> float:
        progress = min(seen / max(self.warmup_epochs * self.updates_per_epoch, 1), 1)
        return 1 + (self.batch_scale - 1) * progress ** _RAMPS[self.warmup_strategy]

    def _own_settings(
        self, index: Any, weight: NDArray, grad: NDArray, master: NDArray | None, state: Any
    ) -> tuple[Any, ...] | None:
        if not is_sparse(grad):
            check_step(weight, grad, (), False)
        if self.batch_scale > 1:  # the sums outlast this step
            await_checks(grad)
        lr = self._get_lr(index)  # as in MXNet, a scheduler is asked before the step is counted
        _, wd, scale, clip = self._begin_step(index)
        seen = self.init_updates + self._index_update_count[index] - self.begin_num_update
        total = widened(grad)
        if index in self._sums:
            total = widened(self._sums.pop(index)).as_in_context(grad.context) + total
        if seen % self.batch_scale:
            self._sums[index] = total.copy()
            return None
        if self.warmup_strategy == "lars":
            lr *= layerwise.lbsgd_trust(_norm(followed(master, weight)), _norm(total) / self.batch_scale, wd)
        else:
            lr *= self._warm_up(seen)
        return total, lr, wd, scale / self.batch_scale, clip, self.momentum
