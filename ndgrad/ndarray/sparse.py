"""Sparse arrays, and the operators that gain most from them. See docs/sparse.md."""

import numbers as _numbers
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy as _numpy

import ndgrad._ops.registry as _registry
from ndgrad._base.errors import REPORTED as _REPORTED
from ndgrad._base.errors import report as _report
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._core.composite import is_sparse as _is_sparse
from ndgrad._core.dtypes import DTYPES as _DTYPES
from ndgrad._core.dtypes import as_dtype as _as_dtype
from ndgrad._ops import arguments as _arguments
from ndgrad._ops.shared import conversion as _conversion
from ndgrad._ops.shared import storage as _storage
from ndgrad._ops.sparse import components as _components
from ndgrad._ops.sparse.arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray, _restore  # noqa: F401
from ndgrad.context import Context as _Context

if _TYPE_CHECKING:
    from ndgrad._stubs.ndarray_sparse import *  # noqa: F403

_OPERATORS = _registry.for_sparse()
globals().update(_OPERATORS)
__all__ = ["BaseSparseNDArray", "CSRNDArray", "RowSparseNDArray", "array", "csr_matrix", "empty", "row_sparse_array"]
__all__ += ["add", "divide", "multiply", "subtract", "zeros", *_OPERATORS]


def zeros(stype: str, shape: _Any, ctx: _Context | None = None, dtype: _Any = None, **kwargs: _Any) -> _Any:
    """An array in storage type `stype` that stores nothing."""
    return _registry.OPERATORS["zeros"](shape, ctx, dtype, stype, **kwargs)


def empty(stype: str, shape: _Any, ctx: _Context | None = None, dtype: _Any = None) -> _Any:
    """The same as `zeros`."""
    return zeros(stype, shape, ctx, dtype)


def _arithmetic(general: str, same_shape: str, lhs: _Any, rhs: _Any) -> _Any:
    is_alike = isinstance(lhs, _NDArray) and isinstance(rhs, _NDArray) and lhs.shape == rhs.shape
    return _registry.OPERATORS[same_shape if is_alike else general](lhs, rhs)


def add(lhs: _Any, rhs: _Any) -> _Any:
    """`elemwise_add` for arrays of one shape, which keeps them sparse, and otherwise `nd.add`."""
    return _arithmetic("add", "elemwise_add", lhs, rhs)


def subtract(lhs: _Any, rhs: _Any) -> _Any:
    """The difference; see `add`."""
    return _arithmetic("subtract", "elemwise_sub", lhs, rhs)


def multiply(lhs: _Any, rhs: _Any) -> _Any:
    """The product; see `add`."""
    return _arithmetic("multiply", "elemwise_mul", lhs, rhs)


def divide(lhs: _Any, rhs: _Any) -> _Any:
    """The quotient; see `add`."""
    return _arithmetic("divide", "elemwise_div", lhs, rhs)


def _dtype_for(source: _Any, dtype: _Any) -> _Any:
    """An array keeps its own, and lists become float32."""
    own = getattr(source, "dtype", None)
    return _as_dtype(own if dtype is None and own is not None and _numpy.dtype(own).type in _DTYPES else dtype)


def _assembled(source: _Any, ctx: _Any, dtype: _Any) -> _NDArray:
    context = _arguments.device(ctx if ctx is None else _arguments.as_context(ctx))
    return _components.assembled(source, _dtype_for(source, dtype), context)


def _is_shape(given: _Any) -> bool:
    return type(given) is tuple and all(isinstance(each, _numbers.Integral) for each in given)


def _converted(stype: str, source: _Any, shape: _Any, ctx: _Any, dtype: _Any) -> _Any:
    """From a shape, or from a whole array."""
    made = zeros(stype, source, ctx, dtype) if _is_shape(source) else _assembled(source, ctx, dtype).tostype(stype)
    if shape not in (None, made.shape):
        raise ValueError(f"shape is {shape}, but the source has shape {made.shape}")
    return made


