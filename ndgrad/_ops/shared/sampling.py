"""Bilinear samples of every plane of an image at the same points.

`x` is (images, channels, height, width), `points` is (images, sets, 2, count), and the samples are
(images, channels, sets, count). A `Reading` says what the points mean:

- `FADING`: y and then x, in pixels, with zeros all around the image.
- `GRID`: the same, but x and then y, from -1 to 1 between the corner pixels.
- `CUT`: y and then x, in pixels. The last pixel holds up to the axis's length, and all outside is zero.
"""

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._cpu.sample import Reading
from ndgrad._ops.shared import interpolation
from ndgrad._ops.shared.boxes import fields
from ndgrad._ops.shared.interpolation import Taps
from ndgrad._primitives import elementwise, index, layout, reduce

# The kernels count along an axis in float32, and through a plane in int32.
_MOST_LENGTH, _MOST_PIXELS = 2**24, 2**31 - 1


def _side(at: NDArray, length: int, reading: Reading) -> Taps:
    if reading == Reading.CUT:
        return interpolation.clamped(at, length, elementwise.greater_equal(at, 0) * elementwise.less(at, length))
    return interpolation.fading((at + 1) * ((length - 1) / 2) if reading == Reading.GRID else at, length)


def composed(x: NDArray, points: NDArray, reading: Reading) -> NDArray:
    height, width = x.shape[2:]
    down, across = fields(layout.transpose(points, (0, 1, 3, 2)))[:: -1 if reading == Reading.GRID else 1]
    rows, columns = _side(down, height, reading), _side(across, width, reading)
    taps = interpolation.crossed(index.positions(down.shape, 0, x), rows, columns, height, width)
    table = interpolation.pixel_table(layout.transpose(x, (0, 2, 3, 1)))
    return layout.transpose(interpolation.sampled(table, taps), (0, 3, 1, 2))


def _shape(x: NDArray, points: NDArray, _: Reading) -> Shape:
    return (*x.shape[:2], points.shape[1], points.shape[3])


def _points_used(used: NDArray, input_shape: Shape) -> NDArray:
    images, sets, _, count = input_shape
    return layout.broadcast_to(layout.reshape(reduce.sum(used, (1,)), (images, sets, 1, count)), input_shape)


_sample = Primitive(
    "sample_points",
    shape=_shape,
    params=("reading",),
    vjp=dict(
        x=lambda g, points, reading, input_shape: _spread(g, points, reading, input_shape),
        points=lambda g, x, points, reading: _points_grad(g, x, points, reading),
    ),
    composition=composed,
    first_order=True,
    linear=("x",),
    uses=dict(
        x=lambda used, points, reading, input_shape: _spread(abs(used), points, reading, input_shape),
        points=_points_used,
    ),
)
# These are never recorded, since higher orders go through the composition.
_spread: Primitive = Primitive(
    "spread_points", shape=lambda *args: args[-1], params=("reading", "shape"), vjp=dict.fromkeys(("head", "points"))
)
_points_grad: Primitive = Primitive(
    "points_grad",
    shape=lambda _head, _x, points, _: points.shape,
    params=("reading",),
    vjp=dict.fromkeys(("head", "x", "points")),
)


def sample(x: NDArray, points: NDArray, reading: Reading) -> NDArray:
    height, width = x.shape[2:]
    fits = width > 1 and max(height, width) <= _MOST_LENGTH and height * width <= _MOST_PIXELS
    return (_sample if fits else composed)(x, points, reading)
