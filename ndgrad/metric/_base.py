"""What all metrics share, how they are found by name, and those made of other metrics or of a function."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import InvalidIndex, Mismatch
from ndgrad._base.registry import Registry
from ndgrad._core.array import NDArray

Names = Sequence[str] | None
Host = numpy.ndarray
_SHARE: contextvars.ContextVar[float] = contextvars.ContextVar("share of a batch", default=1)


@contextlib.contextmanager
def counting_as(share: float) -> Iterator[None]:
    """Within the block, a metric that averages its batches' scores takes an update for this part of a batch."""
    token = _SHARE.set(1 if share == 1 else share)  # a count of whole batches stays an integer
    try:
        yield
    finally:
        _SHARE.reset(token)


def of_batch(score: Any) -> tuple[Any, float]:
    """The total and the count that one batch's score adds."""
    return _plain(score) * _SHARE.get(), _SHARE.get()


def listed(arrays: Any) -> Any:
    return [arrays] if isinstance(arrays, NDArray | Host) else arrays


def on_host(array: Any) -> Host:
    return array.asnumpy() if isinstance(array, NDArray) else numpy.asarray(array)


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Both arguments, if their lengths agree, or with `shape` their shapes. `wrap` puts a lone array in a list."""
    ours, theirs = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if ours != theirs:
        raise Mismatch(f"the labels have {'shape' if shape else 'length'} {ours}, but the predictions {theirs}")
    return (listed(labels), listed(preds)) if wrap else (labels, preds)


def pairs(labels: Any, preds: Any) -> list[tuple[Host, Host]]:
    labels, preds = check_label_shapes(listed(labels), listed(preds))
    return [(on_host(label), on_host(pred)) for label, pred in zip(labels, preds, strict=True)]


def _named_values(names: Any, values: Any) -> list[tuple[str, Any]]:
    return list(zip(*(each if isinstance(each, list) else [each] for each in (names, values)), strict=False))


def _selected(arrays: Mapping[str, Any], names: Names) -> dict[str, Any]:
    return dict(arrays) if names is None else {name: each for name, each in arrays.items() if name in names}


class EvalMetric:
    """A subclass's `update` adds to `sum_metric` and `num_inst`, whose ratio is the score.

    With `has_global_stats=True` it also adds to `global_sum_metric` and `global_num_inst`, which outlast
    `reset_local`. Other keywords go into `get_config`. The names select arrays in `update_dict`.
    """

    def __init__(self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        self.name, self.output_names, self.label_names = str(name), output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    @property
    def has_global_stats(self) -> bool:
        return self._has_global_stats

    @has_global_stats.setter
    def has_global_stats(self, value: bool) -> None:
        self._has_global_stats = value

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """The keywords from which `create` makes the same metric."""
        names = dict(name=self.name, output_names=self.output_names, label_names=self.label_names)
        return {**self._kwargs, "metric": type(self).__name__, **names}

    def update(self, labels: Any, preds: Any) -> None:
        """Take in a batch: a list of label arrays and one of predictions, or one array of each."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """Like `update`, with the arrays that `label_names` and `output_names` name, or else with all."""
        labels, preds = (
            list(arrays.values()) if names is None else [arrays[name] for name in names]
            for arrays, names in ((label, self.label_names), (pred, self.output_names))
        )
        self.update(labels, preds)

    def reset(self) -> None:
        """Forget every batch."""
        self.sum_metric, self.num_inst, self.global_sum_metric, self.global_num_inst = 0.0, 0, 0.0, 0

    def reset_local(self) -> None:
        """Start `get` afresh, but not `get_global`."""
        self.sum_metric, self.num_inst = 0.0, 0

    def _score_of_totals(self, total: float, count: int) -> float:
        return total / count if count else math.nan

    def get(self) -> tuple[Any, Any]:
        """The name, and the score since the last reset of either kind: NaN before any batch."""
        return self.name, self._score_of_totals(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """The name, and the score since the last `reset`."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._score_of_totals(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, Any]]:
        return _named_values(*self.get())

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        return _named_values(*self.get_global()) if self._has_global_stats else self.get_name_value()


