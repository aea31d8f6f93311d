"""The operators that read images at computed places, against plain loops."""

import itertools

import numpy as np

from tests.optable.detection import WIDE, names
from tests.optable.regions import nearest_inside, pixel_at
from tests.optable.spec import Case, Op, Raises, normal, uniform


def sampler(data, grid, cudnn_off=None):
    result = np.zeros(data.shape[:2] + grid.shape[2:])
    for image, i, j in np.ndindex(len(data), *grid.shape[2:]):
        y, x = (grid[image, ::-1, i, j] + 1) / 2 * (np.array(data.shape[2:]) - 1)
        result[image, :, i, j] = pixel_at(data[image], y, x)
    return result


def generator(data, transform_type, target_shape=(0, 0)):
    size = target_shape if transform_type == "affine" else data.shape[2:]
    x, y = np.meshgrid(np.linspace(-1, 1, size[1]), np.linspace(-1, 1, size[0]))
    if transform_type == "affine":
        return np.tensordot(data.reshape(-1, 2, 3), [x, y, np.ones(size)], 1)
    return np.array([x, y]) + data * 2 / (np.reshape(size[::-1], (2, 1, 1)) - 1)


def transformer(data, loc, target_shape, transform_type, sampler_type, cudnn_off=None):
    return sampler(data, generator(loc, transform_type, target_shape))


def correlation(data1, data2, kernel_size=1, max_displacement=1, stride1=1, stride2=1, pad_size=0, is_multiply=True):
    a, b = (np.pad(each, [(0, 0)] * 2 + [(pad_size, pad_size)] * 2) for each in (data1, data2))
    rows, columns = (range(max_displacement, n - max_displacement - kernel_size + 1, stride1) for n in a.shape[2:])
    shifts = [each for each in range(-max_displacement, max_displacement + 1) if each % stride2 == 0]
    found = []
    for down, right, y, x in itertools.product(shifts, shifts, rows, columns):
        p, q = (z[..., i : i + kernel_size, j : j + kernel_size] for z, i, j in ((a, y, x), (b, y + down, x + right)))
        found.append((p * q if is_multiply else abs(p - q)).mean((1, 2, 3)))
    return np.transpose(found).reshape(len(a), -1, len(rows), len(columns))


