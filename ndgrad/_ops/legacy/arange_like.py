"""Positions for an array whose shape a graph does not yet know."""

import math

from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.arguments import device
from ndgrad._ops.legacy.creation import progression
from ndgrad._ops.registry import operator
from ndgrad._primitives import index, layout
from ndgrad.context import Context


@operator("_contrib_arange_like", "contrib.arange_like")
def arange_like(
    data: NDArray,
    start: float = 0,
    step: float = 1,
    repeat: int = 1,
    ctx: Context | None = None,
    axis: int | None = None,
) -> NDArray:
    """Numbers `step` apart from `start`, each `repeat` times, in the shape of `data` or as a vector as long as `axis`.

    They have its dtype, and an integer one truncates `start` and `step`.
    """
    if repeat < 1:
        raise ValueError(f"repeat must be positive, got {repeat}")
    if not layout.is_float(data):
        start, step = int(start), int(step)
    shape = data.shape if axis is None else (data.shape[normalize_axis(axis, data.ndim)],)
    count, context = math.prod(shape), device(ctx or data.context)
    values = layout.astype(progression(start, step, -(-count // repeat), context), data.dtype)
    if repeat > 1:
        values = index.gather(values, index.iota(count, context) // repeat, 0)
    return layout.reshape(values, shape)
