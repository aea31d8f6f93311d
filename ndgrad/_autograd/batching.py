"""How a launch runs for many rows at once; see _core/batched.pyx. Here are the kernels that backward passes use most.

A rule gets the launch and its arguments. Those that vary have the rows on a leading axis, and so must the result.
"""

import math
from collections.abc import Callable
from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.batched import Launch
from ndgrad._primitives import layout


def _later(axis: int) -> int:
    return axis + 1 if axis >= 0 else axis


def _as_rows(launch: Launch, at: int, x: NDArray) -> NDArray:
    """The argument at position `at`, repeated if it is a constant."""
    return x if launch.vary[at] else layout.broadcast_to(x, (launch.shape[0], *x.shape))


def _sum(launch: Launch, x: NDArray, axes: Shape) -> NDArray:
    return launch.run(launch.shape, x, tuple(map(_later, axes)))


def _along_axis(arrays: int) -> Callable[..., NDArray]:
    """For a kernel that takes that many arrays of one shape, then an axis, and perhaps more parameters."""

    def rule(launch: Launch, *args: Any) -> NDArray:
        rows = [_as_rows(launch, at, each) for at, each in enumerate(args[:arrays])]
        return launch.run(launch.shape, *rows, _later(args[arrays]), *args[arrays + 1 :])

    return rule


def _concat(launch: Launch, *args: Any) -> NDArray:
    return _along_axis(len(args) - 1)(launch, *args)


def _into_window(launch: Launch, values: NDArray, starts: Shape, steps: Shape) -> NDArray:
    return launch.run(launch.shape, _as_rows(launch, 0, values), (0, *starts), (1, *steps))


def _gather(launch: Launch, x: NDArray, index: NDArray, axis: int) -> NDArray | None:
    return None if launch.vary[1] else launch.run(launch.shape, x, index, _later(axis))


def _scatter_add(launch: Launch, index: NDArray, values: NDArray, axis: int) -> NDArray | None:
    return None if launch.vary[0] else launch.run(launch.shape, index, _as_rows(launch, 1, values), _later(axis))


def _joined_batches(shape: Shape) -> Shape:
    return (shape[0] * shape[1], *shape[2:])


def _on_images(launch: Launch, x: NDArray, weight: NDArray, geometry: Any, *shape: Shape) -> NDArray | None:
    """The rows of a convolution's images are a larger batch. Its gradient also takes the result's shape."""
    if launch.vary[1]:
        return None
    joined = _joined_batches(launch.shape)
    return launch.run(joined, layout.reshape(x, _joined_batches(x.shape)), weight, geometry, *[joined for _ in shape])


def _stacked(x: NDArray, transposed: bool) -> NDArray:
    """From rows of matrices (rows, *batch, m, k), or of their transposes, the tall matrices (*batch, rows * m, k)."""
    last = x.ndim - 1
    x = layout.transpose(x, (*range(1, last - 1), 0, *((last, last - 1) if transposed else (last - 1, last))))
    return layout.reshape(x, (*x.shape[:-3], math.prod(x.shape[-3:-1]), x.shape[-1]))


def _product(
    launch: Launch, a: NDArray, b: NDArray, transposes: tuple[bool, bool], params: Callable[[bool, bool], Any]
) -> NDArray:
    """One product serves all rows. `params(swapped, transpose_b)` are its parameters."""
    swapped = launch.vary[1]  # a @ b is the transpose of b.T @ a.T
    count, *batch, m, n = launch.shape
    if swapped:
        a, b, transposes, m, n = b, a, (not transposes[1], not transposes[0]), n, m
    tall = launch.run((*batch, count * m, n), _stacked(a, transposes[0]), b, *params(swapped, transposes[1]))
    at = len(batch)
    axes = (at, *range(at), *((at + 2, at + 1) if swapped else (at + 1, at + 2)))
    return layout.transpose(layout.reshape(tall, (*batch, count, m, n)), axes)


def _matmul(launch: Launch, a: NDArray, b: NDArray, transpose_a: bool, transpose_b: bool) -> NDArray:
    if all(launch.vary[:2]):
        return launch.run(launch.shape, a, b, transpose_a, transpose_b)
    return _product(launch, a, b, (transpose_a, transpose_b), lambda _, turned: (False, turned))


def _matmul_no_nan(launch: Launch, a: NDArray, b: NDArray, transposes: tuple[bool, bool], sparse: Any) -> NDArray:
    if all(launch.vary[:2]):
        return launch.run(launch.shape, a, b, transposes, sparse)
    return _product(launch, a, b, transposes, lambda swap, turned: ((False, turned), sparse[::-1] if swap else sparse))


def _as_more_columns(launch: Launch, a: NDArray, b: NDArray, *rest: Any) -> NDArray | None:
    """For a system: the rows are more right-hand sides."""
    if launch.vary[0] or any(launch.vary[2:]):
        return None
    count, *lengths, columns = launch.shape
    at = len(lengths)
    sides = layout.reshape(layout.transpose(b, (*range(1, at + 1), 0, at + 1)), (*lengths, count * columns))
    solved = layout.reshape(launch.run(sides.shape, a, sides, *rest), (*lengths, count, columns))
    return layout.transpose(solved, (at, *range(at), at + 1))


def _triangular_solve(
    launch: Launch, a: NDArray, b: NDArray, lower: bool, transposed: bool, right: bool, *rest: Any
) -> NDArray | None:
    return None if right else _as_more_columns(launch, a, b, lower, transposed, right, *rest)


RULES: dict[str, Callable[..., NDArray | None]] = dict(
    sum=_sum,
    cumsum=_along_axis(1),
    softmax_grad=_along_axis(2),
    concat=_concat,
    add_window=_into_window,
    set_window=_into_window,
    gather=_gather,
    scatter_add=_scatter_add,
    conv=_on_images,
    conv_input_grad=_on_images,
    matmul=_matmul,
    matmul_no_nan=_matmul_no_nan,
    lu_solve=_as_more_columns,
    triangular_solve=_triangular_solve,
)
