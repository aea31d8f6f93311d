"""Sums of gradients that some ranks may lack, and that may be row-sparse. Of those, only the touched rows travel.

They belong inside a `World.exchange`, whose flag must be `is_irregular`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.composite import as_dense, is_sparse
from ndgrad._core.host import from_host, to_numpy
from ndgrad._core.operator import published
from ndgrad._mpi import buckets
from ndgrad._mpi.world import world
from ndgrad._ops.shared.storage import DENSE, ROW_SPARSE, zeros_stored_as

_ABSENT, _BY_ROWS, _WHOLE = range(3)  # the highest among the ranks counts


def is_irregular(gradients: Sequence[NDArray | None]) -> bool:
    return any(each is None or is_sparse(each) for each in gradients)


def _forms(gradients: Sequence[NDArray | None]) -> list[int]:
    own = [_ABSENT if x is None else _BY_ROWS if x.stype == ROW_SPARSE else _WHOLE for x in gradients]
    return world().reduced(own, "uint8").tolist()


def _touched_rows(arrays: list[Any]) -> list[NDArray]:
    """For each row-sparse array, the rows that any rank stores."""
    gathered = world().comm.allgather([to_numpy(each._pattern.keys) for each in arrays]) if arrays else []
    unions = [numpy.unique(numpy.concatenate(rows)) for rows in zip(*gathered, strict=True)]
    return [from_host(rows, numpy.int64, each.context) for rows, each in zip(unions, arrays, strict=True)]


def summed(
    gradients: Sequence[NDArray | None], likes: Sequence[NDArray], irregular: bool, averaged: Sequence[NDArray] = ()
) -> Iterator[tuple[int, NDArray]]:
    """The position and the sum of each gradient that some rank has; and after those the means of the `averaged`."""
    forms = _forms(gradients) if irregular else [_WHOLE] * len(gradients)
    sent: dict[int, Any] = {}
    for at, (form, own, like) in enumerate(zip(forms, gradients, likes, strict=True)):
        if form != _ABSENT:
            if own is None:
                stype = ROW_SPARSE if form == _BY_ROWS else DENSE
                own = published(zeros_stored_as(stype, like.shape, like._type, like.context))
            sent[at] = own if form == _BY_ROWS else as_dense(own)
    sparse = {at: each for at, each in sent.items() if forms[at] == _BY_ROWS}
    rows = dict(zip(sparse, _touched_rows(list(sparse.values())), strict=True))
    sent |= {at: each._values_at(rows[at]) for at, each in sparse.items()}
    places = [*sent, *range(len(gradients), len(gradients) + len(averaged))]
    for position, total in buckets.summed([*sent.values(), *averaged], len(averaged)):
        at = places[position]
        yield at, sparse[at]._with_keys(rows[at], total) if at in sparse else total
