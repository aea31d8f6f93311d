"""Sorting and searching. Every sort is stable, and puts NaN last."""

from typing import Literal

from ndgrad._core.array import NDArray
from ndgrad._ops.legacy.sort import ordered
from ndgrad._ops.numpy.reduce import along
from ndgrad._ops.numpy.registry import function
from ndgrad._primitives import index

Kind = Literal["quicksort", "mergesort", "heapsort", "stable"] | None


def _no_fields(order: str | None) -> None:
    if order is not None:
        raise ValueError("order names fields, which these arrays do not have")


@function("argsort", method=True)
def argsort(a: NDArray, axis: int | None = -1, kind: Kind = None, order: str | None = None) -> NDArray:
    """The positions that would sort `a` along `axis`, or flattened. A stable sort serves every `kind`."""
    _no_fields(order)
    return ordered(*along(a, axis), 0, True)[1]


@function("sort")
def sort(a: NDArray, axis: int | None = -1, kind: Kind = None, order: str | None = None) -> NDArray:
    """The elements in ascending order along `axis`, or flattened. Each keeps its gradient."""
    _no_fields(order)
    return index.take_along(*ordered(*along(a, axis), 0, True))
