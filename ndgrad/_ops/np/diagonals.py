"""Diagonals and triangles."""

from collections.abc import Callable

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import device
from ndgrad._ops.nd import layout as nd_layout
from ndgrad._ops.nd.creation import diagonal_matrix
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.choices import choose, nonzero
from ndgrad._ops.np.creation import tri
from ndgrad._ops.np.promotion import BOOL
from ndgrad._ops.np.reduce import TOTAL, sum
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import checked_ndim
from ndgrad._ops.np.stored import node
from ndgrad._primitives import elementwise, layout, matrices
from ndgrad._primitives import index as prim
from ndgrad.context import Context


@function(
    "diagonal",
    method=True,
    rearranges=True,
    dtypes=rules.like("a"),
    stored=[node("_np_diagonal", "a", "offset axis1 axis2")],
)
def diagonal(a: NDArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> NDArray:
    """The diagonal, `offset` places above the main one, over two axes. It becomes the last axis."""
    if a.ndim < 2:
        raise ValueError("needs at least 2 axes")
    return nd_layout.diag(a, offset, axis1, axis2)


@function("trace", method=True, dtypes=TOTAL, stored=[node("_np_trace", "a", "offset axis1 axis2")])
def trace(a: NDArray, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None) -> NDArray:
    """The sum along `diagonal`."""
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@function("diagflat", first="array", dtypes=rules.like("v"), stored=[node("_np_diagflat", "v", "k")])
def diagflat(v: NDArray, k: int = 0) -> NDArray:
    """A square matrix with the flattened elements on diagonal `k`."""
    return diagonal_matrix(layout.reshape(v, (v.size,)), v.size + abs(k), v.size + abs(k), k)


@function("diag", first="array", rearranges=True, dtypes=rules.like("v"), stored=[node("_np_diag", "v", "k")])
def diag(v: NDArray, k: int = 0) -> NDArray:
    """Diagonal `k` of a matrix, or a matrix with a vector there."""
    if v.ndim not in (1, 2):
        raise ValueError("needs a vector or a matrix")
    return nd_layout.diag(v, k)


def _lower(rows: int, columns: int, k: int, context: Context) -> NDArray:
    return tri(rows, columns, k, BOOL, context)


def _upper(rows: int, columns: int, k: int, context: Context) -> NDArray:
    return elementwise.logical_not(_lower(rows, columns, k - 1, context))


def _triangle(mask: Callable[..., NDArray], m: NDArray, k: int) -> NDArray:
    if not m.ndim:
        raise TypeError("needs at least 1 axis")
    if k == 0 and m.ndim > 1:
        return matrices.triangle(m, mask is _lower)
    return choose(mask(m.shape[-2:][0], m.shape[-1], k, m.context), m, 0)


def _rows_and_columns(mask: NDArray) -> tuple[NDArray, NDArray]:
    rows, columns = nonzero(mask)
    return rows, columns


def _sides(arr: NDArray) -> tuple[int, int]:
    if arr.ndim != 2:
        raise ValueError("needs a matrix")
    return arr.shape[0], arr.shape[1]


@function("tril", dtypes=rules.like("m"), stored=[node("_npi_tril", "m", "k")])
def tril(m: NDArray, k: int = 0) -> NDArray:
    """Each matrix, with zeros above diagonal `k`."""
    return _triangle(_lower, m, k)


@function("triu", dtypes=rules.like("m"))
def triu(m: NDArray, k: int = 0) -> NDArray:
    """Each matrix, with zeros below diagonal `k`."""
    return _triangle(_upper, m, k)


@function("tril_indices", dtypes=rules.INT64)
def tril_indices(n: int, k: int = 0, m: int | None = None, ctx: Context | None = None) -> tuple[NDArray, NDArray]:
    """The rows and the columns of what `tril` keeps of an `n` by `m` matrix."""
    return _rows_and_columns(_lower(n, n if m is None else m, k, device(ctx)))


@function("triu_indices", dtypes=rules.INT64)
def triu_indices(n: int, k: int = 0, m: int | None = None, ctx: Context | None = None) -> tuple[NDArray, NDArray]:
    """The rows and the columns of what `triu` keeps of an `n` by `m` matrix."""
    return _rows_and_columns(_upper(n, n if m is None else m, k, device(ctx)))


@function("tril_indices_from", dtypes=rules.INT64)
def tril_indices_from(arr: NDArray, k: int = 0) -> tuple[NDArray, NDArray]:
    """`tril_indices` for the shape of `arr`."""
    return _rows_and_columns(_lower(*_sides(arr), k, arr.context))


@function("triu_indices_from", dtypes=rules.INT64)
def triu_indices_from(arr: NDArray, k: int = 0) -> tuple[NDArray, NDArray]:
    """`triu_indices` for the shape of `arr`."""
    return _rows_and_columns(_upper(*_sides(arr), k, arr.context))


@function("diag_indices", dtypes=rules.INT64, outputs=lambda p: p.ndim)
def diag_indices(n: int, ndim: int = 2, ctx: Context | None = None) -> tuple[NDArray, ...]:
    """A key for the main diagonal of an array with `ndim` axes of length `n`."""
    return tuple([prim.iota(n, device(ctx)) for _ in range(checked_ndim(ndim))])


@function("diag_indices_from", dtypes=rules.INT64)
def diag_indices_from(arr: NDArray) -> tuple[NDArray, ...]:
    """`diag_indices` for the shape of `arr`."""
    if arr.ndim < 2 or len(set(arr.shape)) != 1:
        raise ValueError("needs at least 2 axes, all of one length")
    return diag_indices(arr.shape[0], arr.ndim, arr.context)
