"""Keeps the ranks' copies of a model equal. Each rank takes the same step, by the sum of all their gradients."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.composite import as_dense
from ndgrad._core.write import overwrite
from ndgrad._mpi import buckets
from ndgrad._mpi.gradients import is_irregular, summed
from ndgrad._mpi.world import world

CHECKED_EVERY = 256  # steps, and before that at each power of two
DRIFT = 1e-5  # processors of two kinds may round differently


class Replicated:
    """A parameter, with its array on each context."""

    def __init__(self, name: Any, arrays: Sequence[NDArray]) -> None:
        self.name, self.arrays, self.fact = name, arrays, described(name, arrays[0].shape, arrays[0]._type)

    def fill(self, value: NDArray) -> None:
        for each in map(as_nd, self.arrays):
            overwrite(each, value if value.context is each.context else value.as_in_context(each.context))


def described(name: Any, shape: Any, dtype: Any) -> str:
    return f"{name!r} of shape {shape} and {dtype.__name__}"


def take_from_first(deed: str, parameters: Sequence[Replicated]) -> None:
    with world().exchange(deed, [each.fact for each in parameters]):
        for at, value in buckets.from_first([as_dense(each.arrays[0]) for each in parameters]):
            parameters[at].fill(value)


def check_equal(held: Sequence[Replicated], advice: str) -> None:
    """By two sums of each, which is far less to send than its values."""
    wide = (as_nd(each.arrays[0]).astype(numpy.float64) for each in held)
    own = numpy.array([[each.sum().asscalar(), each.abs().sum().asscalar()] for each in wide]).reshape(-1, 2)
    own = numpy.where(numpy.isfinite(own), own, 0)
    with world().exchange("compares arrays", [each.fact for each in held]):
        highest, lowest = world().reduced([own, -own], "float64")
    for at in numpy.flatnonzero((highest + lowest).max(1, initial=0) > DRIFT * highest[:, 1]).tolist():
        raise Mismatch(f"{held[at].name!r} has other values on some ranks; {advice}")


def _mean_of_contexts(state: Replicated) -> NDArray:
    first = as_nd(state.arrays[0])
    if len(state.arrays) == 1:
        return first
    return first + sum(as_nd(each).as_in_context(first.context) - first for each in state.arrays) / len(state.arrays)


class Replicas:
    def __init__(self) -> None:
        self._steps = 0

    def _before_step(self, parameters: Sequence[Replicated], optimizer: Any) -> list[str]:
        """What the ranks must agree on, for the step to be the same on each."""
        kind = type(optimizer).__name__
        if getattr(optimizer, "_draws", False) and world().size > 1:
            raise InvalidValue(f"{kind} cannot serve several ranks, since each would add noise of its own")
        self._steps += 1
        if self._steps % CHECKED_EVERY == 0 or self._steps & (self._steps - 1) == 0:
            check_equal(
                parameters, "once training is set up, all must load or set the same values and optimizer states"
            )
        return [
            f"reached step {self._steps} of {kind}",
            f"the learning rate {optimizer.learning_rate:.6g}",
            f"the gradient scale {optimizer.rescale_grad:.6g}, which must follow from the global batch size,",
        ]

    def check(self, parameters: Sequence[Replicated], optimizer: Any) -> None:
        """Before a step by gradients that have been summed already."""
        with world().exchange("takes a step", self._before_step(parameters, optimizer)):
            pass

    def sums(
        self,
        parameters: Sequence[Replicated],
        gradients: Sequence[NDArray | None],
        states: Sequence[Replicated],
        optimizer: Any,
    ) -> Iterator[tuple[int, NDArray]]:
        """The position and the sum of each gradient that some rank has. The `states` become their means.

        With an `optimizer`, which is to step by them, this does the work of `check` too.
        """
        facts = [each.fact for each in (*parameters, *states)]
        facts += self._before_step(parameters, optimizer) if optimizer else []
        with world().exchange("sums its gradients", facts, is_irregular(gradients)) as irregular:
            likes, means = [each.arrays[0] for each in parameters], list(map(_mean_of_contexts, states))
            for at, total in summed(gradients, likes, irregular, means):
                if at < len(parameters):
                    yield at, total
                else:
                    states[at - len(parameters)].fill(total)
