"""Matrix products. An element that is not stored is no term, so it cancels even an infinity."""

import math
from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.calls import recorded_as
from ndgrad._core.composite import as_dense
from ndgrad._core.dtypes import NARROW_FLOATS
from ndgrad._core.operator import published
from ndgrad._ops.nd.matmul import check_bias
from ndgrad._ops.registry import Operator
from ndgrad._ops.shared.storage import CSR, DENSE, ROW_SPARSE, checked_stype
from ndgrad._ops.sparse import arrays, selection
from ndgrad._ops.sparse.dispatch import Plan, rule
from ndgrad._ops.sparse.elementwise import converted
from ndgrad._ops.sparse.stored import unrecorded
from ndgrad._primitives import index, layout
from ndgrad._primitives import sparse as prim
from ndgrad._primitives.matmul import matmul


def _turned(x: Any) -> Any:
    """The transpose of a matrix. A sparse one comes as csr."""
    if x.stype == DENSE:
        return layout.transpose(x, (1, 0))
    x = converted(x, CSR) if x.stype == ROW_SPARSE else x
    if x._has_live_zeros:
        return layout.transpose(x._dense(), (1, 0))
    pattern, order, columns = x._pattern.transposed
    keys = index.gather(columns, pattern.rows, 0) * x.shape[0] + pattern.indices
    return arrays.CSRNDArray(prim.Csr(x.shape[::-1], keys=keys), index.gather(x._values, order, 0))


def _csr_times(a: Any, b: Any) -> NDArray:
    """`b` is read whole if that takes no copy."""
    is_at_hand = b.stype == DENSE or (b.stype == ROW_SPARSE and b._pattern.is_full and not b._parts.formula)
    if is_at_hand and b._type not in NARROW_FLOATS:
        return prim.times(a._pattern, a._values, as_dense(b))
    return prim.times(a._pattern.squeezed, a._values, selection.rows_of(b, a._pattern.transposed.columns))


def _over_first_axis(a: Any, b: Any) -> NDArray:
    """`a @ b` for a sparse matrix `a`."""
    if a.stype == CSR:
        return _csr_times(a, b)
    flat = layout.reshape(as_dense(b), (len(b), math.prod(b.shape[1:])))
    rows = layout.reshape(matmul(a._values, flat, False, False), (a._pattern.count, *b.shape[1:]))
    return arrays.RowSparseNDArray(prim.Rows((len(a), *b.shape[1:]), a._pattern.keys), rows)


def _transposed_over_first_axis(a: Any, b: Any) -> NDArray:
    """`a.T @ b` for a sparse matrix `a`."""
    if a.stype == CSR:
        rows = prim.transposed_times(a._pattern, a._values, as_dense(b))
        return arrays.RowSparseNDArray(prim.Rows((a.shape[1], *b.shape[1:]), a._pattern.transposed.columns), rows)
    picked = selection.rows_of(b, a._pattern.keys)
    flat = layout.reshape(picked, (len(picked), math.prod(b.shape[1:])))
    return layout.reshape(matmul(a._values, flat, True, False), (a.shape[1], *b.shape[1:]))


def _is_first(a: Any, b: Any) -> bool:
    """Whether the pattern of `a` leads the product. The other factor is only read by rows."""
    return a.stype == CSR or (a.stype == ROW_SPARSE and b.stype != CSR)


def product(a: Any, b: Any, transpose_a: bool, transpose_b: bool) -> NDArray:
    """In whichever storage type costs least. `a` is a matrix, as is `b` unless it comes second and as it is."""
    summed = a.shape[not transpose_a], b.shape[-1 if transpose_b else 0]
    if summed[0] != summed[1]:
        raise ValueError(f"the summed axes have lengths {summed[0]} and {summed[1]}")
    if a._type is not b._type:
        raise TypeError(f"cannot combine {a._type.__name__} with {b._type.__name__}; use astype")
    if not _is_first(a, b):
        return _turned(product(b, a, not transpose_b, not transpose_a))
    b = _turned(b) if transpose_b and b.ndim == 2 else b
    return _transposed_over_first_axis(a, b) if transpose_a else _over_first_axis(a, b)


def _stype_of(p: Any) -> str:
    if p.forward_stype is not None:
        return checked_stype(p.forward_stype)
    if p.lhs.stype == CSR and p.rhs.stype != CSR and p.transpose_a and not p.transpose_b:
        return ROW_SPARSE
    return CSR if (p.lhs.stype, p.rhs.stype) == (DENSE, CSR) and not p.transpose_a else DENSE


def _leader(a: Any, b: Any) -> Any:
    return a if _is_first(a, b) else b


def _are_matrices(p: Any) -> bool:
    """Or else the second is dense or row-sparse, and summed over its first axis."""
    is_plain = _is_first(p.lhs, p.rhs) and (p.rhs.ndim == 1 or not p.transpose_b)
    return p.lhs.ndim == 2 and (p.rhs.ndim == 2 or (is_plain and p.rhs.ndim > 0))


def _with_history_of(dense: NDArray, on_sparse: Callable[[], NDArray]) -> NDArray:
    """Zeros get their gradients through the dense product, whose values would be NaN where one meets an infinity."""
    with unrecorded():
        values = published(as_dense(on_sparse()))
    return recorded_as(values, layout.reshape, dense, dense.shape)


@rule("dot")
def _dot(operator: Operator, p: Any) -> Plan:
    def run() -> NDArray:
        if not _are_matrices(p):
            return converted(on_dense(), stype)
        is_live = _leader(p.lhs, p.rhs)._has_live_zeros
        return converted(_with_history_of(on_dense(), on_sparse) if is_live else on_sparse(), stype)

    def on_sparse() -> NDArray:
        return product(p.lhs, p.rhs, p.transpose_a, p.transpose_b)

    def on_dense() -> NDArray:
        return operator(as_dense(p.lhs), as_dense(p.rhs), p.transpose_a, p.transpose_b)

    stype, is_lookup = _stype_of(p), p.lhs.stype == CSR and not (p.transpose_a or p.transpose_b)
    return Plan(stype, run, follows_zeros=True, row_gradients=(p.rhs,) * (is_lookup and p.rhs.stype != CSR))


@rule("FullyConnected")
def _fully_connected(operator: Operator, p: Any) -> Plan | None:
    def run() -> NDArray:
        hidden = len(p.weight) if p.num_hidden is None else p.num_hidden
        if p.weight.shape != (hidden, p.data.shape[1]):
            return on_dense()
        check_bias(p.bias, p.no_bias, hidden)
        return _with_history_of(on_dense(), on_sparse) if p.data._has_live_zeros else on_sparse()

    def on_sparse() -> NDArray:
        out = product(p.data, as_dense(p.weight), False, True)
        return out if p.bias is None else out + as_dense(p.bias)

    def on_dense() -> NDArray:
        return operator(**{name: as_dense(value) for name, value in vars(p).items()})

    return Plan(DENSE, run, follows_zeros=True) if p.data.stype == CSR else None
