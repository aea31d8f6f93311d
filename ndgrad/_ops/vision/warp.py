"""Warping images along a grid, which holds an x and a y for each pixel, from -1 to 1 between the corner pixels."""

from typing import Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.boxes import floats, joined
from ndgrad._ops.shared.interpolation import check_images, check_size, counting
from ndgrad._ops.shared.sampling import Reading, sample
from ndgrad._ops.vision.multibox import _check_shape
from ndgrad._primitives import layout
from ndgrad._primitives.matmul import matmul


def _warped(data: NDArray, grid: NDArray) -> NDArray:
    batch, _, height, width = grid.shape
    samples = sample(data, layout.reshape(grid, (batch, 1, 2, height * width)), Reading.GRID)
    return layout.reshape(samples, (batch, data.shape[1], height, width))


def _affine(matrices: NDArray, size: Shape) -> NDArray:
    check_size("target_shape", size)
    layout.check_room((matrices.shape[0], 2, *size), matrices.dtype, matrices.context)
    y, x = (counting(size, axis, matrices) * (2 / max(size[axis] - 1, 1)) - 1 for axis in (0, 1))
    points = joined(*[layout.broadcast_to(each, size) for each in (x, y, x * 0 + 1)])
    batch = matrices.shape[0]
    moved = matmul(
        layout.reshape(matrices, (2 * batch, 3)), layout.reshape(points, (size[0] * size[1], 3)), False, True
    )
    return layout.reshape(moved, (batch, 2, *size))


@operator("BilinearSampler", outputs_in_mxnet=2)
def bilinear_sampler(data: NDArray, grid: NDArray, cudnn_off: bool | None = None) -> NDArray:
    """The values of `data`, with zeros around it, at the points of a (batch, 2, height, width) `grid`."""
    x, grid = floats(data=data, grid=grid)
    check_images(data=x)
    _check_shape("grid", grid, x.shape[0], 2, "height", "width")
    return layout.astype(_warped(x, grid), data.dtype)


@operator("GridGenerator", outputs_in_mxnet=2, precision="wide")
def grid_generator(data: NDArray, transform_type: Literal["affine", "warp"], target_shape: Shape = (0, 0)) -> NDArray:
    """A grid for `BilinearSampler`.

    'affine' makes one of `target_shape` from (batch, 6) matrices. 'warp' moves each pixel by a flow of shape
    (batch, 2, height, width), which also sets the size.
    """
    [x] = floats(data=data)
    if transform_type == "affine":
        _check_shape("data", x, "batch", 6)
        return layout.astype(_affine(x, target_shape), data.dtype)
    _check_shape("data", x, "batch", 2, "height", "width")
    if min(x.shape[2:]) < 2:
        raise ValueError(f"a flow needs at least two pixels each way, got {x.shape}")
    planes = [
        (layout.narrow(x, 1, at, 1) + counting(x.shape, axis, x)) / ((x.shape[axis] - 1) / 2) - 1
        for at, axis in enumerate((3, 2))
    ]
    return layout.astype(layout.concat(*planes, 1), data.dtype)


@operator("SpatialTransformer", required=("transform_type", "sampler_type"), outputs_in_mxnet=3)
def spatial_transformer(
    data: NDArray,
    loc: NDArray,
    target_shape: Shape = (0, 0),
    transform_type: Literal["affine"] = "affine",
    sampler_type: Literal["bilinear"] = "bilinear",
    cudnn_off: bool | None = None,
) -> NDArray:
    """`BilinearSampler` on the affine grids of the (batch, 6) matrices in `loc`."""
    x, loc = floats(data=data, loc=loc)
    check_images(data=x)
    _check_shape("loc", loc, x.shape[0], 6)
    return layout.astype(_warped(x, _affine(loc, target_shape)), data.dtype)
