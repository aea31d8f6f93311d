"""Metrics that are not sums, and so keep statistics of all their batches."""

from typing import Any

from ndgrad._choices import check_choice
from ndgrad.metric._base import Host, Names, Summed, pairs


class Pooled(Summed):
    """With `average='micro'` it scores all batches as one; with 'macro' it averages their scores."""

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str, **kwargs: Any) -> None:
        self.average = check_choice("average", average, "macro", "micro")
        super().__init__(name, output_names, label_names, **kwargs)

    def _statistics(self, label: Host, pred: Host) -> Any:
        """A summary of the pair, which `+` joins to another."""
        raise NotImplementedError

    def _rate(self, statistics: Any) -> float:
        raise NotImplementedError

    def _batches(self, summaries: list[Any]) -> list[Any]:
        """What counts as a batch: here, all the pairs of one update."""
        return [sum(summaries[1:], summaries[0])] if summaries else []

    def _weight(self, statistics: Any) -> int:
        """What a batch adds to `num_inst` under 'micro'."""
        return 1

    def update(self, labels: Any, preds: Any) -> None:
        for batch in self._batches([self._statistics(*pair) for pair in pairs(labels, preds)]):
            if self.average == "macro":
                self._add([(self._rate(batch), 1)])
                continue
            self._add([(0, self._weight(batch))])
            self._local, self._global = (batch if old is None else old + batch for old in (self._local, self._global))
            self.sum_metric = self._rate(self._local) * self.num_inst
            self.global_sum_metric = self._rate(self._global) * self.global_num_inst

    def reset(self) -> None:
        super().reset()
        self._local: Any = None
        self._global: Any = None

    def reset_local(self) -> None:
        super().reset_local()
        self._local = None


def stated(average: str) -> dict[str, str]:
    """MXNet's config omits `average`; ours does so only where the default restores it."""
    return {} if average == "macro" else dict(average=average)
