"""Repeating each pixel of (batch, channels, height, width) maps in a block, and the transpose of that."""

import ndgrad._cpu.enlarge  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._primitives import layout, reduce


def _enlarged_shape(x: NDArray, down: int, across: int) -> Shape:
    images, channels, rows, columns = x.shape
    return images, channels, rows * down, columns * across


def _summed_shape(x: NDArray, down: int, across: int) -> Shape:
    images, channels, height, width = x.shape
    return images, channels, height // down, width // across


def enlarge_composed(x: NDArray, down: int, across: int) -> NDArray:
    images, channels, rows, columns = x.shape
    pixels = layout.reshape(x, (images, channels, rows, 1, columns, 1))
    blocks = layout.broadcast_to(pixels, (images, channels, rows, down, columns, across))
    return layout.reshape(blocks, _enlarged_shape(x, down, across))


def sum_blocks_composed(x: NDArray, down: int, across: int) -> NDArray:
    images, channels, rows, columns = shape = _summed_shape(x, down, across)
    blocks = layout.reshape(x, (images, channels, rows, down, columns, across))
    return layout.reshape(reduce.sum(blocks, (3, 5)), shape)


enlarge = Primitive(
    "enlarge",
    shape=_enlarged_shape,
    params=("down", "across"),
    vjp=dict(x=lambda g, down, across: sum_blocks(g, down, across)),
    composition=enlarge_composed,
    expansion=enlarge_composed,  # which a convolution in a program reads without a copy
    linear=True,
)
sum_blocks: Primitive = Primitive(
    "sum_blocks",
    shape=_summed_shape,
    params=("down", "across"),
    vjp=dict(x=lambda g, down, across: enlarge(g, down, across)),
    composition=sum_blocks_composed,
    linear=True,
)
