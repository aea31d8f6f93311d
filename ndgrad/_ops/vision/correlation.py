"""Comparing the patches of two feature maps, as optical flow networks do."""

import itertools

from ndgrad._core.array import NDArray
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
    a, b, inside = (_padded(x, pad_size) for x in (a, b, layout.full((1, 1, *a.shape[2:]), 1, a.dtype, a.context)))
    step = stride1 if kernel_size == 1 else 1
    span = tuple([((count - 1) * stride1 + kernel_size - 1) // step + 1 for count in size])

    def displaced(x: NDArray, down: int, right: int) -> NDArray:
        return layout.window(
            x, (0, 0, max_displacement + down, max_displacement + right), (1, 1, step, step), x.shape[:2] + span
        )

    reach, still, planes = max_displacement // stride2 * stride2, displaced(a, 0, 0), []
    for shift in itertools.product(range(-reach, reach + 1, stride2), repeat=2):
        moved = displaced(b, *shift)
        plane = reduce.mean(still * moved if is_multiply else distance(still, moved), (1,))
        if is_multiply and pad_size:  # a product with the padding is 0, whatever the pixel
            plane = elementwise.where(displaced(inside, 0, 0) * displaced(inside, *shift), plane, 0)
        planes.append(plane)
    result = layout.concat(*planes, 1)
    if kernel_size > 1:
        axes = [pool.Axis(length, count, kernel_size, stride1, 0, 0) for length, count in zip(span, size, strict=True)]
        result = pool.sum_pool(result, tuple(axes), True)
    return layout.astype(result, data1.dtype)
