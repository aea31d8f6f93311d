"""Loops over flat lists of arrays, for eager code and graphs alike. Their steps go on the tape as any operators do."""

from collections.abc import Sequence
from typing import Any

from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.operator import published
from ndgrad._core.shapes import with_length
from ndgrad._primitives import layout
from ndgrad.context import Context

Arrays = list[NDArray]


def length_of(sequences: Arrays) -> int:
    lengths = {each.shape[0] if each.ndim else 0 for each in sequences}
    if len(lengths) != 1 or 0 in lengths:
        shapes = ", ".join(str(each.shape) for each in sequences) or "none"
        raise InvalidValue(f"foreach needs data that share a first axis of 1 or more, got {shapes}")
    return lengths.pop()


def row(sequence: NDArray, at: int, as_scalar: bool) -> NDArray:
    shape = sequence.shape[1:] or (() if as_scalar else (1,))
    return published(layout.reshape(layout.part(as_nd(sequence), 0, at, 1), shape), sequence)


def stacked(steps: Sequence[Arrays], length: int) -> Arrays:
    """Each output of all the steps, and then zeros up to `length`."""
    for at, outputs in enumerate(steps):
        first, own = ([f"{each._type.__name__}{list(each.shape)}" for each in x] for x in (steps[0], outputs))
        if own != first:
            raise InvalidValue(f"step {at} gives {', '.join(own)}, but step 0 gave {', '.join(first)}")
    joined = []
    for series in zip(*steps, strict=True):
        like, parts = series[0], [layout.reshape(as_nd(each), (1, *each.shape)) for each in series]
        if length > len(steps):
            parts.append(layout.full(with_length(parts[0].shape, 0, length - len(steps)), 0, like._type, like.context))
        joined.append(published(layout.concat(*parts, 0), like))
    return joined


def holds(condition: Any) -> bool:
    if isinstance(condition, NDArray) and condition.size != 1:
        raise InvalidValue(f"a condition must have one element, got shape {condition.shape}")
    return bool(condition)


def zeros_like(array: NDArray, context: Context) -> NDArray:
    return published(layout.full(array.shape, 0, array._type, context))
