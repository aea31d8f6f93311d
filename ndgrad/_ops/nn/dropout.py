"""Dropout."""

from typing import Any, Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis
from ndgrad._core.tape import is_training
from ndgrad._ops.definition import FIRST, Settings
from ndgrad._ops.drawing import random_operator
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import random as prim
from ndgrad._primitives.streams import next_stream


def _in_mode(p: Any, training: bool) -> Settings:
    return {} if p.mode == "always" or p.p == 0 else dict(mode="always") if training else dict(p=0.0)


@random_operator("Dropout", npx="dropout", same_shape=FIRST, outputs_in_mxnet=2, in_mode=_in_mode)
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
