"""Shapes with unknown lengths, for the facts that graphs infer from."""

import math

from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.definition import Partial


def size_of(lengths: Partial) -> int | None:
    return None if None in lengths else math.prod(lengths)  # type: ignore[arg-type]


def without_axis(shape: Partial, axis: int) -> Partial:
    axis = normalize_axis(axis, len(shape))
    return shape[:axis] + shape[axis + 1 :]
