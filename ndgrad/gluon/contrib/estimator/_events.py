"""The six events, each a base class for the handlers that want it, and the checks that handlers share."""

from typing import Any

from ndgrad._base.errors import InvalidValue
from ndgrad.metric import CompositeEvalMetric, EvalMetric


class EventHandler:
    """Handlers are called in the order of their `priority`, the lowest first. Without one it is 0."""


class TrainBegin(EventHandler):
    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Before the first epoch."""


class TrainEnd(EventHandler):
    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """After the last epoch."""


class EpochBegin(EventHandler):
    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Before each pass over the data."""


class EpochEnd(EventHandler):
    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """After each pass. A true result ends the training."""
        return False


class BatchBegin(EventHandler):
    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Before each batch, which is the keyword `batch`."""


class BatchEnd(EventHandler):
    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """After each, with the keywords `batch`, `pred`, `label` and `loss`. A true result ends the epoch."""
        return False


def listed(name: str, given: Any, kind: type) -> list[Any]:
    """None, one `kind` or several, as a new list."""
    items = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, kind) for each in items):
        raise InvalidValue(f"{name} must be a {kind.__name__} or a list of them, got {given!r}")
    return items


def flat_metrics(given: Any) -> list[Any]:
    return [
        part
        for each in listed("metrics", given, EvalMetric)
        for part in (flat_metrics(each.metrics) if isinstance(each, CompositeEvalMetric) else [each])
    ]


def direction(monitor: Any, mode: str) -> int:
    """1 if a higher value of the metric is better, and else -1."""
    if not isinstance(monitor, EvalMetric):
        raise InvalidValue(f"monitor must be one of the estimator's metrics, got {monitor!r}")
    if mode not in ("auto", "min", "max"):
        raise InvalidValue(f"mode must be 'auto', 'min' or 'max', got {mode!r}")
    scores = any(word in monitor.name.lower() for word in ("acc", "f1", "mcc", "pcc", "pearson"))
    return 1 if mode == "max" or (mode == "auto" and scores) else -1


def is_due(count: int, period: int | None) -> bool:
    return bool(period and count % period == 0)
