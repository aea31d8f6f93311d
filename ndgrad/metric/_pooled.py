"""Metrics that are not sums, and so keep statistics of all their batches."""

from typing import Any

from ndgrad._base.checks import check_choice
from ndgrad.metric._base import Host, Names, Summed, of_batch, pairs


class Pooled(Summed):
    """With `average='micro'` it scores all batches as one; with 'macro' it averages their scores."""

    _local_pool: Any
    _global_pool: Any

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str, **kwargs: Any) -> None:
        self.average = check_choice("average", average, "macro", "micro")
        super().__init__(name, output_names, label_names, **kwargs)

    def _pool_of_pair(self, label: Host, pred: Host) -> Any:
        """A summary of the pair, which `+` joins to another."""
        raise NotImplementedError

    def _score_of_pool(self, statistics: Any) -> float:
        raise NotImplementedError

    def _as_batches(self, summaries: list[Any]) -> list[Any]:
        """What counts as a batch: here, all the pairs of one update."""
        return [sum(summaries[1:], summaries[0])] if summaries else []

    def _instances_in(self, statistics: Any) -> int:
        """What a batch adds to `num_inst` under 'micro'."""
        return 1

    def update(self, labels: Any, preds: Any) -> None:
        for batch in self._as_batches([self._pool_of_pair(*pair) for pair in pairs(labels, preds)]):
            if self.average == "macro":
                self._add_measures([of_batch(self._score_of_pool(batch))])
                continue
            self._add_measures([(0, self._instances_in(batch))])
            self._local_pool, self._global_pool = (
                batch if old is None else old + batch for old in (self._local_pool, self._global_pool)
            )
            self.sum_metric = self._score_of_pool(self._local_pool) * self.num_inst
            self.global_sum_metric = self._score_of_pool(self._global_pool) * self.global_num_inst

    def reset(self) -> None:
        super().reset()
        self._local_pool = self._global_pool = None

    def reset_local(self) -> None:
        super().reset_local()
        self._local_pool = None


def stated(average: str) -> dict[str, str]:
    """MXNet's config omits `average`; ours does so only where the default restores it."""
    return {} if average == "macro" else dict(average=average)
