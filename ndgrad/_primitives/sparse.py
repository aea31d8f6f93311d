"""Where a sparse array's elements lie, and the primitives that follow such a pattern.

A pattern never changes, so arrays share one, and what is derived from it is kept. Its `keys` are sorted, distinct and
in range: every way to make one sees to that, so kernels trust them.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy

import ndgrad._cpu.sparse  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import Primitive, frozen
from ndgrad._core.sums import Deferred
from ndgrad._cpu import grouping
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad._primitives.index import gather
from ndgrad.context import Context


def vector(length: int, value: int, context: Context) -> NDArray:
    return layout.full((length,), value, numpy.int64, context)


def flat(x: NDArray) -> NDArray:
    return layout.reshape(x, (x.size,))


def differences(x: NDArray) -> NDArray:
    return layout.narrow(x, 0, 1, len(x) - 1) - layout.narrow(x, 0, 0, len(x) - 1)


class Groups(NamedTuple):
    order: NDArray  # that sorts some keys, and keeps equal ones as they came
    distinct: NDArray
    starts: NDArray  # where in that order each distinct key starts, and the last one ends


def grouped(keys: NDArray, length: int) -> Groups:
    """For a vector of positions on an axis of `length`."""
    if device_of(keys.context) is None and grouping.can_group(keys.size, length):
        return Groups(*grouping.grouped(keys, length))
    order = sort.order(keys, keys.size, False)
    ordered = gather(keys, order, 0)
    starts = sort.true_places(differences(layout.concat(vector(1, -1, keys.context), ordered, 0)))
    return Groups(order, gather(ordered, starts, 0), layout.concat(starts, vector(1, keys.size, keys.context), 0))


class Pattern:
    """The stored values have a first axis with an entry for each of the `keys`. The dense array has the same rows when
    it is seen in the shape `table`."""

    shape: Shape
    table: Shape
    keys: NDArray
    count: int
    context: Context

    def with_keys(self, keys: NDArray) -> "Pattern":
        raise NotImplementedError

    def moved(self, context: Context) -> "Pattern":
        return self.with_keys(layout.transfer(self.keys, context))

    @property
    def is_full(self) -> bool:
        return self.count == self.table[0]

    def find(self, keys: NDArray) -> tuple[NDArray, NDArray]:
        """For each of a vector of keys: a position among our own, and whether the key is there. We must have some."""
        places = elementwise.minimum(sort.search_left(self.keys, keys), self.count - 1)
        return places, elementwise.equal(gather(self.keys, places, 0), keys)


class Rows(Pattern):
    """Of a row-sparse array. Its keys are the rows."""

    def __init__(self, shape: Shape, keys: NDArray) -> None:
        self.shape = self.table = shape
        self.keys, self.count, self.context = keys, keys.size, keys.context

    def with_keys(self, keys: NDArray) -> "Rows":
        return Rows(self.shape, keys)


class Transposed(NamedTuple):
    """A CSR matrix's transpose, without its empty rows."""

    pattern: "Csr"
    order: NDArray  # in which it has the stored values
    columns: NDArray  # of the matrix, which are its rows


class Csr(Pattern):
    """Of a CSR matrix. Its keys are flat positions. It is given those, or else `indices` and `indptr`."""

    def __init__(self, shape: Shape, **given: NDArray) -> None:
        self.shape, self.table = shape, (math.prod(shape),)
        vars(self).update(given)
        listed = given["indices" if "indices" in given else "keys"]
        self.count, self.context = listed.size, listed.context

    def with_keys(self, keys: NDArray) -> "Csr":
        return Csr(self.shape, keys=keys)

    def moved(self, context: Context) -> "Csr":
        known = ("indices", "indptr") if "indptr" in vars(self) else ("keys",)
        return Csr(self.shape, **{name: layout.transfer(getattr(self, name), context) for name in known})

    @functools.cached_property
    def keys(self) -> NDArray:  # type: ignore[override]
        return self.rows * self.shape[1] + self.indices

    @functools.cached_property
    def rows(self) -> NDArray:
        """That of each stored element."""
        if "indptr" not in vars(self):
            return elementwise.divide(self.keys, self.shape[1] or 1)
        return rows_between(self.indptr, self.count)

    @functools.cached_property
    def indices(self) -> NDArray:
        return self.keys - self.rows * self.shape[1]

    @functools.cached_property
    def indptr(self) -> NDArray:
        if not self.count:
            return layout.cast(vector(self.shape[0] + 1, 0, self.context), numpy.int64)
        return sort.search_left(self.rows, index.iota(self.shape[0] + 1, self.context))

    @functools.cached_property
    def transposed(self) -> Transposed:
        order, columns, starts = grouped(self.indices, self.shape[1])
        pattern = Csr((columns.size, self.shape[0]), indices=gather(self.rows, order, 0), indptr=starts)
        return Transposed(pattern, order, columns)

    @functools.cached_property
    def squeezed(self) -> "Csr":
        """Without its empty columns."""
        turned = self.transposed
        indices = index.put(vector(self.count, 0, self.context), turned.order, turned.pattern.rows)
        return Csr((self.shape[0], turned.columns.size), indices=indices, indptr=self.indptr)


