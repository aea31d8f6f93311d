"""The arguments that convolution and pooling layers share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy

from ndgrad._base.errors import Mismatch

Lengths = int | Sequence[int]

_ARGUMENTS = dict(kernel="the window's size", stride="strides", dilate="dilation", pad="padding", adj="output_padding")


def describe_window(layer: object, rank: int, layout: str, **lengths: Any) -> dict[str, Any]:
    """The operator's arguments, with one of each of `lengths` for each of `rank` axes."""
    who, axes = type(layer).__name__, "DHW"[-rank:]
    if layout not in (f"NC{axes}", f"N{axes}C"):
        raise Mismatch(f"{who}: layout must be 'NC{axes}' or 'N{axes}C', got {layout!r}")
    window: dict[str, Any] = {}
    for key, given in lengths.items():
        values, least = given if numpy.ndim(given) else [given] * rank, 0 if key in ("pad", "adj") else 1
        if len(values) != rank or not all(isinstance(each, Integral) and int(each) >= least for each in values):
            raise Mismatch(
                f"{who}: {_ARGUMENTS[key]} must be an integer of at least {least}, or {rank} of them, got {given!r}"
            )
        window[key] = tuple(map(int, values))
    return window | dict(layout=layout)
