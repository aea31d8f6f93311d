"""A Trainer's parameters, across the ranks of an MPI job."""

from collections.abc import Iterator, Mapping
from typing import Any

from ndgrad import autograd
from ndgrad._core.array import NDArray
from ndgrad._mpi.replicas import Held, Replicas, described, take_from_first
from ndgrad._mpi.world import world
from ndgrad.gluon._parameter import Constant, Parameter


def _held(param: Parameter) -> Held:
    return Held(param.name, param._arrays())


def _take_first_values(param: Parameter) -> None:
    with autograd.pause():
        take_from_first("initializes a parameter", [_held(param)])


def _is_statistic(param: Parameter) -> bool:
    """What the forward pass may write, such as BatchNorm's running mean."""
    return not param._differentiable and not isinstance(param, Constant) and param.dtype.kind == "f"


class Ranks:
    def __init__(self, params: list[Parameter]) -> None:
        self._params, self._replicas = params, Replicas()
        facts = [
            described(each.name, each.shape, each.dtype) + ", with no values" * (not each._data) for each in params
        ]
        world().agree("makes a Trainer", [f"the parameter {each}" for each in facts])
        with autograd.pause():
            take_from_first("makes a Trainer", [_held(each) for each in params if each._data])
        for each in params:
            if not each._data:
                each._on_first_values = _take_first_values

    def _trained(self) -> list[int]:
        return [at for at, each in enumerate(self._params) if each._data and each._grad_req != "null"]

    def check(self, optimizer: Any) -> None:
        self._replicas.check([_held(x) for x in self._params if x._data and not _is_statistic(x)], optimizer)

    def sums(self, gradients: Mapping[int, NDArray]) -> Iterator[tuple[int, NDArray]]:
        """From this rank's gradients by their parameters' indices, those of all ranks."""
        indices, states = self._trained(), [_held(each) for each in self._params if each._data and _is_statistic(each)]
        found = Replicas.sums([_held(self._params[at]) for at in indices], list(map(gradients.get, indices)), states)
        return ((indices[at], total) for at, total in found)