def modulated(
    data, offset, mask, weight, bias=0, kernel=(), stride=(1, 1), dilate=(1, 1), pad=(0, 0), num_filter=0, num_group=1,
    num_deformable_group=1, read=pixel_at, **hints,
):  # fmt: skip
    (batch, channels), size = data.shape[:2], offset.shape[2:]
    offset = offset.reshape(batch, num_deformable_group, *kernel, 2, *size)
    mask = mask.reshape(batch, num_deformable_group, *kernel, *size)
    patches = np.zeros((batch, channels, *kernel, *size))
    for image, channel, a, b, i, j in np.ndindex(patches.shape):
        part = channel * num_deformable_group // channels
        y, x = np.multiply((i, j), stride) + np.multiply((a, b), dilate) - pad + offset[image, part, a, b, :, i, j]
        patches[image, channel, a, b, i, j] = read(data[image, channel], y, x) * mask[image, part, a, b, i, j]
    patches = patches.reshape(batch, num_group, -1, *size)
    result = np.einsum("ngkij,gfk->ngfij", patches, weight.reshape(num_group, num_filter // num_group, -1))
    return result.reshape(batch, num_filter, *size) + np.reshape(bias, (-1, 1, 1))


def deformable(data, offset, weight, bias=0, **params):
    def read(plane, y, x):
        return nearest_inside(plane, y, x) if 0 <= y < plane.shape[0] and 0 <= x < plane.shape[1] else 0

    return modulated(data, offset, np.ones_like(offset[:, ::2]), weight, bias, read=read, **params)


def convolutions(masked, **marks):
    def inputs(size, parts=1, share=4, moves=normal):
        mask = [uniform(0, 2, 2, 6 * parts, *size)] * masked
        return MAPS, moves(2, 12 * parts, *size), *mask, normal(6, share, 2, 3)

    shape = dict(kernel=(2, 3), num_filter=6)
    spread = dict(stride=(2, 1), dilate=(1, 2), pad=(1, 2), layout="NCHW", workspace=64)
    cases = [
        Case(*inputs((4, 4)), normal(6), **shape, **marks),
        Case(*inputs((3, 6), 2, 2), **shape, **spread, num_group=2, num_deformable_group=2, no_bias=True, **marks),
        Case(*inputs((4, 4), 4, 2), normal(6), **shape, num_group=2, num_deformable_group=4, **marks),
        Case(*inputs((6, 6), moves=lambda *shape: np.zeros(shape)), normal(6), **shape, pad=(1, 1), smooth=False),
    ]
    errors = [
        Raises("offset must have shape (2, 12, 4, 4)", *inputs((3, 4)), normal(6), **shape),
        Raises("weight must have shape", *inputs((4, 4), share=2), normal(6), **shape),
        Raises("must divide", *inputs((4, 4), 3), normal(6), **shape, num_deformable_group=3),
        Raises("needs a bias", *inputs((4, 4)), **shape),
    ]
    return cases, errors


MAPS, OTHERS = normal(2, 4, 5, 6), normal(2, 4, 5, 6, key=1)
AFFINE = dict(transform_type="affine", sampler_type="bilinear")
SLOPE = np.array([[[[1.0, 3, 7], [1, 3, 7]]]])

ROWS = [
    Op(
        "BilinearSampler",
        sampler,
        [
            Case(MAPS, uniform(-1.6, 1.6, 2, 2, 3, 7)),
            Case(normal(1, 17, 2, 3), uniform(-1, 1, 1, 2, 2, 2), cudnn_off=True),
            Case(SLOPE, [[[[-1, 0, 1, 1e4]], [[-1, 1, 1, 0]]]], grad=[[[[1, 0, 0], [0, 1, 1]]]], id="on-pixels"),
        ],
        [Raises("grid must have shape (2, 2, height, width)", MAPS, normal(2, 3, 3, 2))],
        slack=4,
    ),
    Op(
        "GridGenerator",
        generator,
        [
            Case(normal(2, 6), transform_type="affine", target_shape=(3, 4)),
            Case(normal(2, 2, 3, 4), transform_type="warp"),
            Case(normal(2, 6), transform_type="affine", target_shape=(1, 4), differs="MXNet gives NaN"),
        ],
        [
            Raises("two positive", normal(2, 6), transform_type="affine"),
            Raises("(batch, 6)", normal(2, 2, 3), transform_type="affine", target_shape=(3, 4)),
            Raises("two pixels", normal(2, 2, 1, 4), transform_type="warp"),
        ],
    ),
    Op(
        "SpatialTransformer",
        transformer,
        [
            Case(MAPS, normal(2, 6) / 5, target_shape=(3, 4), **AFFINE),
            Case(MAPS, normal(2, 6), target_shape=(6, 5), cudnn_off=True, **AFFINE),
        ],
        [Raises("loc must have shape (2, 6)", MAPS, normal(1, 6), target_shape=(3, 4), **AFFINE)],
        slack=4,
    ),
    Op(
        "Correlation",
        correlation,
        [
            Case(MAPS, OTHERS),
            Case(MAPS, OTHERS, max_displacement=3, stride1=2, stride2=2, pad_size=3),
            Case(MAPS, OTHERS, kernel_size=3, stride1=2, pad_size=2, is_multiply=False),
            Case(MAPS, OTHERS, kernel_size=3, max_displacement=0),
        ],
        [
            Raises("odd", MAPS, OTHERS, kernel_size=2),
            Raises("one shape", MAPS, OTHERS[:1]),
            Raises("exceed", MAPS, OTHERS, max_displacement=3),
            Raises("strides must be positive", MAPS, OTHERS, stride2=0),
        ],
    ),
    Op(names("DeformableConvolution"), deformable, *convolutions(False), WIDE, slack=4),
    Op(names("ModulatedDeformableConvolution"), modulated, *convolutions(True), WIDE, slack=4),
]
