"""Learning rates that follow the number of updates."""

import copy as _copy
import itertools as _itertools
import math as _math
from collections.abc import Sequence as _Sequence

from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._base.errors import Mismatch as _Mismatch
from ndgrad._base.types import DefaultRate as _DefaultRate

__all__ = ["CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"]

_BASE_LR = _DefaultRate(0.01)


class LRScheduler:
    """Called with the number of updates so far, a scheduler gives the learning rate.

    For the first `warmup_steps` the rate is `warmup_begin_lr` ('constant'), or rises from it to `base_lr` ('linear').
    An optimizer's default `learning_rate` never replaces a `base_lr` that was given.
    """

    _has_default_lr = False
    _imposed_lr: float | None = None  # by an optimizer

    def __init__(
        self, base_lr: float = _BASE_LR, warmup_steps: int = 0, warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:  # fmt: skip
        if warmup_steps < 0:
            raise _InvalidValue(f"warmup_steps must not be negative, got {warmup_steps}")
        if warmup_begin_lr > base_lr:
            raise _InvalidValue(f"warmup_begin_lr {warmup_begin_lr} must not exceed base_lr {base_lr}")
        if warmup_mode not in ("linear", "constant"):
            raise _InvalidValue(f"warmup_mode must be 'linear' or 'constant', got {warmup_mode!r}")
        self._has_default_lr = base_lr is _BASE_LR
        self.base_lr = self.warmup_final_lr = float(base_lr) if self._has_default_lr else base_lr
        self.warmup_steps, self.warmup_begin_lr, self.warmup_mode = warmup_steps, warmup_begin_lr, warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate at an update within the warm-up."""
        if num_update >= self.warmup_steps:
            raise _Mismatch(f"update {num_update} is past the {self.warmup_steps} steps of warm-up")
        rise = self.warmup_final_lr - self.warmup_begin_lr if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + rise * num_update / self.warmup_steps

    def __call__(self, num_update: int) -> float:
        return self.get_warmup_lr(num_update) if num_update < self.warmup_steps else self._after_warmup(num_update)

    def _after_warmup(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    @property
    def _has_own_lr(self) -> bool:
        """Whether `base_lr` is neither the default nor an optimizer's."""
        return not self._has_default_lr and self._imposed_lr is None

    def _start_from(self, lr: float) -> None:
        self.base_lr = self.warmup_final_lr = lr

    def _with_given_lr(self, lr: float) -> "LRScheduler":
        """This scheduler, from `lr`; or a copy, if another optimizer has given it another rate."""
        own = self if self._imposed_lr in (None, lr) else _copy.copy(self)
        own._start_from(lr)
        own._has_default_lr, own._imposed_lr = False, lr
        return own

    def _with_default_lr(self, lr: float) -> "LRScheduler":
        return self._with_given_lr(lr) if self._has_default_lr and self.base_lr == _BASE_LR else self


def _checked_factor(factor: float) -> float:
    if factor > 1:
        raise _InvalidValue(f"factor must be at most 1, got {factor}")
    return factor


class _Stepwise(LRScheduler):
    """As in MXNet, `base_lr` is the present rate. It was last cut after update number `count`."""

    count: int
    _uncut_lr: float | None = None

    def _rewind_for(self, num_update: int) -> None:
        """Start again if asked about an earlier update, as after loading a checkpoint or plotting the rates."""
        if not self.count:
            self._uncut_lr = self.base_lr
        elif num_update <= self.count and self._uncut_lr is not None:
            self.base_lr, self.count = self._uncut_lr, 0

    def _start_from(self, lr: float) -> None:
        super()._start_from(lr)
        self.count = 0


class FactorScheduler(_Stepwise):
    """Multiplies `base_lr` by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self, step: int, factor: float = 1, stop_factor_lr: float = 1e-8, base_lr: float = _BASE_LR,
        warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear",
    ) -> None:  # fmt: skip
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if step < 1:
            raise _InvalidValue(f"step must be at least 1, got {step}")
        self.step, self.factor, self.stop_factor_lr, self.count = step, _checked_factor(factor), stop_factor_lr, 0

    def _after_warmup(self, num_update: int) -> float:
        self._rewind_for(num_update)
        for _ in range(_math.ceil((num_update - self.count) / self.step) - 1):
            self.count, self.base_lr = self.count + self.step, max(self.base_lr * self.factor, self.stop_factor_lr)
        return self.base_lr


class MultiFactorScheduler(_Stepwise):
    """Multiplies `base_lr` by `factor` after each of the updates that `step` lists."""

    def __init__(
        self, step: _Sequence[int], factor: float = 1, base_lr: float = _BASE_LR, warmup_steps: int = 0,
        warmup_begin_lr: float = 0, warmup_mode: str = "linear",
    ) -> None:  # fmt: skip
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if not isinstance(step, list | tuple | range) or not step:
            raise _Mismatch(f"step must be a list of update numbers, got {step!r}")
        if step[0] < 1 or any(before >= after for before, after in _itertools.pairwise(step)):
            raise _InvalidValue(f"step must increase from at least 1, got {step!r}")
        self.step, self.factor, self.cur_step_ind, self.count = list(step), _checked_factor(factor), 0, 0

    def _after_warmup(self, num_update: int) -> float:
        self._rewind_for(num_update)
        if not self.count:
            self.cur_step_ind = 0
        for milestone in self.step[self.cur_step_ind :]:
            if milestone < num_update:
                self.count, self.cur_step_ind = milestone, self.cur_step_ind + 1
                self.base_lr *= self.factor
        return self.base_lr


class _Annealing(LRScheduler):
    """From `base_lr` at the end of the warm-up to `final_lr` at `max_update`, where it stays."""

    def __init__(
        self, max_update: int, base_lr: float = _BASE_LR, final_lr: float = 0, warmup_steps: int = 0,
        warmup_begin_lr: float = 0, warmup_mode: str = "linear",
    ) -> None:  # fmt: skip
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update < 1:
            raise _InvalidValue(f"max_update must be at least 1, got {max_update}")
        self.max_update, self.max_steps = max_update, max_update - warmup_steps
        self.base_lr_orig, self.final_lr = self.base_lr, final_lr

    def _start_from(self, lr: float) -> None:
        super()._start_from(lr)
        self.base_lr_orig = lr

    def _with_given_lr(self, lr: float) -> LRScheduler:
        """As in MXNet, a `base_lr` that was given stays."""
        return self if self._has_own_lr else super()._with_given_lr(lr)

    def _with_default_lr(self, lr: float) -> LRScheduler:
        return self  # as in MXNet

    def _after_warmup(self, num_update: int) -> float:
        left = (
            0.0
            if num_update >= self.max_update
            else self._share_left((num_update - self.warmup_steps) / self.max_steps)
        )
        self.base_lr = self.final_lr + (self.base_lr_orig - self.final_lr) * left
        return self.base_lr

    def _share_left(self, progress: float) -> float:
        raise NotImplementedError


class PolyScheduler(_Annealing):
    """Falls from `base_lr` to `final_lr` at `max_update`, as the remaining share of the way to the power `pwr`."""

    def __init__(
        self, max_update: int, base_lr: float = _BASE_LR, pwr: float = 2, final_lr: float = 0, warmup_steps: int = 0,
        warmup_begin_lr: float = 0, warmup_mode: str = "linear",
    ) -> None:  # fmt: skip
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _share_left(self, progress: float) -> float:
        return (1 - progress) ** self.power


class CosineScheduler(_Annealing):
    """Falls from `base_lr` to `final_lr` at `max_update`, along half a period of a cosine."""

    def _share_left(self, progress: float) -> float:
        return (1 + _math.cos(_math.pi * progress)) / 2
