"""Random sparse arrays. They follow `numpy.random.seed`."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue
from ndgrad._base.types import Shape
from ndgrad.context import Context

Modifier = Callable[[Any], Any] | None


def _positions(shape: Shape, density: float, distribution: str) -> numpy.ndarray:
    """The flat ones of a matrix's stored elements, in order."""
    (rows, columns), count = shape, round(math.prod(shape) * density)
    if distribution == "uniform":
        generator = numpy.random.default_rng(numpy.random.randint(2**31))  # whose choice costs by the count
        return numpy.sort(generator.choice(rows * columns, count, replace=False))
    if distribution != "powerlaw":
        raise InvalidValue(f"distribution must be 'uniform' or 'powerlaw', got {distribution!r}")
    if count < 2 * rows:
        raise InvalidValue(f"a power law needs 2 elements for each of {rows} rows, but the density gives {count}")
    # Every row has one, and each has twice those of the last while they suffice.
    more = numpy.minimum(2.0 ** numpy.arange(rows).clip(max=62), columns).astype(numpy.int64) - 1
    lengths = 1 + numpy.diff(numpy.minimum(more.cumsum(), count - rows), prepend=0)
    return numpy.concatenate([row * columns + numpy.arange(length) for row, length in enumerate(lengths)])


def _values(shape: Shape, dtype: Any, data_init: Any, modifier: Modifier) -> numpy.ndarray:
    values = numpy.random.random(shape) if data_init is None else numpy.full(shape, data_init)
    return (values if modifier is None else numpy.vectorize(modifier, [float])(values)).astype(dtype or numpy.float32)


def rand_sparse_ndarray(
    shape: Shape, stype: str, density: float | None = None, dtype: Any = None, distribution: str | None = None,
    data_init: Any = None, rsp_indices: Any = None, modifier_func: Modifier = None, shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[Any, tuple[Any, ...]]:  # fmt: skip
    """An array, with `(data, indices)` for 'row_sparse' or `(indptr, indices, data)` for 'csr'.

    It stores a share `density` of its rows or elements, or the rows `rsp_indices`. Values are `data_init`, or else
    uniform below 1, and pass through `modifier_func`. Indices are always sorted, whatever `shuffle_csr_indices` says.
    """
    density = numpy.random.random() if density is None else density
    if not 0 <= density <= 1:
        raise InvalidValue(f"density must be from 0 to 1, got {density}")
    if stype == "row_sparse":
        if distribution not in (None, "uniform"):
            raise InvalidValue(f"the rows of a row_sparse array are drawn uniformly, not by {distribution!r}")
        drawn = numpy.flatnonzero(numpy.random.random(shape[0]) < density) if rsp_indices is None else rsp_indices
        rows = numpy.sort(numpy.asarray(drawn, numpy.int64))
        values = _values((rows.size, *shape[1:]), dtype, data_init, modifier_func)
        return nd.sparse.row_sparse_array((values, rows), shape, ctx), (values, rows)
    if stype != "csr" or len(shape) != 2:
        raise InvalidValue(f"needs 'row_sparse', or 'csr' with 2 axes; got {stype!r} and shape {shape}")
    positions = _positions(shape, density, distribution or "uniform")
    values = _values(positions.shape, dtype, data_init, modifier_func)
    matrix = nd.sparse.csr_matrix((values, numpy.divmod(positions, shape[1] or 1)), shape, ctx)
    return matrix, (matrix.indptr, matrix.indices, matrix.data)


def create_sparse_array(
    shape: Shape, stype: str, data_init: Any = None, rsp_indices: Any = None, dtype: Any = None,
    modifier_func: Modifier = None, density: float = 0.5, shuffle_csr_indices: bool = False,
) -> Any:  # fmt: skip
    """The array of `rand_sparse_ndarray`."""
    return rand_sparse_ndarray(shape, stype, density, dtype, None, data_init, rsp_indices, modifier_func)[0]


def create_sparse_array_zd(
    shape: Shape, stype: str, density: float, data_init: Any = None, rsp_indices: Any = None, dtype: Any = None,
    modifier_func: Modifier = None, shuffle_csr_indices: bool = False,
) -> Any:  # fmt: skip
    """Like `create_sparse_array`, but a row_sparse array stores only the rows `rsp_indices`."""
    density = 0 if stype == "row_sparse" else density
    return create_sparse_array(shape, stype, data_init, rsp_indices, dtype, modifier_func, density)


def shuffle_csr_column_indices(csr: Any) -> None:
    """Shuffle the indices within each row of a SciPy matrix, in place. Those of our own arrays stay sorted."""
    if isinstance(csr.indices, numpy.ndarray):
        for start, stop in zip(csr.indptr[:-1], csr.indptr[1:], strict=True):
            numpy.random.shuffle(csr.indices[start:stop])
        csr.has_sorted_indices = False
