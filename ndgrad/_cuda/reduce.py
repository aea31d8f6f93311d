"""Reductions and running sums."""

import functools
import itertools
import math

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import DTYPES, FLOATS, NUMBERS
from ndgrad._cuda import lines
from ndgrad._cuda.launch import address_of, empty, itemsize_of, kernel

_FAMILY = lines.family("reduce")


@functools.lru_cache(maxsize=1024)
def _runs(shape: Shape, axes: Shape) -> tuple[lines.Run, ...]:
    """Each stretch of adjacent reduced axes, the longest first, within what the earlier ones leave."""
    groups = itertools.groupby([axis for axis, length in enumerate(shape) if length != 1], axes.__contains__)
    stretches = [(reduced, math.prod(shape[axis] for axis in group)) for reduced, group in groups]
    lengths, runs = [length for _, length in stretches], []
    for at in sorted([at for at, (reduced, _) in enumerate(stretches) if reduced], key=lambda at: -lengths[at]):
        runs.append(lines.around(tuple(lengths), at))
        lengths[at] = 1
    if 0 in shape or not runs:
        return ((math.prod(lengths), int(not runs), 1),)
    return tuple(runs)


def reduce_axes(name: str, out: NDArray, x: NDArray, axes: Shape) -> None:
    runs, packed = _runs(x.shape, axes), 16 // itemsize_of(x)
    outer, length, inner = runs[0]
    if name != "norm" and len(runs) == 1 and inner % packed == address_of(x) % 16 == 0:
        name, runs = f"{name}_columns", ((outer, length, inner // packed),)
    lines.reduce(_FAMILY, name, runs, lines.Job((out,), (x,)))


def _locate(name: str, out: NDArray, x: NDArray, axis: int) -> None:
    lines.reduce(_FAMILY, name, [lines.around(x.shape, axis)], lines.Job((out,), (x,)))


for _name in "sum", "max", "min", "norm":
    kernel(_name, FLOATS if _name == "norm" else DTYPES)(functools.partial(reduce_axes, _name))
for _name in "argmax", "argmin":
    kernel(_name)(functools.partial(_locate, _name))


@kernel("cumsum", NUMBERS)
def cumsum(out: NDArray, x: NDArray, axis: int, reverse: bool) -> None:
    outer, length, inner = lines.around(x.shape, axis)
    steps, totals = lines.plan(outer, length, inner), None
    if steps.segments > 1:
        totals = empty((outer, steps.segments, inner), x, numpy.float64 if x.dtype in FLOATS else x.dtype)
        _FAMILY.run("cumsum", x, steps.blocks, steps.lines, None, x, totals, reverse)
        cumsum(totals, totals, 1, False)
    _FAMILY.run("cumsum", x, steps.blocks, steps.lines, out, x, totals, reverse)
