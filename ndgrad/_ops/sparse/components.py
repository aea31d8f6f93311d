"""Sparse arrays from their components, which may be anything. Kernels trust a pattern, so all is checked here."""

from typing import Any

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.composite import Composite, is_sparse
from ndgrad._core.host import from_host, host_view, relocated
from ndgrad._core.operator import published
from ndgrad._cpu.grouping import is_canonical
from ndgrad._ops.shared.conversion import assemble, is_from_scipy
from ndgrad._ops.shared.storage import CLASSES, CSR, ROW_SPARSE, checked_stype
from ndgrad._primitives import index
from ndgrad._primitives import sparse as prim
from ndgrad.context import Context, cpu


def as_indices(name: str, given: Any) -> numpy.ndarray:
    """A vector of int64 on the host."""
    found = host_view(given) if isinstance(given, NDArray) else numpy.asarray(given)
    if found.ndim != 1:
        raise ValueError(f"{name} must be a vector, got shape {found.shape}")
    if found.dtype.kind not in "iuf" and found.size:
        raise TypeError(f"{name} must hold integers, got {found.dtype}")
    if found.dtype.kind != "i" and found.size:
        limit = 2 ** (numpy.finfo(found.dtype).nmant + 1) if found.dtype.kind == "f" else 2**63 - 1
        if (wrong := found[~(abs(found) <= limit) | (found != numpy.floor(found))]).size:
            raise ValueError(f"{name} holds {wrong[0]}, which is no whole number that {found.dtype} is sure to keep")
    return found.astype(numpy.int64, copy=False)


def _check_range(name: str, indices: numpy.ndarray, length: int) -> None:
    if indices.size and not (indices.min() >= 0 and indices.max() < length):
        outside = indices[(indices < 0) | (indices >= length)][0]
        raise ValueError(f"{name} {outside} is outside an axis of length {length}")


def _check_count(name: str, indices: numpy.ndarray, values: NDArray, row: Shape) -> None:
    if values.shape != (indices.size, *row):
        raise ValueError(f"for {indices.size} {name}, data must have shape {(indices.size, *row)}, got {values.shape}")


def _placed(indices: numpy.ndarray, context: Context) -> NDArray:
    return published(assemble(indices, numpy.int64, context))


def _ascend(keys: numpy.ndarray) -> bool:
    return bool((keys[1:] > keys[:-1]).all())


def _from_keys(stype: str, shape: Shape, keys: numpy.ndarray, values: NDArray, sums_repeats: bool) -> Any:
    kind, placed = CLASSES[stype], _placed(keys, values.context)
    pattern = kind._pattern_for(shape, placed)
    if _ascend(keys):
        return kind(pattern, values)
    order, distinct, starts = prim.grouped(placed, pattern.table[0])
    if distinct.size == keys.size:
        return kind(pattern.with_keys(distinct), index.gather(values, order, 0))
    if not sums_repeats:
        key = host_view(distinct)[numpy.diff(host_view(starts)).argmax()].item()
        raise ValueError(
            f"{f'row {key}' if stype == ROW_SPARSE else f'element {divmod(key, shape[1])}'} is stored twice"
        )
    members = prim.Csr((distinct.size, keys.size), indices=order, indptr=starts)
    return kind(pattern.with_keys(distinct), prim.times(members, None, values))


def from_keys(stype: str, shape: Shape, keys: Any, values: NDArray) -> Any:
    """A key is a row of a row-sparse array, and a flat position in a csr one. They may come in any order, but once."""
    keys, table = as_indices("indices", keys), shape if checked_stype(stype, shape) == ROW_SPARSE else (_size(shape),)
    _check_count("indices", keys, values, table[1:])
    _check_range("row" if stype == ROW_SPARSE else "position", keys, table[0])
    return _from_keys(stype, shape, keys, values, sums_repeats=False)


def _size(shape: Shape) -> int:
    """It raises if no array may have the shape, so flat positions fit in int64."""
    return Composite(shape, numpy.bool_, cpu()).size


def from_coordinates(shape: Shape, rows: numpy.ndarray, columns: numpy.ndarray, values: NDArray) -> Any:
    """The values for one element add up, as in SciPy."""
    checked_stype(CSR, shape)
    _size(shape)
    for name, indices, length in ("row", rows, shape[0]), ("column", columns, shape[1]):
        _check_count(f"{name}s", indices, values, ())
        _check_range(name, indices, length)
    return _from_keys(CSR, shape, rows * shape[1] + columns, values, sums_repeats=True)


def from_csr(shape: Shape, indptr: numpy.ndarray, indices: numpy.ndarray, values: NDArray, sums_repeats: bool) -> Any:
    checked_stype(CSR, shape)
    _size(shape)
    _check_count("indices", indices, values, ())
    if indptr.size != shape[0] + 1:
        raise ValueError(f"for {shape[0]} rows, indptr must have {shape[0] + 1} entries, got {indptr.size}")
    own_indptr, own_indices = (from_host(each, numpy.int64, cpu()) for each in (indptr, indices))
    if is_canonical(own_indptr, own_indices, shape[1]):
        placed = dict(indices=relocated(own_indices, values.context), indptr=relocated(own_indptr, values.context))
        return CLASSES[CSR](prim.Csr(shape, **placed), values)
    if indptr[0] != 0 or indptr[-1] != indices.size or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"the row pointers in indptr must rise from 0 to {indices.size}, the number of indices")
    _check_range("column", indices, shape[1])
    keys = numpy.repeat(numpy.arange(shape[0]) * shape[1], numpy.diff(indptr)) + indices
    return _from_keys(CSR, shape, keys, values, sums_repeats)


def from_scipy(matrix: Any, dtype: Any, context: Context) -> Any:
    if matrix.ndim != 2:
        raise ValueError(f"a csr array has 2 axes, not shape {matrix.shape}")
    matrix = matrix.tocsr()
    indptr, shape = as_indices("indptr", matrix.indptr), tuple(map(int, matrix.shape))
    indices, values = (each[: indptr[-1]] for each in (matrix.indices, matrix.data))  # SciPy may keep spare room
    return from_csr(shape, indptr, as_indices("indices", indices), assemble(values, dtype, context), sums_repeats=True)


def assembled(source: Any, dtype: Any, context: Context) -> Any:
    """`assemble`, except that a sparse source stays so."""
    if is_sparse(source):
        return source.astype(dtype, copy=False).copyto(context)
    return (from_scipy if is_from_scipy(source) else assemble)(source, dtype, context)
