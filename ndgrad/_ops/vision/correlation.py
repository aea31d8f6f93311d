"""Comparing the patches of two feature maps, as optical flow networks do."""

import itertools
from typing import NamedTuple

import ndgrad._cpu.correlation  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.boxes import floats
from ndgrad._ops.shared.interpolation import check_images
from ndgrad._primitives import elementwise, layout, pool, reduce
from ndgrad._primitives.distance import distance


def _padded(x: NDArray, pad: int) -> NDArray:
    if not pad:
        return x
    zeros = layout.full((*x.shape[:2], *[length + 2 * pad for length in x.shape[2:]]), 0, x.dtype, x.context)
    return layout.set_window(zeros, x, (0, 0, pad, pad), (1, 1, 1, 1))


class Shifts(NamedTuple):
    """Pixels of a padded map, from `margin` on and `step` apart, and their partners up to `margin` away."""

    size: Shape  # the pixels down and across
    step: int
    pad: int
    margin: int
    stride: int  # between shifts

    @property
    def per_axis(self) -> int:
        return self.margin // self.stride * 2 + 1


def composed(a: NDArray, b: NDArray, shifts: Shifts, is_multiply: bool = True) -> NDArray:
    """A plane for each shift, with the means over the channels."""
    size, step, pad, margin, stride = shifts
    a, b, inside = (_padded(x, pad) for x in (a, b, layout.full((1, 1, *a.shape[2:]), 1, a.dtype, a.context)))

    def displaced(x: NDArray, down: int, right: int) -> NDArray:
        return layout.window(x, (0, 0, margin + down, margin + right), (1, 1, step, step), x.shape[:2] + size)

    reach, still, planes = margin // stride * stride, displaced(a, 0, 0), []
    for shift in itertools.product(range(-reach, reach + 1, stride), repeat=2):
        moved = displaced(b, *shift)
        plane = reduce.mean(still * moved if is_multiply else distance(still, moved), (1,))
        if is_multiply and pad:  # a product with the padding is 0, whatever the pixel
            plane = elementwise.where(displaced(inside, 0, 0) * displaced(inside, *shift), plane, 0)
        planes.append(plane)
    return layout.concat(*planes, 1)


def _used(used: NDArray, shape: Shape, shifts: Shifts, second: bool) -> NDArray:
    return _correlate_grad(abs(used), layout.full(shape, 1, used.dtype, used.context), shifts, second)


# Products, for a `step` of 1.
_correlate = Primitive(
    "correlate",
    shape=lambda a, _, shifts: (a.shape[0], shifts.per_axis**2, *shifts.size),
    params=("shifts",),
    vjp=dict(
        a=lambda g, b, shifts: _correlate_grad(g, b, shifts, False),
        b=lambda g, a, shifts: _correlate_grad(g, a, shifts, True),
    ),
    composition=composed,
    first_order=True,
    linear=("a", "b"),
    uses=dict(
        a=lambda used, input_shape, shifts: _used(used, input_shape, shifts, False),
        b=lambda used, input_shape, shifts: _used(used, input_shape, shifts, True),
    ),
)
# It is never recorded, since higher orders go through the composition.
_correlate_grad: Primitive = Primitive(
    "correlate_grad",
    shape=lambda _, other, *params: other.shape,
    params=("shifts", "second"),
    vjp=dict.fromkeys(("head", "other")),
)


@operator("Correlation", outputs_in_mxnet=3)
def correlation(
    data1: NDArray,
    data2: NDArray,
    kernel_size: int = 1,
    max_displacement: int = 1,
    stride1: int = 1,
    stride2: int = 1,
    pad_size: int = 0,
    is_multiply: bool = True,
) -> NDArray:
    """The mean product, or else absolute difference, of patches of `data1` with displaced ones of `data2`.

    Patches are `stride1` apart. There is a channel for each displacement by multiples of `stride2`, row by row.
    """
    a, b = floats(data1=data1, data2=data2)
    check_images(data1=a)
    if a.shape != b.shape:
        raise ValueError(f"data1 and data2 must have one shape, got {a.shape} and {b.shape}")
    if kernel_size < 1 or kernel_size % 2 == 0:
        raise ValueError(f"kernel_size must be positive and odd, got {kernel_size}")
    if min(stride1, stride2) < 1 or min(max_displacement, pad_size) < 0:
        raise ValueError("strides must be positive, and max_displacement and pad_size not negative")
    padded = tuple([length + 2 * pad_size for length in a.shape[2:]])
    size = [(length - 2 * max_displacement - kernel_size) // stride1 + 1 for length in padded]
    if min(size) < 1:
        raise ValueError(f"kernel_size and max_displacement exceed the padded size, {padded}")
    step = stride1 if kernel_size == 1 else 1
    span = tuple([((count - 1) * stride1 + kernel_size - 1) // step + 1 for count in size])
    shifts = Shifts(span, step, pad_size, max_displacement, stride2)
    fused = is_multiply and step == 1 and a.size > 0
    result = _correlate(a, b, shifts) if fused else composed(a, b, shifts, is_multiply)
    if kernel_size > 1:
        axes = [pool.Axis(length, count, kernel_size, stride1, 0, 0) for length, count in zip(span, size, strict=True)]
        result = pool.sum_pool(result, tuple(axes), True)
    return layout.astype(result, data1.dtype)