def _length_for(name: str, indices: _numpy.ndarray) -> int:
    if not indices.size:
        raise ValueError(f"there are no {name} to infer the shape from; give shape")
    return max(int(indices.max()) + 1, 0)


def _csr_matrix(source: _Any, shape: _Any, ctx: _Any, dtype: _Any) -> _Any:
    if type(source) is not tuple or _is_shape(source):
        return _converted(_storage.CSR, source, shape, ctx, dtype)
    if len(source) == 3:
        indices, indptr = map(_components.as_indices, ("indices", "indptr"), source[1:])
        shape = shape or (indptr.size - 1, _length_for("indices", indices))
        return _components.from_csr(shape, indptr, indices, _assembled(source[0], ctx, dtype), sums_repeats=True)
    if len(source) != 2 or len(source[1]) != 2:
        raise ValueError("a tuple must be (data, indices, indptr), (data, (rows, columns)) or a shape")
    rows, columns = map(_components.as_indices, ("rows", "columns"), source[1])
    shape = shape or (_length_for("rows", rows), _length_for("columns", columns))
    return _components.from_coordinates(shape, rows, columns, _assembled(source[0], ctx, dtype))


def _row_sparse_array(source: _Any, shape: _Any, ctx: _Any, dtype: _Any) -> _Any:
    if type(source) is not tuple or _is_shape(source):
        return _converted(_storage.ROW_SPARSE, source, shape, ctx, dtype)
    if len(source) != 2:
        raise ValueError("a tuple must be (data, indices) or a shape")
    values, rows = _assembled(source[0], ctx, dtype), _components.as_indices("indices", source[1])
    shape = shape or (_length_for("indices", rows), *values.shape[1:])
    if not (rows.size or values.size):  # an empty list has no shape of its rows
        return zeros(_storage.ROW_SPARSE, shape, values.context, values._type)
    return _components.from_keys(_storage.ROW_SPARSE, shape, rows, values)


def _reported(name: str, make: _Any, source: _Any, shape: _Any, ctx: _Any, dtype: _Any) -> _Any:
    try:
        return make(source, None if shape is None else _arguments.as_shape(shape), ctx, dtype)
    except _REPORTED as error:
        raise _report(error, name, (source,), {} if shape is None else dict(shape=shape)) from None


def csr_matrix(arg1: _Any, shape: _Any = None, ctx: _Context | None = None, dtype: _Any = None) -> CSRNDArray:
    """A csr matrix from `(data, indices, indptr)`, `(data, (rows, columns))`, a shape, or a dense or sparse matrix.

    Columns may come in any order, and the values for one element add up. `shape` is by default the least that fits.
    `dtype` is by default that of an array, and float32 for lists.
    """
    return _reported("csr_matrix", _csr_matrix, arg1, shape, ctx, dtype)


def row_sparse_array(
    arg1: _Any, shape: _Any = None, ctx: _Context | None = None, dtype: _Any = None
) -> RowSparseNDArray:
    """A row-sparse array from `(data, indices)`, a shape, or a dense or sparse array.

    Rows may come in any order, but only once. `shape` and `dtype` are as for `csr_matrix`.
    """
    return _reported("row_sparse_array", _row_sparse_array, arg1, shape, ctx, dtype)


def _array(source: _Any, _shape: None, ctx: _Any, dtype: _Any) -> _Any:
    if not (_is_sparse(source) or _conversion.is_from_scipy(source)):
        raise ValueError("needs a sparse array or a SciPy matrix; for a dense one, use tostype")
    return _assembled(source, ctx, dtype)


def array(source_array: _Any, ctx: _Context | None = None, dtype: _Any = None) -> BaseSparseNDArray:
    """A copy of a sparse array, or of a SciPy matrix as csr. It keeps its dtype by default."""
    return _reported("sparse.array", _array, source_array, None, ctx, dtype)
