"""Positions for an array whose shape a graph does not yet know."""

import math

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.arguments import device
from ndgrad._ops.nd.creation import progression
from ndgrad._ops.registry import operator
from ndgrad._primitives import index, layout
from ndgrad.context import Context


def _check_exact(start: int, step: int, count: int, dtype: DType) -> None:
    """If the two positions at each end are exact, so are those between, which are smaller and as far apart."""
    for at in {0, 1, count - 2, count - 1}:
        position = start + at * step
        if 0 <= at < count and abs(position) < 2**63:
            with numpy.errstate(over="ignore"):
                held = numpy.array(position, numpy.int64).astype(dtype).item()
            if held != position:
                raise ValueError(f"{dtype.__name__} cannot hold a position of {position} exactly; cast the data")


@operator("_contrib_arange_like", "contrib.arange_like", npx="arange_like", precision="wide")
def arange_like(
    data: NDArray,
    start: float = 0,
    step: float = 1,
    repeat: int = 1,
    ctx: Context | None = None,
    axis: int | None = None,
) -> NDArray:
    """Numbers `step` apart from `start`, each `repeat` times, in the shape of `data` or as a vector as long as `axis`.

    They have its dtype, and an integer one truncates `start` and `step`. Whole numbers that it would round are refused.
    """
    if repeat < 1:
        raise ValueError(f"repeat must be positive, got {repeat}")
    if not layout.is_float(data):
        start, step = int(start), int(step)
    shape = data.shape if axis is None else (data.shape[normalize_axis(axis, data.ndim)],)
    count, context = math.prod(shape), device(ctx or data.context)
    distinct = -(-count // repeat)
    if start % 1 == step % 1 == 0:
        _check_exact(int(start), int(step), distinct, data.dtype)
    values = progression(start, step, distinct, context, data.dtype)
    if repeat > 1:
        values = index.gather(values, index.iota(count, context) // repeat, 0)
    return layout.reshape(values, shape)
