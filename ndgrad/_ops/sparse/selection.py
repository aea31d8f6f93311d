"""Operators that pick rows, or join them."""

from typing import Any

from ndgrad._base.errors import REPORTED, located
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.composite import as_dense
from ndgrad._core.host import to_numpy
from ndgrad._core.watch import note_clipping
from ndgrad._ops.nd.layout import window_between
from ndgrad._ops.registry import Operator
from ndgrad._ops.shared.storage import CSR, DENSE, ROW_SPARSE
from ndgrad._ops.sparse import arrays
from ndgrad._ops.sparse.dispatch import Plan, rule
from ndgrad._ops.sparse.stored import unrecorded
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad._primitives import sparse as prim
from ndgrad._primitives.index import gather


def _csr_rows(x: Any, rows: NDArray) -> Any:
    """For a vector of rows."""
    pattern, context = x._pattern, x.context
    starts = gather(pattern.indptr, rows, 0)
    ends = reduce.cumsum(gather(pattern.indptr, rows + 1, 0) - starts, 0, False)
    indptr = layout.concat(prim.vector(1, 0, context), ends, 0)
    count = to_numpy(layout.narrow(indptr, 0, rows.size, 1)).item()
    shifts = starts - layout.narrow(indptr, 0, 0, rows.size)
    places = index.iota(count, context) + gather(shifts, prim.rows_between(indptr, count), 0)
    picked = prim.Csr((rows.size, x.shape[1]), indices=gather(pattern.indices, places, 0), indptr=indptr)
    return arrays.CSRNDArray(picked, gather(x._values, places, 0))


def rows_of(x: Any, rows: NDArray) -> NDArray:
    """Those that an index of any shape names, as a dense array, from any storage type."""
    if x.stype == DENSE:
        return gather(x, rows, 0)
    if x.stype == ROW_SPARSE:
        picked = x._values_at(prim.flat(rows))
    else:
        picked = gather(x._dense(), rows, 0) if x._has_live_zeros else _csr_rows(x, prim.flat(rows))._dense()
    return layout.reshape(picked, rows.shape + x.shape[1:])


@rule("take")
def _take(_: Operator, p: Any) -> Plan | None:
    def rows() -> NDArray:
        note_clipping(p.indices, len(p.a), p.mode)
        return index.as_index(p.indices, len(p.a), p.mode)

    if p.axis != 0 or p.indices.stype != DENSE:
        return None
    if p.a.stype == CSR and getattr(p.indices, "ndim", 1) == 1:
        return Plan(CSR, lambda: _csr_rows(p.a, rows()))
    return Plan(DENSE, lambda: rows_of(p.a, rows()), follows_zeros=True)


@rule("Embedding", "contrib.SparseEmbedding")
def _embedding(operator: Operator, p: Any) -> Plan | None:
    def run() -> NDArray:
        if p.weight.shape != (p.input_dim, p.output_dim):
            raise ValueError(f"weight must have shape (input_dim, output_dim) = {p.input_dim, p.output_dim}")
        note_clipping(p.data, p.input_dim)
        return rows_of(p.weight, index.as_index(p.data, p.input_dim, "clip_below"))

    row_gradients = (p.weight,) * (p.sparse_grad or operator._name != "Embedding")
    return Plan(DENSE, run, True, row_gradients) if p.data.stype == DENSE else None


def retained(x: Any, ids: NDArray) -> Any:
    """The rows that `ids` names, of an array in any storage type."""
    rows = prim.grouped(prim.flat(index.as_index(as_dense(ids), len(x), "raise")), len(x)).distinct
    return arrays.RowSparseNDArray(prim.Rows(x.shape, rows), rows_of(x, rows))


def pulled(caller: str, x: NDArray, ids: NDArray) -> Any:
    """`retained`, for those that hold a table: with no history, and with errors that name the `caller`."""
    try:
        with unrecorded():
            return retained(as_nd(x), as_nd(ids).as_in_context(x.context))
    except REPORTED as error:
        raise located(error, caller) from None


@rule("sparse.retain")
def _retain(_: Operator, p: Any) -> Plan | None:
    if (p.data.stype, p.indices.stype) != (ROW_SPARSE, DENSE):
        return None
    return Plan(ROW_SPARSE, lambda: retained(p.data, p.indices), True, (p.data,))


def _window(x: Any, starts: Any, counts: Any) -> Any:
    """Of a csr matrix."""
    pattern = x._pattern
    indptr = layout.narrow(pattern.indptr, 0, starts[0], counts[0] + 1)
    first, last = (to_numpy(layout.narrow(indptr, 0, at, 1)).item() for at in (0, counts[0]))
    indices, values = (layout.narrow(each, 0, first, last - first) for each in (pattern.indices, x._values))
    rows = prim.Csr((counts[0], x.shape[1]), indices=indices, indptr=indptr - first)
    if counts[1] == x.shape[1]:
        return arrays.CSRNDArray(rows, values)
    columns = indices - starts[1]
    kept = sort.true_places(elementwise.greater_equal(columns, 0) * elementwise.less(columns, counts[1]))
    keys = gather(rows.rows * counts[1] + columns, kept, 0)
    return arrays.CSRNDArray(prim.Csr(tuple(counts), keys=keys), gather(values, kept, 0))


@rule("slice")
def _slice(_: Operator, p: Any) -> Plan | None:
    def run() -> Any:
        starts, _, counts = window_between(p.data, p.begin, p.end, p.step)
        return _window(p.data, [start if count else 0 for start, count in zip(starts, counts, strict=True)], counts)

    return Plan(CSR, run) if p.data.stype == CSR and set(p.step) <= {None, 1} else None


@rule("slice_axis")
def _slice_axis(operator: Operator, p: Any) -> Plan | None:
    def run() -> NDArray:
        """The operator itself checks the ends, on an array with no elements."""
        count = len(operator(layout.full((len(p.data), 0), 0, p.data._type, p.data.context), 0, p.begin, p.end))
        start = p.begin + len(p.data) * (p.begin < 0)
        return _window(p.data, (start, 0), (count, p.data.shape[1]))._dense()

    return Plan(DENSE, run) if p.data.stype == CSR and p.axis == 0 else None


@rule("concat")
def _concat(_: Operator, p: Any) -> Plan | None:
    def run() -> Any:
        width, keys, top = p.data[0].shape[1], [], 0
        for each in p.data:
            if each.shape[1] != width:
                raise ValueError(f"cannot join shapes {p.data[0].shape} and {each.shape} along axis 0")
            keys.append(each._pattern.keys + top * width)
            top += len(each)
        pattern = prim.Csr((top, width), keys=layout.concat(*keys, 0))
        return arrays.CSRNDArray(pattern, layout.concat(*[each._values for each in p.data], 0))

    is_stack = p.dim in (0, -2) and p.num_args in (None, len(p.data)) and all(each.stype == CSR for each in p.data)
    return Plan(CSR, run) if is_stack else None
