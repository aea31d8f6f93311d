"""Running products. Neither the kernels nor the composition divide, so a zero has the right gradient."""

import numpy

import ndgrad._cpu.cumprod  # noqa: F401
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.shapes import same_shape, with_length
from ndgrad._primitives import layout, reduce


def _by_pairs(x: NDArray, axis: int) -> NDArray:
    """From the running products of neighbouring pairs."""
    length = x.shape[axis]
    if length < 2:
        return x
    half = length // 2
    odd = _by_pairs(layout.narrow(x, axis, 0, half, 2) * layout.narrow(x, axis, 1, half, 2), axis)
    even = layout.narrow(odd, axis, 0, (length - 1) // 2) * layout.narrow(x, axis, 2, (length - 1) // 2, 2)
    origin, steps = (0,) * x.ndim, with_length((1,) * x.ndim, axis, 2)
    x = layout.set_window(x, odd, with_length(origin, axis, 1), steps)
    return layout.set_window(x, even, with_length(origin, axis, 2), steps) if length > 2 else x


def composed(x: NDArray, axis: int) -> NDArray:
    # float64 has the range for partial products that float32 lacks.
    products = _by_pairs(layout.astype(x, numpy.float64) if layout.is_float(x) else x, axis)
    return layout.reshape(layout.astype(products, x.dtype), x.shape)


cumprod = Primitive(
    "cumprod",
    shape=same_shape,
    params=("axis",),
    vjp=dict(x=lambda g, x, axis: _cumprod_grad(g, x, axis)),
    composition=composed,
    first_order=True,
    uses=dict(x=lambda used, axis: reduce.cumsum(used, axis, True)),
)
# It is never recorded, since `cumprod` leaves higher orders to its composition.
_cumprod_grad: Primitive = Primitive(
    "cumprod_grad", shape=lambda _, x, axis: x.shape, params=("axis",), vjp=dict.fromkeys(("head", "x"))
)
