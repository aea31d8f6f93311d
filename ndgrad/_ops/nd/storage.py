"""Operators that are meant for sparse arrays. These bodies say what each means; _ops/sparse runs them at less cost."""

from typing import Literal

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._ops.definition import FIRST, always
from ndgrad._ops.nd import index, reduce
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.storage import stored_as
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import index as prim


@operator("cast_storage", same_shape=FIRST)
def cast_storage(data: NDArray, stype: Literal["default", "row_sparse", "csr"]) -> NDArray:
    """A copy in storage type `stype`. A sparse one stores the elements, or the rows, that are not all zeros."""
    return stored_as(data, stype)


@operator("_sparse_retain", "sparse.retain", same_shape=FIRST, own_dtype=("indices",))
def retain(data: NDArray, indices: NDArray) -> NDArray:
    """`data` with zeros in all rows but those that `indices` names. A row-sparse result stores just those."""
    if not data.ndim:
        raise ValueError("a 0-d array has no rows")
    rows = prim.as_index(indices, len(data), "raise")
    return prim.put(layout.full(data.shape, 0, data.dtype, data.context), rows, prim.gather(data, rows, 0))


@operator("_square_sum", precision="wide")
def square_sum(data: NDArray, axis: reduce.Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """The sum of the squares, over the axes that `sum` would take."""
    return layout.astype(reduce.sum(elementwise.square(layout.widened(data)), axis, keepdims, exclude), data.dtype)


@operator("_contrib_getnnz", "contrib.getnnz", result_dtypes=always(numpy.int64))
def getnnz(data: NDArray, axis: int | None = None) -> NDArray:
    """How many elements a csr matrix stores, in all or along `axis`. Of any other array, those that are not zero."""
    return reduce.sum(layout.cast(layout.cast(data, numpy.bool_), numpy.int64), axis)


@operator("_contrib_SparseEmbedding", "contrib.SparseEmbedding", **index.LOOKUP)
def sparse_embedding(
    data: NDArray, weight: NDArray, input_dim: int, output_dim: int, dtype: DType = numpy.float32,
    sparse_grad: bool = False, *, deterministic: bool = False,
) -> NDArray:  # fmt: skip
    """`Embedding`, always with `sparse_grad`, and always `deterministic`."""
    return index.embedding(data, weight, input_dim, output_dim, dtype)