class Summed(EvalMetric):
    """A metric to which each pair of arrays adds a total and a count."""

    def __init__(self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        super().__init__(name, output_names, label_names, **{"has_global_stats": True, **kwargs})

    def _measure_pair(self, label: Host, pred: Host) -> tuple[Any, Any]:
        raise NotImplementedError

    def _add_measures(self, measures: Iterable[tuple[Any, Any]]) -> None:
        # All are taken first, so that a refused pair changes nothing.
        plain = [(total + 0.0, count) for total, count in (map(_plain, each) for each in measures)]
        for total, count in plain:
            self.sum_metric, self.global_sum_metric = self.sum_metric + total, self.global_sum_metric + total
            self.num_inst, self.global_num_inst = self.num_inst + count, self.global_num_inst + count

    def update(self, labels: Any, preds: Any) -> None:
        self._add_measures(self._measure_pair(*pair) for pair in pairs(labels, preds))


def _plain(value: Any) -> Any:
    array = on_host(value)
    return array.item() if array.size == 1 else array.astype(numpy.float64)


_REGISTRY = Registry(EvalMetric, "metric")
register, alias = _REGISTRY.register, _REGISTRY.alias


def create(metric: Any, *args: Any, **kwargs: Any) -> Any:
    """A metric from its name, its `get_config` or that as JSON, a function of NumPy arrays, or a list of those."""
    if isinstance(metric, list | tuple):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if isinstance(metric, type) and issubclass(metric, EvalMetric):
        return metric(*args, **kwargs)
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return _REGISTRY.create(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics at once. `get` gives a list of names and a list of scores."""

    def __init__(
        self, metrics: Any = None, name: str = "composite", output_names: Names = None, label_names: Names = None
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self.metrics = [create(each) for each in metrics or ()]

    def add(self, metric: Any) -> None:
        """Append anything that `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        if not -len(self.metrics) <= index < len(self.metrics):
            raise InvalidIndex(f"there is no metric {index} among {len(self.metrics)}")
        return self.metrics[index]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | dict(metrics=[each.get_config() for each in self.metrics])

    def update(self, labels: Any, preds: Any) -> None:
        for each in self.metrics:
            each.update(labels, preds)

    def update_dict(self, labels: Mapping[str, Any], preds: Mapping[str, Any]) -> None:
        for each in self.metrics:
            each.update_dict(_selected(labels, self.label_names), _selected(preds, self.output_names))

    def reset(self) -> None:
        for each in self.metrics:
            each.reset()

    def reset_local(self) -> None:
        for each in self.metrics:
            each.reset_local()

    def get(self) -> tuple[Any, Any]:
        return _columns(each.get() for each in self.metrics)

    def get_global(self) -> tuple[Any, Any]:
        return _columns(each.get_global() for each in self.metrics)


def _columns(results: Iterable[tuple[Any, Any]]) -> tuple[list[str], list[Any]]:
    rows = [row for result in results for row in _named_values(*result)]
    return [name for name, _ in rows], [value for _, value in rows]


@register
class CustomMetric(Summed):
    """The mean of `feval(label, pred)` on NumPy arrays, which may also return a total and a count.

    With `allow_extra_outputs`, predictions beyond the last label are ignored.
    """

    def __init__(
        self,
        feval: Callable[[Host, Host], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = getattr(feval, "__name__", type(feval).__name__)
            name = f"custom({name})" if "<" in str(name) else name
        super().__init__(str(name), output_names, label_names)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def _measure_pair(self, label: Host, pred: Host) -> tuple[Any, Any]:
        result = self._feval(label, pred)
        return result if isinstance(result, tuple) else of_batch(result)

    def update(self, labels: Any, preds: Any) -> None:
        if self._allow_extra_outputs:
            preds = listed(preds)[: len(listed(labels))]
        super().update(labels, preds)

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("a CustomMetric holds a function, and so has no config")


def np(numpy_feval: Callable[[Host, Host], Any], name: str | None = None, allow_extra_outputs: bool = False) -> Any:
    """A `CustomMetric`."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
