"""A polynomial of the second degree."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import FIRST
from ndgrad._ops.registry import operator
from ndgrad._primitives import layout


@operator("_contrib_quadratic", "contrib.quadratic", same_shape=FIRST)
def quadratic(data: NDArray, a: float = 0, b: float = 0, c: float = 0) -> NDArray:
    """`a * data ** 2 + b * data + c`. For integers, only the result is truncated."""
    fractional = not layout.is_float(data) and any(each % 1 for each in (a, b, c))
    x = layout.cast(data, numpy.float64) if fractional else layout.widened(data)
    return layout.astype((x * a + b) * x + c, data.dtype)