def rows_between(indptr: NDArray, count: int) -> NDArray:
    """The row of each of the `count` elements that these row pointers share out."""
    if device_of(indptr.context) is None:
        return grouping.rows_between(indptr, count)
    ends, context = layout.narrow(indptr, 0, 1, len(indptr) - 1), indptr.context
    rises = index.scatter_add(vector(count + 1, 0, context), ends, vector(len(ends), 1, context), 0)
    return reduce.cumsum(layout.narrow(rises, 0, 0, count), 0, False)


def _densified(values: NDArray, pattern: Pattern) -> NDArray:
    if not pattern.is_full:
        values = index.put(layout.full(pattern.table, 0, values._type, values.context), pattern.keys, values)
    return layout.reshape(values, pattern.shape)


def stored_in(x: NDArray, pattern: Pattern) -> NDArray:
    """The elements of a dense array that the pattern would store."""
    table = layout.reshape(x, pattern.table)
    return table if pattern.is_full else gather(table, pattern.keys, 0)


densify = Primitive(
    "densify", forward=_densified, params=("pattern",), vjp=dict(values=lambda g, pattern: stored_in(g, pattern))
)


def _by_rows(values: NDArray, like: NDArray) -> NDArray:
    return layout.reshape(values, (values.size, *[1] * (like.ndim - 1)))


def _product_composed(values: NDArray | None, dense: NDArray, indices: NDArray, _: NDArray, pattern: Csr) -> NDArray:
    terms = gather(dense, indices, 0)
    zeros = layout.full((pattern.shape[0], *dense.shape[1:]), 0, dense._type, dense.context)
    return index.scatter_add(zeros, pattern.rows, terms if values is None else terms * _by_rows(values, terms), 0)


def _values_vjp(g: NDArray, dense: NDArray, pattern: Csr) -> NDArray:
    terms = gather(g, pattern.rows, 0) * gather(dense, pattern.indices, 0)
    return flat(reduce.sum(terms, tuple(range(1, terms.ndim)))) if terms.ndim > 1 else terms


def _dense_vjp(g: NDArray, values: NDArray | None, pattern: Csr) -> Deferred:
    return Deferred(index.scatter_add, pattern.transposed.columns, transposed_times(pattern, values, g), 0)


_csr_matmul = Primitive(
    "csr_matmul",
    shape=lambda values, dense, indices, indptr, pattern: (pattern.shape[0], *dense.shape[1:]),
    optional=("values",),
    dtypes=dict(indices=numpy.int64, indptr=numpy.int64),
    params=("pattern",),
    vjp=dict(values=_values_vjp, dense=_dense_vjp, indices=None, indptr=None),
    composition=_product_composed,
)


def times(pattern: Csr, values: NDArray | None, dense: NDArray) -> NDArray:
    """The matrix times `dense`, over its first axis. With no `values`, all are 1. An absent element is no term."""
    return _csr_matmul(values, dense, pattern.indices, pattern.indptr, pattern)


def transposed_times(pattern: Csr, values: NDArray | None, dense: NDArray) -> NDArray:
    """The rows at `pattern.transposed.columns` of the matrix's transpose times `dense`. The others are zeros."""
    turned = pattern.transposed
    return times(turned.pattern, None if values is None else gather(values, turned.order, 0), dense)


def summed_by_key(keys: NDArray, values: NDArray, length: int) -> tuple[NDArray, Any]:
    """The distinct ones among a vector of keys below `length`, and for each the sum of its rows of `values`."""
    if device_of(keys.context) is None and grouping.ascends(keys):
        return frozen(keys), values
    order, distinct, starts = grouped(keys, length)
    if distinct.size == keys.size:
        return distinct, gather(values, order, 0)
    return distinct, times(Csr((distinct.size, keys.size), indices=order, indptr=starts), None, values)
