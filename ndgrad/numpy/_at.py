"""`np.add.at`."""

from typing import Any

import numpy

from ndgrad._base.errors import REPORTED, report
from ndgrad._core import write
from ndgrad._core.array import NDArray, as_nd, as_numpy, ndarray
from ndgrad._core.host import from_host
from ndgrad._core.operator import published
from ndgrad._ops.np.promotion import array_like
from ndgrad._ops.shared.indexing import fitted
from ndgrad._primitives import index, layout


def _add_at(a: NDArray, indices: Any, b: Any) -> None:
    values = array_like(b, (a,))
    is_whole = isinstance(b, int) and a._type is not numpy.bool_
    if not (is_whole or numpy.can_cast(values._type, a._type, "same_kind")):
        raise TypeError(f"cannot add {values._type.__name__} values into a {a._type.__name__} array")
    values = b if type(b) in (int, float) else as_nd(values)
    if isinstance(indices, list | numpy.ndarray) and numpy.asarray(indices).dtype.kind == "i":
        indices = from_host(numpy.asarray(indices), numpy.int64, a.context)
    if a.ndim and isinstance(indices, NDArray) and indices._type is not numpy.bool_:  # it costs by the indices
        rows = index.as_index(as_nd(indices), len(a), "from_end")
        write.update(a, index.scatter_add, rows, as_nd(fitted(values, a, rows.shape + a.shape[1:])), 0)
        return
    places = as_nd(as_numpy(published(layout.reshape(index.iota(a.size, a.context), a.shape)))[indices])
    sums = index.scatter_add(layout.reshape(a, (a.size,)), places, as_nd(fitted(values, a, places.shape)), 0)
    write.write(a, layout.reshape(sums, a.shape))


def add_at(a: ndarray, indices: Any, b: Any) -> None:
    """`a[indices] += b` in place, except that the values for a position that comes several times add up."""
    try:
        if not isinstance(a, ndarray):
            raise TypeError(f"needs an np array to write into, got {type(a).__name__}; for nd, use index_add")
        _add_at(a, indices, b)
    except REPORTED as error:
        raise report(error, "add.at", (a, indices, b), {}) from None
