"""What `Module.fit` calls after a batch or an epoch. They write to the root logger, at level INFO."""

import logging as _logging
import math as _math
import time as _time
from collections.abc import Callable as _Callable
from typing import Any as _Any

from ndgrad import model as _model
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import InvalidValue as _InvalidValue

__all__ = ["LogValidationMetricsCallback", "ProgressBar", "Speedometer"]
__all__ += ["do_checkpoint", "log_train_metric", "module_checkpoint"]


def _positive(name: str, value: float) -> _Any:
    if not value > 0:
        raise _InvalidValue(f"{name} must be positive, got {value!r}")
    return value


def _every(period: int, save: _Callable[..., _Any]) -> _Callable[..., None]:
    period = max(int(period), 1)

    def after_epoch(iter_no: int, sym: _Any = None, arg: _Any = None, aux: _Any = None) -> None:
        if (iter_no + 1) % period == 0:
            save(iter_no + 1, sym, arg, aux)

    return after_epoch


def do_checkpoint(prefix: _Any, period: int = 1) -> _Callable[..., None]:
    """Saves a checkpoint every `period` epochs, numbered by the epochs that are done."""
    return _every(period, lambda *saved: _model.save_checkpoint(prefix, *saved))


def module_checkpoint(
    mod: _Any, prefix: _Any, period: int = 1, save_optimizer_states: bool = False
) -> _Callable[..., None]:
    """Like `do_checkpoint`, through `mod.save_checkpoint`."""
    options = dict(save_optimizer_states=True) if save_optimizer_states else {}
    return _every(period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, **options))


def _scores(param: _Any) -> list[tuple[str, float]]:
    return [] if param.eval_metric is None else param.eval_metric.get_name_value()


def log_train_metric(period: int, auto_reset: bool = False) -> _Callable[[_Any], None]:
    """Logs the metric every `period` batches; with `auto_reset`, that of those batches alone."""
    _positive("period", period)

    def after_batch(param: _Any) -> None:
        if param.nbatch % period:
            return
        for name, value in _scores(param):
            _logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)
        if auto_reset and param.eval_metric is not None:
            param.eval_metric.reset_local()

    return after_batch


class Speedometer:
    """Logs the speed and the metric every `frequent` batches; with `auto_reset`, that of those batches alone."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, _positive("frequent", frequent), auto_reset
        self.init, self.tic, self.last_count = False, 0.0, 0

    def __call__(self, param: _Any) -> None:
        is_timing = self.init and param.nbatch >= self.last_count
        self.init, self.last_count = True, param.nbatch
        if is_timing:
            if param.nbatch % self.frequent:
                return
            self._report(param, _time.time() - self.tic)
        self.tic = _time.time()

    def _report(self, param: _Any, seconds: float) -> None:
        speed = self.frequent * self.batch_size / seconds if seconds > 0 else _math.inf
        if param.eval_metric is None:
            _logging.info("Iter[%d] Batch [%d]\tSpeed: %.2f samples/sec", param.epoch, param.nbatch, speed)
            return
        scores = "".join(f"\t{name}={float(value):f}" for name, value in _scores(param))
        span = param.nbatch - self.frequent if self.auto_reset else 0, param.nbatch
        _logging.info("Epoch[%d] Batch [%d-%d]\tSpeed: %.2f samples/sec%s", param.epoch, *span, speed, scores)
        if self.auto_reset:
            param.eval_metric.reset_local()


class ProgressBar:
    """Logs a bar of `length` characters, for an epoch of `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = _positive("total", total), length

    def __call__(self, param: _Any) -> None:
        bar = ("=" * round(self.bar_len * param.nbatch / self.total)).ljust(self.bar_len, "-")
        _logging.info("[%s] %d%%\r", bar, _math.ceil(100 * param.nbatch / self.total))


class LogValidationMetricsCallback:
    """Logs the metric, as an `eval_end_callback`."""

    def __call__(self, param: _Any) -> None:
        for name, value in _scores(param):
            _logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)


_borrow(globals(), "save_checkpoint", starred=True)
