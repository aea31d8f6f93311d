"""Convolution and its two gradients. Each is linear in both inputs, and the other two are its gradients.

An image `x` is (batch, channels, *space), a weight `w` is (filters, channels in a group, *kernel), and an output
`y` is (batch, filters, *space).
"""

import math
from typing import NamedTuple

import ndgrad._cpu.conv  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._primitives import layout


class Geometry(NamedTuple):
    """How a kernel moves along each of one to three axes."""

    stride: Shape
    pad: Shape
    dilate: Shape
    groups: int

    def positions(self, space: Shape, kernel: Shape) -> Shape:
        """The number of places that `kernel` takes along each axis of `space`."""
        counts = []
        for length, taps, stride, pad, dilate in zip(space, kernel, self.stride, self.pad, self.dilate, strict=True):
            spare = length + 2 * pad - (taps - 1) * dilate - 1
            if spare < 0:
                raise ValueError(f"kernel {kernel} with dilate {self.dilate} exceeds {space} with pad {self.pad}")
            counts.append(spare // stride + 1)
        return tuple(counts)

    def in_two_axes(self) -> "Geometry":
        """For one or two. An image of one axis has one row."""
        stride, pad, dilate, groups = self
        return self if len(stride) == 2 else Geometry((1, *stride), (0, *pad), (1, *dilate), groups)


def _output_shape(x: Shape, w: Shape, geometry: Geometry) -> Shape:
    if x[1] != w[1] * geometry.groups or w[0] % geometry.groups:
        raise ValueError(f"a weight of shape {w} does not fit {x[1]} channels in {geometry.groups} group(s)")
    return (x[0], w[0]) + geometry.positions(x[2:], w[2:])


def _stated(shape: Shape, x: Shape, w: Shape, y: Shape, geometry: Geometry) -> Shape:
    if _output_shape(x, w, geometry) != y:
        raise ValueError(f"shape {y} is not that of a convolution of {x} with {w}")
    return shape


def _ones(like: NDArray) -> NDArray:
    return layout.full(like.shape, 1, like.dtype, like.context)


def _plane_size(shape: Shape) -> int:
    return math.prod(shape[2:])


conv = Primitive(
    "conv",
    shape=lambda x, w, geometry: _output_shape(x.shape, w.shape, geometry),
    params=("geometry",),
    vjp=dict(
        x=lambda g, w, geometry, input_shape: conv_input_grad(g, w, geometry, input_shape),
        w=lambda g, x, geometry, input_shape: conv_weight_grad(x, g, geometry, input_shape),
    ),
    linear=("x", "w"),
    uses=dict(
        x=lambda used, w, geometry, input_shape: conv_input_grad(abs(used), _ones(w), geometry, input_shape),
        w=lambda used, x, geometry, input_shape: conv_weight_grad(_ones(x), abs(used), geometry, input_shape),
    ),
    epilogue_row=_plane_size,
)
conv_input_grad = Primitive(
    "conv_input_grad",
    shape=lambda y, w, geometry, shape: _stated(shape, shape, w.shape, y.shape, geometry),
    params=("geometry", "shape"),
    vjp=dict(
        y=lambda g, w, geometry: conv(g, w, geometry),
        w=lambda g, y, geometry, input_shape: conv_weight_grad(g, y, geometry, input_shape),
    ),
    linear=("y", "w"),
    uses=dict(
        y=lambda used, w, geometry: conv(abs(used), _ones(w), geometry),
        w=lambda used, y, geometry, input_shape: conv_weight_grad(abs(used), _ones(y), geometry, input_shape),
    ),
    epilogue_row=_plane_size,
)
conv_weight_grad = Primitive(
    "conv_weight_grad",
    shape=lambda x, y, geometry, shape: _stated(shape, x.shape, shape, y.shape, geometry),
    params=("geometry", "shape"),
    vjp=dict(
        x=lambda g, y, geometry, input_shape: conv_input_grad(y, g, geometry, input_shape),
        y=lambda g, x, geometry: conv(x, g, geometry),
    ),
)
