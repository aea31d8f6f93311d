"""The handler that saves and resumes."""

import math
import os
import re
from pathlib import Path
from typing import Any

from ndgrad._base import checks
from ndgrad._base.errors import InvalidValue
from ndgrad._formats import files, saving
from ndgrad.gluon.contrib.estimator._events import BatchEnd, EpochEnd, TrainBegin, direction, is_due
from ndgrad.gluon.contrib.estimator._stopping import reading


class CheckpointHandler(TrainBegin, BatchEnd, EpochEnd):
    """Saves `<model_prefix>-epoch<E>batch<B>.params` and `.states` at each period, and keeps this run's newest ones.

    With `save_best`, `<model_prefix>-best` has the best `monitor` among them; `mode` is as in `EarlyStoppingHandler`.
    `resume_from_checkpoint` loads the newest in `model_dir`, and trains from the next epoch for what remains.
    """

    def __init__(
        self, model_dir: str, model_prefix: str = "model", monitor: Any = None, verbose: int = 0,
        save_best: bool = False, mode: str = "auto", epoch_period: int | None = 1, batch_period: int | None = None,
        max_checkpoints: int = 5, resume_from_checkpoint: bool = False,
    ) -> None:  # fmt: skip
        self._sign = direction(monitor, mode) if save_best else 1
        self.max_checkpoints = checks.whole("max_checkpoints", max_checkpoints, 1)
        self.model_dir, self.model_prefix, self.verbose = files.name_of(model_dir), model_prefix, verbose
        self.monitor, self.save_best, self.resume_from_checkpoint = monitor, save_best, resume_from_checkpoint
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.current_epoch = self.current_batch = 0
        self.saved_checkpoints: list[str] = []
        os.makedirs(self.model_dir, exist_ok=True)

    def _path(self, name: str) -> str:
        return os.path.join(self.model_dir, name)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch = self.current_batch = 0
        self.best, self._has_graph = -self._sign * math.inf, False
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def _resume(self, estimator: Any) -> None:
        pattern = re.compile(re.escape(self.model_prefix) + r"-epoch(\d+)batch(\d+)\.states")  # the one written last
        found = [match for name in os.listdir(self.model_dir) if (match := pattern.fullmatch(name))]
        if not found:
            estimator.logger.info(f"No checkpoint in {self.model_dir}, so training starts from the beginning")
            return
        epoch, batch, name = max((int(each[1]), int(each[2]), each[0].removesuffix(".states")) for each in found)
        limit, done = ("max_epoch", epoch + 1) if estimator.max_epoch else ("max_batch", batch)
        if done >= getattr(estimator, limit):
            raise InvalidValue(f"the checkpoint {name} has already reached {limit}={getattr(estimator, limit)}")
        estimator.net.load_parameters(self._path(f"{name}.params"), ctx=estimator.context)
        estimator.trainer.load_states(self._path(f"{name}.states"))
        setattr(estimator, limit, getattr(estimator, limit) - done)
        self.current_epoch, self.current_batch = epoch + 1, batch
        estimator.logger.info(f"Resumed from {self._path(name)}")

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._has_graph and getattr(estimator.net, "_cached_graph", None):
            estimator.net._trace_to_export().symbol.save(self._path(f"{self.model_prefix}-symbol.json"))
            self._has_graph = True
        if is_due(self.current_batch + 1, self.batch_period):
            self._checkpoint(estimator)
        self.current_batch += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if is_due(self.current_epoch + 1, self.epoch_period):
            self._checkpoint(estimator)
        self.current_epoch += 1

    def _save(self, estimator: Any, name: str) -> None:
        saving.together(
            (self._path(f"{name}.params"), estimator.net.save_parameters),
            (self._path(f"{name}.states"), estimator.trainer.save_states),
        )
        if self.verbose:
            estimator.logger.info(f"[Epoch {self.current_epoch}] Saved {self._path(name)}")

    def _checkpoint(self, estimator: Any) -> None:
        name = f"{self.model_prefix}-epoch{self.current_epoch}batch{self.current_batch}"
        self._save(estimator, name)
        self.saved_checkpoints = [*[each for each in self.saved_checkpoints if each != name], name]
        while len(self.saved_checkpoints) > self.max_checkpoints:
            oldest = self.saved_checkpoints.pop(0)
            for suffix in ".states", ".params":
                Path(self._path(oldest + suffix)).unlink(missing_ok=True)
        if self.save_best and self._sign * ((value := reading(self.monitor)) - self.best) > 0:
            self.best = value
            self._save(estimator, f"{self.model_prefix}-best")
