"""What the gradient rules of linear algebra share."""

import math

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.write import needs_gradient
from ndgrad._cpu.linalg import DOUBLE_EPSILON
from ndgrad._primitives import layout
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.elementwise import is_finite, logical_or, not_equal, where
from ndgrad._primitives.matrices import total

Gradients = tuple[NDArray | None, ...]  # of several outputs
SINGULAR = 1 / (64 * DOUBLE_EPSILON)  # from this condition number on, an inverse may be mostly rounding error


def is_differentiated(*arrays: NDArray) -> bool:
    return any(map(needs_gradient, arrays))


def _any_per_matrix(shape: Shape, *results: NDArray) -> NDArray:
    """For each matrix in an array of `shape`, whether any of its `results` is not zero."""
    batch = shape[:-2]
    rows = [layout.reshape(x, (*batch, 1, math.prod(x.shape[len(batch) :]))) for x in results]
    return not_equal(sum([total(not_equal(row, 0), -1) for row in rows]), 0)


def whole_matrices(used: NDArray | Gradients, input_shape: Shape) -> NDArray:
    """The `uses` rule of a primitive with one output or several, each of whose elements reads all of its matrix."""
    results = present(used) if isinstance(used, tuple) else [used]
    return layout.broadcast_to(_any_per_matrix(input_shape, *results), input_shape)


def present(gradients: Gradients) -> list[NDArray]:
    return [each for each in gradients if each is not None]


def unless(undefined: NDArray, gradient: NDArray) -> NDArray:
    """NaN throughout each matrix for which `undefined` holds anywhere. As a factor, it reaches higher orders too."""
    return gradient * where(total(undefined, -2, -1), math.nan, 1)


def if_used(gradient: NDArray, *heads: NDArray) -> NDArray:
    """Zero in place of NaN for each matrix whose `heads` are all zero. Finite elements keep their derivatives."""
    return where(logical_or(_any_per_matrix(gradient.shape, *heads), is_finite(gradient)), gradient, 0)


def square_shape(a: NDArray, *_: object) -> Shape:
    mat.side(a)
    return a.shape


USES = dict(a=whole_matrices)
