"""Keeps the ranks' copies of a model equal. Each rank takes the same step, by the sum of all their gradients."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy

from ndgrad._core.array import NDArray, as_legacy
from ndgrad._core.operator import published
from ndgrad._core.write import overwrite
from ndgrad._errors import Mismatch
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
    world().agree(deed, list(map(str, parameters)))
    for at, value in buckets.from_first([each.arrays[0] for each in parameters]):
        parameters[at].fill(value)


def _check_equal(parameters: Sequence[Held]) -> None:
    """By two sums of each, which is far less to send than its values."""
    wide = [as_legacy(each.arrays[0]).astype(numpy.float64) for each in parameters]
    own = numpy.array([[each.sum().asscalar(), each.abs().sum().asscalar()] for each in wide]).reshape(-1, 2)
    own = numpy.where(numpy.isfinite(own), own, 0)
    highest, lowest = world().greatest([own, -own], "float64")
    for at in numpy.flatnonzero((highest + lowest).max(1, initial=0) > DRIFT * highest[:, 1]):
        raise Mismatch(
            f"{parameters[at].name!r} has other values on some ranks. Once training has been set up, every rank must "
            "load or set the same parameters and optimizer states"
        )


class Replicas:
    def __init__(self) -> None:
        self._steps = 0

    def check(self, parameters: Sequence[Held], optimizer: Any) -> None:
        """Before a step, which must be the same on every rank."""
        facts = [f"taken {self._steps} step(s)", f"the learning rate {optimizer.learning_rate:.6g}"]
        facts.append(f"the gradient scale {optimizer.rescale_grad:.6g}, which must follow from the global batch size,")
        self._steps += 1
        is_due = self._steps % CHECKED_EVERY == 0 or self._steps & (self._steps - 1) == 0
        world().agree("takes a step", facts + [str(each) for each in parameters if is_due])
        if is_due:
            _check_equal(parameters)

    @staticmethod
    def sums(
        parameters: Sequence[Held], gradients: Sequence[NDArray | None], states: Sequence[Held]
    ) -> Iterator[tuple[int, NDArray]]:
        """The position and the sum of each gradient that some rank has. The `states` become their means."""
        facts = [f"a gradient for {each}" for each in parameters] + [f"the state {each}" for each in states]
        present = [each is not None for each in gradients]
        if world().agree("sums its gradients", facts, not all(present)):
            present = world().greatest(present, "uint8").tolist()
        places, sent = [at for at, each in enumerate(present) if each], []
        for at in places:
            own, like = gradients[at], parameters[at].arrays[0]
            sent.append(published(layout.full(like.shape, 0, like._type, like.context)) if own is None else own)
        for each in states:  # in float64, the mean of equal values is exact
            first, *others = [
                as_legacy(x).astype(numpy.float64).as_in_context(each.arrays[0].context) for x in each.arrays
            ]
            sent.append(sum(others, first) / len(each.arrays) if others else first)
        for at, total in buckets.summed(sent):
            if at < len(places):
                yield places[at], total
            else:
                states[at - len(places)].fill(total / world().size)
