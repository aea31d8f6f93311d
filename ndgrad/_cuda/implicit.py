"""Convolution and its gradients as implicit products, which kernels/conv.cu describes.

Each function fills one of `x`, `w` and `y` from the other two. float16 goes to the tensor cores, with float32 sums.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._cuda import gemm
from ndgrad._cuda.launch import Family, clear, divider

_AXES = 3
_MOST_LENGTH = 1 << 29  # of a padded axis, so that coordinates fit 32 bits
_FAMILY = Family("conv", FLOATS, tensor_cores=True, LARGE_ROW_BYTES=gemm.LARGE_ROW_BYTES, MOST_LENGTH=_MOST_LENGTH)


class _Digit(NamedTuple):
    """It takes so many `values`, which give the coordinates from `start` on, `step` apart."""

    values: int
    step: int = 1
    start: int = 0


class _Index(NamedTuple):
    """The rows or the columns of an array's matrix: along one of its first two axes, and then through its space."""

    axis: int
    space: Sequence[_Digit] = ()


class _Matrices(NamedTuple):
    """An array as a matrix for each of the groups, which share out its `grouped` axis."""

    array: NDArray
    grouped: int
    rows: _Index
    columns: _Index

    def turned(self) -> "_Matrices":
        return self._replace(rows=self.columns, columns=self.rows)

    def length_of(self, index: _Index, groups: int) -> int:
        outer = self.array.shape[index.axis] // (groups if index.axis == self.grouped else 1)
        return outer * math.prod([each.values for each in index.space])

    def argument(self, groups: int) -> tuple[Any, ...]:
        shape = self.array.shape

        def described(index: _Index) -> tuple[Any, ...]:
            digits = [_Digit(1)] * (_AXES - len(index.space)) + list(index.space)
            axes = [(divider(count), step, start) for count, step, start in digits]
            return self.length_of(index, groups), math.prod(shape[index.axis + 1 :]), *axes

        lengths = (1,) * (_AXES + 2 - len(shape)) + shape[2:]
        return math.prod(shape[self.grouped :]) // groups, lengths, described(self.rows), described(self.columns)


def _multiply(
    out: _Matrices, a: _Matrices, b: _Matrices, groups: int, deep: tuple[bool, bool], skips_padding: bool = False,
    leaves_gaps: bool = False,
) -> None:  # fmt: skip
    """`out = a @ b.T`. `deep` says of each factor whether its columns lie closer together than its rows."""
    sizes = a.length_of(a.rows, groups), b.length_of(b.rows, groups), a.length_of(a.columns, groups)
    tiling = gemm.Tiling(out.array, gemm.large_tile(out.array) // 2, groups, *sizes)
    if leaves_gaps:
        clear(tiling.target)
    factors = [(each.argument(groups), each.array, is_deep) for each, is_deep in zip((a, b), deep, strict=True)]
    job = tiling.argument(a.array), *factors, out.argument(groups), skips_padding
    _FAMILY.run("convolve_large" if tiling.is_large else "convolve_small", a.array, tiling.units, job)
    tiling.finish()


def _check_lengths(x: NDArray, geometry: Any) -> None:
    longest = max([length + 2 * pad for length, pad in zip(x.shape[2:], geometry.pad, strict=True)])
    if longest > _MOST_LENGTH:
        raise ValueError(f"on a GPU, a padded axis may have {_MOST_LENGTH} elements, but one has {longest}")


def _as_matrices(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> tuple[_Matrices, _Matrices, _Matrices]:
    """(positions, taps), (filters, taps) and (filters, positions), for all the images and a group's channels."""
    _check_lengths(x, geometry)
    reaches = [_Digit(*each) for each in zip(w.shape[2:], geometry.dilate, [-pad for pad in geometry.pad], strict=True)]
    return (
        _Matrices(x, 1, _Index(0, list(map(_Digit, y.shape[2:], geometry.stride))), _Index(1, reaches)),
        _Matrices(w, 0, _Index(0), _Index(1, list(map(_Digit, w.shape[2:])))),
        _Matrices(y, 1, _Index(1), _Index(0, list(map(_Digit, y.shape[2:])))),
    )


def forward(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    windows, weights, results = _as_matrices(x, w, y, geometry)
    _multiply(results, weights, windows, geometry.groups, deep=(True, False))


def weight_grad(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    windows, weights, results = _as_matrices(x, w, y, geometry)
    _multiply(weights, results, windows.turned(), geometry.groups, deep=(True, True))


class _Phases:
    """One axis of the input's gradient, in which each element meets only the taps that fall on it.

    A tap is `phase + period * turn`. From the position `cell - turn * shift` it falls on
    `cell * stride + phase * dilate - pad`, which is another element for each cell and phase.
    """

    def __init__(self, length: int, taps: int, stride: int, pad: int, dilate: int) -> None:
        common = math.gcd(stride, dilate)
        period, shift = stride // common, dilate // common
        phases, turns = min(period, taps), -(-taps // period)
        first = -(((phases - 1) * dilate - pad) // stride)
        cells = max((length - 1 + pad) // stride - first + 1, 1)
        self.leaves_gaps = phases < stride
        self.w_phase, self.w_turn = _Digit(phases), _Digit(turns, period)
        self.y_cell, self.y_turn = _Digit(cells, 1, first), _Digit(turns, -shift)
        self.x_cell = _Digit(cells, stride, min(first * stride - pad, length))
        self.x_phase = _Digit(phases, dilate)


def input_grad(x: NDArray, w: NDArray, y: NDArray, geometry: Any) -> None:
    _check_lengths(x, geometry)
    axes = list(map(_Phases, x.shape[2:], w.shape[2:], *geometry[:3]))
    _multiply(
        _Matrices(x, 1, _Index(1, [each.x_phase for each in axes]), _Index(0, [each.x_cell for each in axes])),
        _Matrices(w, 0, _Index(1, [each.w_phase for each in axes]), _Index(0, [each.w_turn for each in axes])),
        _Matrices(y, 1, _Index(0, [each.y_cell for each in axes]), _Index(1, [each.y_turn for each in axes])),
        geometry.groups,
        deep=(w.size > len(w) * w.shape[1], False),
        skips_padding=True,
        leaves_gaps=any(each.leaves_gaps for each in axes),
    )
