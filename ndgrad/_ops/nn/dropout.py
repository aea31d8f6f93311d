"""Dropout."""

from typing import Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis
from ndgrad._core.tape import is_training
from ndgrad._ops.drawing import random_operator
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import random as prim
from ndgrad._primitives.streams import next_stream


@random_operator("Dropout")
def dropout(
    data: NDArray,
    p: float = 0.5,
    mode: Literal["training", "always"] = "training",
    axes: Shape = (),
    cudnn_off: bool | None = False,
) -> NDArray:
    """In training, zero each element with probability `p` and divide the rest by `1 - p`.

    The elements along each of `axes` share one fate.
    """
    if not 0 <= p <= 1:
        raise ValueError(f"p must be from 0 to 1, got {p}")
    shared = [normalize_axis(axis, data.ndim) for axis in axes]
    if p == 0 or not (mode == "always" or is_training()):
        return data
    if not shared:
        return prim.dropout(data, p, *next_stream(data.context))
    x = layout.widened(data)
    ones = layout.full(tuple([1 if axis in shared else n for axis, n in enumerate(x.shape)]), 1, x.dtype, x.context)
    factors = prim.dropout(ones, p, *next_stream(data.context))
    return layout.astype(elementwise.multiply_no_nan(factors, x), data.dtype)
