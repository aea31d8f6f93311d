"""Lazy updates: a step by a row-sparse gradient leaves the other rows of the weight and of its states alone."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ndgrad._base.nests import mapped
from ndgrad._core import write
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import frozen
from ndgrad._ops.registry import Operator
from ndgrad._ops.shared.storage import ROW_SPARSE
from ndgrad._ops.sparse.dispatch import Plan, rule
from ndgrad._ops.sparse.stored import Stored
from ndgrad._primitives import index


def writable(arrays: Any) -> Any:
    """A nest of arrays, with a dense view for each that is sparse."""
    return mapped(Stored._in_place, arrays, Stored)


@contextlib.contextmanager
def rows_to_update(grad: Any, arrays: Any) -> Iterator[Any]:
    """The rows that `grad` stores, of each in a nest of arrays. They are put back unless the block raises."""
    rows, pairs = grad._pattern.keys, list[tuple[NDArray, NDArray]]()

    def picked(whole: NDArray) -> NDArray:
        if whole.shape[:1] != grad.shape[:1]:
            raise ValueError(f"the gradient has shape {grad.shape}, but the weight or a state has {whole.shape}")
        if any(write.overlaps(whole, other) for other, _ in pairs):
            raise ValueError("the weight and its states must be different arrays")
        write.prepare_write(whole)
        pairs.append((whole, index.gather(whole, rows, 0)))
        return pairs[-1][1]

    yield mapped(picked, writable(arrays), NDArray)
    for whole, part in pairs:
        write.update(whole, index.put, rows, part)


def _lazily(operator: Operator, p: Any) -> Plan:
    def run() -> NDArray:
        weight = p.weight if getattr(p, "_in_place", False) else frozen(p.weight)
        states = {name: getattr(p, name) for name in operator._definition.auxiliary}
        with rows_to_update(p.grad, dict(states, weight=weight)) as rows:
            Operator.__call__(operator, **vars(p) | rows | dict(grad=p.grad._values, _in_place=True))
        return weight

    return Plan(p.weight.stype, run, follows_zeros=True)


@rule("sgd_update", "sgd_mom_update", "adam_update", "sparse.adagrad_update", "contrib.group_adagrad_update")
def _update(operator: Operator, p: Any) -> Plan | None:
    return _lazily(operator, p) if p.grad.stype == ROW_SPARSE and getattr(p, "lazy_update", True) else None


@rule("ftrl_update")
def _ftrl_update(operator: Operator, p: Any) -> Plan | None:
    return _lazily(operator, p) if p.grad.stype == p.weight.stype == ROW_SPARSE else None
