"""Keeps the ranks' copies of a model equal. Each rank takes the same step, by the sum of all their gradients."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy

from ndgrad._core.array import NDArray, as_legacy
from ndgrad._core.operator import published
from ndgrad._core.write import overwrite
from ndgrad._errors import InvalidValue, Mismatch
from ndgrad._mpi import buckets
from ndgrad._mpi.world import world
from ndgrad._primitives import layout

CHECKED_EVERY = 256  # steps, and before that at each power of two
DRIFT = 1e-5  # processors of two kinds may round differently


class Held(NamedTuple):
    """A parameter, with its array on each context."""

    name: Any
    arrays: Sequence[NDArray]

    def __str__(self) -> str:
        return described(self.name, self.arrays[0].shape, self.arrays[0]._type)

    def fill(self, value: NDArray) -> None:
        for each in map(as_legacy, self.arrays):
            overwrite(each, value.astype(each._type, copy=False).as_in_context(each.context))


def described(name: Any, shape: Any, dtype: Any) -> str:
    return f"{name!r} of shape {shape} and {numpy.dtype(dtype).name}"


def take_from_first(deed: str, parameters: Sequence[Held]) -> None:
    with world().exchange(deed, list(map(str, parameters))):
        for at, value in buckets.from_first([each.arrays[0] for each in parameters]):
            parameters[at].fill(value)


def check_equal(held: Sequence[Held], advice: str) -> None:
    """By two sums of each, which is far less to send than its values."""
    wide = (as_legacy(each.arrays[0]).astype(numpy.float64) for each in held)
    own = numpy.array([[each.sum().asscalar(), each.abs().sum().asscalar()] for each in wide]).reshape(-1, 2)
    own = numpy.where(numpy.isfinite(own), own, 0)
    with world().exchange("compares arrays", list(map(str, held))):
        highest, lowest = world().reduced([own, -own], "float64")
    for at in numpy.flatnonzero((highest + lowest).max(1, initial=0) > DRIFT * highest[:, 1]).tolist():
        raise Mismatch(f"{held[at].name!r} has other values on some ranks; {advice}")


def _mean_of_contexts(state: Held) -> NDArray:
    """In float64, the mean of equal values is exact."""
    context = state.arrays[0].context
    first, *others = [as_legacy(each).astype(numpy.float64).as_in_context(context) for each in state.arrays]
    return sum(others, first) / len(state.arrays) if others else first


class Replicas:
    def __init__(self) -> None:
        self._steps = 0

    def check(self, parameters: Sequence[Held], optimizer: Any) -> None:
        """Before a step, which must be the same on every rank."""
        kind = type(optimizer).__name__
        if getattr(optimizer, "_draws", False) and world().size > 1:
            raise InvalidValue(f"{kind} cannot serve several ranks, since each would add noise of its own")
        facts = [f"taken {self._steps} step(s) of {kind}", f"the learning rate {optimizer.learning_rate:.6g}"]
        facts.append(f"the gradient scale {optimizer.rescale_grad:.6g}, which must follow from the global batch size,")
        with world().exchange("takes a step", facts):
            self._steps += 1
        if self._steps % CHECKED_EVERY == 0 or self._steps & (self._steps - 1) == 0:
            check_equal(
                parameters, "once training is set up, all must load or set the same values and optimizer states"
            )

    @staticmethod
    def sums(
        parameters: Sequence[Held], gradients: Sequence[NDArray | None], states: Sequence[Held]
    ) -> Iterator[tuple[int, NDArray]]:
        """The position and the sum of each gradient that some rank has. The `states` become their means."""
        facts = [f"a gradient for {each}" for each in parameters] + [f"the state {each}" for each in states]
        present = [each is not None for each in gradients]
        with world().exchange("sums its gradients", facts, not all(present)) as some_lack:
            present = world().reduced(present, "uint8").tolist() if some_lack else present
            places, sent = [at for at, each in enumerate(present) if each], []
            for at in places:
                own, like = gradients[at], parameters[at].arrays[0]
                sent.append(published(layout.full(like.shape, 0, like._type, like.context)) if own is None else own)
            for at, total in buckets.summed([*sent, *map(_mean_of_contexts, states)]):
                if at < len(places):
                    yield places[at], total
                else:
                    states[at - len(places)].fill(total / world().size)
