"""Products along an axis, and their gradient."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, NUMBERS
from ndgrad._cuda import lines
from ndgrad._cuda.launch import divider, empty, kernel

_GROUP = 8  # children of a node
_FAMILY = lines.family("product", NUMBERS, GROUP=_GROUP)


@kernel("prod", NUMBERS)
def prod(out: NDArray, x: NDArray, axis: int) -> None:
    lines.reduce(_FAMILY, "prod", [lines.around(x.shape, axis)], lines.Job((out,), (x,)))


def _spread(out: NDArray, head: NDArray, children: NDArray, run: lines.Run, leaves: bool) -> None:
    outer, length, inner = run
    parents, outside = -(-length // _GROUP), None
    count, level = outer * parents * inner, (length * inner, leaves, divider(parents * inner))
    if parents > 1:
        outside = empty((count, 2), head, numpy.float64)
        _FAMILY.each("climb", head, count, level, outside, children)
        _spread(outside, head, outside, (outer, parents, inner), leaves=False)
    _FAMILY.each("descend", head, count, level, out, children, outside, head)


@kernel("prod_grad", FLOATS)
def prod_grad(out: NDArray, head: NDArray, x: NDArray, axis: int) -> None:
    _spread(out, head, x, lines.around(x.shape, axis), leaves=True)
