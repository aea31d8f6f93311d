"""Between bits and the bytes that hold them."""

from typing import Any, Literal

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.shapes import with_length
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import truth
from ndgrad._ops.np.reduce import along
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import moveaxis
from ndgrad._primitives import elementwise, index, layout, reduce

BitOrder = Literal["big", "little"]
_OF_BYTES: dict[str, Any] = dict(dtypes=rules.fixed(numpy.uint8), stand_in_dtypes=lambda p: dict(a=numpy.uint8))


def _shifts(x: NDArray, axis: int, bitorder: BitOrder) -> NDArray:
    """The place of each bit in its byte, along a new axis after `axis`."""
    places = index.positions((8, *x.shape[axis + 1 :]), 0, x)
    return layout.cast(7 - places if bitorder == "big" else places, numpy.uint8)


def _resized(x: NDArray, axis: int, length: int) -> NDArray:
    if length <= x.shape[axis]:
        return layout.narrow(x, axis, 0, length)
    zeros = layout.full(with_length(x.shape, axis, length - x.shape[axis]), 0, x.dtype, x.context)
    return layout.concat(x, zeros, axis)


@function("packbits", **_OF_BYTES)
def packbits(a: NDArray, axis: int | None = None, bitorder: BitOrder = "big") -> NDArray:
    """A uint8 for each eight truth values along `axis`, or in the flattened array. Zeros fill the last."""
    if layout.is_float(a):
        raise TypeError(f"needs integers or bools, not {a.dtype.__name__}")
    a, axis = along(a, axis)
    count = -(-a.shape[axis] // 8)
    bits = _resized(layout.cast(truth(a), numpy.uint8), axis, 8 * count)
    bits = layout.reshape(bits, (*a.shape[:axis], count, 8, *a.shape[axis + 1 :]))
    packed = reduce.sum(elementwise.left_shift(bits, _shifts(a, axis, bitorder)), (axis + 1,))
    return layout.reshape(packed, with_length(a.shape, axis, count))


@function("unpackbits", **_OF_BYTES)
def unpackbits(a: NDArray, axis: int | None = None, count: int | None = None, bitorder: BitOrder = "big") -> NDArray:
    """The bits of each uint8 along `axis`, or in the flattened array: `count` of them, or so many fewer than all."""
    if a.dtype is not numpy.uint8:
        raise TypeError(f"needs uint8, not {a.dtype.__name__}")
    a, axis = along(a, axis)
    length = 8 * a.shape[axis]
    if count is not None and count < -length:
        raise ValueError(f"cannot leave out {-count} of {length} bits")
    every_byte = layout.cast(index.positions((256, 1), 0, a), numpy.uint8)
    table = elementwise.bitwise_and(elementwise.right_shift(every_byte, _shifts(every_byte, 1, bitorder)), 1)
    bits = moveaxis(index.gather(table, layout.cast(a, numpy.int64), 0), (-1,), (axis + 1,))
    bits = layout.reshape(bits, with_length(a.shape, axis, length))
    return bits if count is None else _resized(bits, axis, count + length if count < 0 else count)
