"""The vectors that repeated values and lost rank leave undetermined.

A gradient rule takes such a vector for unused if it and its value get a gradient of exactly zero. But LAPACK likes to
choose coordinate axes, along which that also happens by accident: take element [0, 1] of the logarithm of the identity.
So vectors that are to be differentiated are tilted by a few units in the last place. They are as right as before, and
a loss that depends on them then shows it.
"""

from ndgrad._core.array import NDArray
from ndgrad._cpu.linalg import DOUBLE_EPSILON
from ndgrad._primitives import index, layout
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.elementwise import sin, sqrt, where
from ndgrad._primitives.matrices import as_column, as_row, times, total, transposed

NOISE = 8  # in units of the last place: what is smaller than this may be nothing but rounding


def tied(values: NDArray, epsilon: float) -> NDArray:
    """For each pair of values, whether rounding leaves too little of their difference to divide by."""
    row, column = as_row(values), as_column(values)
    # LAPACK errs in proportion to the greatest value, and rounding its results in proportion to each.
    lapack = mat.largest(row, -1) * ((NOISE + row.shape[-1]) * DOUBLE_EPSILON)
    return abs(row - column) <= (abs(row) + abs(column)) * (2 * NOISE * epsilon) + lapack


def _scattered(rows: int, width: int, like: NDArray) -> NDArray:
    """Fixed numbers from 1 to 2, without any pattern that a loss could share."""
    places = layout.reshape(index.iota(rows * width, like.context), (rows, width)) + 2
    return 1.5 + 0.5 * sin(layout.cast(places * places % 10007, like.dtype))


def tilted(vectors: NDArray, pairs: NDArray, epsilon: float, orthogonal: bool = True) -> NDArray:
    """Each column, moved a little towards those that it is `tied` with."""
    upper = mat.triangle(_scattered(*mat.sides(pairs), vectors), False)
    turn = upper - transposed(upper) if orthogonal else (upper + transposed(upper) * 0.3) * (1 - mat.identity(upper))
    return vectors + times(vectors, where(pairs, turn * (2 * epsilon) / sqrt(total(pairs, -2)), 0))


def loosened(q: NDArray, lost: NDArray, epsilon: float) -> NDArray:
    """Orthonormal columns, of which those in the row `lost` are turned a little, also out of their span.

    Any further columns complete the basis, so they turn with them.
    """
    rows, width = mat.sides(q)
    further = layout.broadcast_to(mat.largest(lost, -1), (*lost.shape[:-1], width - lost.shape[-1]))
    lost = layout.concat(lost, further, q.ndim - 1)
    kept, loose = where(lost, 0, q), where(lost, q, 0)
    push = where(lost, _scattered(rows, width, q) * (2 * epsilon / max(rows, 1) ** 0.5), 0)
    push = push - times(kept, times(transposed(kept), push))
    return q + where(lost, push - times(loose, times(transposed(push), loose)), 0)
