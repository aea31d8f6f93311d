"""A Trainer's parameters, across the ranks of an MPI job."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from ndgrad import autograd
from ndgrad._base.errors import Mismatch
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import kind_of
from ndgrad._mpi.replicas import Replicas, Replicated, check_equal, take_from_first
from ndgrad._mpi.world import world
from ndgrad.gluon._parameter import Constant, Parameter


def _held(param: Parameter) -> Replicated:
    return Replicated(param.name, param._arrays())


def _take_first_values(param: Parameter) -> None:
    with autograd.pause():
        take_from_first("initializes a parameter", [_held(param)])


def _is_statistic(param: Parameter) -> bool:
    """What the forward pass may write, such as BatchNorm's running mean."""
    return not param._differentiable and not isinstance(param, Constant) and kind_of(param.dtype) == "f"


def _check_alike(param: Parameter, views: list[tuple[Any, bool, bool]]) -> None:
    """From each rank's shape, whether it has values, and whether it waits for a shape. Every rank judges alike."""
    first, first_has, _ = views[0]
    for rank, (shape, has, waits) in enumerate(views):
        pairs = itertools.zip_longest(first, shape) if first and shape else ()
        if any(None in pair or (min(pair) > 0 and pair[0] != pair[1]) for pair in pairs):
            raise Mismatch(f"the ranks differ: {param.name!r} has shape {first} on rank 0, and {shape} on rank {rank}")
        if has != first_has and not waits:
            raise Mismatch(f"the ranks differ: {param.name!r} has values on rank {rank * has}, but not on all")


class Ranks:
    def __init__(self, params: list[Parameter]) -> None:
        self._params, self._replicas = params, Replicas()
        self._key: Any = None
        with world().exchange("makes a Trainer", [f"the parameter {each.name!r} in {each.dtype}" for each in params]):
            views = world().comm.allgather([(x.shape, bool(x._data), bool(x._deferred_init)) for x in params])
        for param, *seen in zip(params, *views, strict=True):
            _check_alike(param, seen)
        for param, (shape, has, _) in zip(params, views[0], strict=True):
            param._on_first_values = None if has else _take_first_values
            if has and not param._data:
                param.shape = shape
                param._finish_deferred_init()
        with autograd.pause():
            take_from_first("makes a Trainer", [_held(each) for each in params if each._data])

    def _parts(self) -> tuple[list[int], list[Replicated], list[Replicated]]:
        """The indices of the parameters that train, those parameters, and the statistics. They seldom change."""
        key = [(id(each._data), each._grad_req) for each in self._params]
        if key != self._key:
            filled = [(at, each) for at, each in enumerate(self._params) if each._data]
            self._key, self._every = key, {at: _held(each) for at, each in filled}  # which keeps the ids in use
            indices = [at for at, each in filled if each._grad_req != "null"]
            states = [self._every[at] for at, each in filled if _is_statistic(each)]
            self._sorted = indices, [self._every[at] for at in indices], states
        return self._sorted

    def check(self, optimizer: Any) -> None:
        self._replicas.check(self._parts()[1], optimizer)

    def check_reduced(self) -> None:
        gradients = [Replicated(self._params[at].name, self._params[at].list_grad()) for at in self._parts()[0]]
        check_equal(gradients, "those are its gradients, so call allreduce_grads() before update(), or use step()")

    @staticmethod
    def is_first() -> bool:
        return world().rank == 0

    @staticmethod
    def total(count: int) -> int:
        with world().exchange("counts its samples"):
            return int(world().reduced([count], "int64", "SUM")[0])

    def sums(self, gradients: Mapping[int, NDArray], optimizer: Any) -> Iterator[tuple[int, NDArray]]:
        """From this rank's gradients by their parameters' indices, those of all ranks."""
        indices, trained, states = self._parts()
        found = self._replicas.sums(trained, list(map(gradients.get, indices)), states, optimizer)
        return ((indices[at], total) for at, total in found)
