"""Sums, means and norms. Their results are dense, bar one."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.operator import published
from ndgrad._core.shapes import with_length
from ndgrad._ops.nd.reduce import chosen_axes, public_shape
from ndgrad._ops.registry import Operator
from ndgrad._ops.shared.storage import CSR, DENSE, ROW_SPARSE
from ndgrad._ops.sparse import arrays
from ndgrad._ops.sparse.dispatch import Plan, rule
from ndgrad._primitives import elementwise, index, layout, reduce
from ndgrad._primitives import sparse as prim


class _Lines:
    """The rows or the columns of a csr matrix, as groups of its stored values."""

    def __init__(self, pattern: prim.Csr, axis: int) -> None:
        """They run along `axis`."""
        self.of_each = pattern.rows if axis else pattern.indices
        order, self.present, starts = prim.grouped(self.of_each, pattern.shape[1 - axis])
        self._members = prim.Csr((self.present.size, pattern.count), indices=order, indptr=starts)
        self._pattern = prim.Rows((pattern.shape[1 - axis],), self.present)

    def sums(self, values: NDArray) -> NDArray:
        return prim.densify(prim.times(self._members, None, values), self._pattern)

    def norms(self, values: NDArray) -> NDArray:
        """Each line is scaled first, so that no square overflows or vanishes."""
        sizes = layout.stop_gradient(self.sums(abs(values)))
        units = elementwise.where(elementwise.is_finite(sizes), elementwise.nonzero(sizes), 1)
        squares = self.sums(elementwise.square(values / index.gather(units, self.of_each, 0)))
        return elementwise.where(squares, elementwise.sqrt(elementwise.nonzero(squares)), 0) * units


def _reduced(
    x: Any,
    axes: Shape,
    values: NDArray,
    on_dense: Callable[[NDArray, Shape], NDArray],
    on_lines: Callable[..., NDArray],
) -> NDArray:
    """Flat. `on_dense` reduces some axes of an array, and `on_lines` is the same for `_Lines`. Zeros change neither."""
    if not axes:
        return prim.densify(on_dense(layout.reshape(values, (*values.shape, 1)), (values.ndim,)), x._pattern)
    if x.stype == CSR:
        return on_dense(values, (0,)) if len(axes) == 2 else on_lines(_Lines(x._pattern, axes[0]), values)
    part = on_dense(values, axes)
    return part if 0 in axes else prim.densify(part, prim.Rows(with_length(part.shape, 0, len(x)), x._pattern.keys))


def _summed(x: Any, axes: Shape, values: NDArray) -> NDArray:
    return _reduced(x, axes, values, reduce.sum, _Lines.sums)


def _plan(operator: Operator, p: Any, compute: Callable[[Any, Shape], NDArray], needs_floats: bool) -> Plan:
    def run() -> NDArray:
        x = p.data
        if x._type is numpy.bool_ or (needs_floats and not layout.is_float(x)) or getattr(p, "out_dtype", None):
            return operator(**vars(p) | dict(data=x._dense()))
        axes = chosen_axes(p.axis, x.ndim, getattr(p, "exclude", False))
        return layout.reshape(layout.astype(compute(x, axes), x._type), public_shape(x.shape, axes, p.keepdims))

    return Plan(DENSE, run)


@rule("sum")
def _sum(operator: Operator, p: Any) -> Plan:
    return _plan(operator, p, lambda x, axes: _summed(x, axes, layout.widened(x._values)), False)


@rule("mean")
def _mean(operator: Operator, p: Any) -> Plan:
    def mean(x: Any, axes: Shape) -> NDArray:
        return _summed(x, axes, layout.widened(x._values)) / math.prod([x.shape[axis] for axis in axes])

    return _plan(operator, p, mean, True)


def _norm_of(x: Any, axes: Shape, order: int) -> NDArray:
    values = layout.widened(x._values)
    return _summed(x, axes, abs(values)) if order == 1 else _reduced(x, axes, values, reduce.norm, _Lines.norms)


@rule("norm")
def _norm(operator: Operator, p: Any) -> Plan:
    return _plan(operator, p, functools.partial(_norm_of, order=p.ord), True)


@rule("_square_sum")
def _square_sum(operator: Operator, p: Any) -> Plan:
    """A zero's slope is 0, so the stored values have all of the gradient, and give it by their rows."""

    def values() -> NDArray:
        return elementwise.square(layout.widened(x._values_at(x._pattern.keys)))

    def by_row(rows: NDArray) -> NDArray:
        return operator(rows, 1, True)

    def computed() -> NDArray:
        sums = by_row(published(x._values_at(x._pattern.keys)))
        return arrays.RowSparseNDArray(prim.Rows((len(x), *sums.shape[1:]), x._pattern.keys), sums)

    x, is_by_rows = p.data, p.data.stype == ROW_SPARSE
    if is_by_rows and p.axis in (1, (1,)) and p.keepdims and not p.exclude:
        return Plan(ROW_SPARSE, lambda: x._by_rows(by_row) if x._is_table else computed(), True, (x,))
    run = _plan(operator, p, lambda _, axes: _summed(x, axes, values()), False).run
    return Plan(DENSE, run, True, (x,) * is_by_rows)


@rule("contrib.getnnz")
def _getnnz(_: Operator, p: Any) -> Plan | None:
    def run() -> NDArray:
        x = p.data
        axes = chosen_axes(p.axis, 2)
        return _summed(x, axes, published(prim.vector(x._pattern.count, 1, x.context)))

    return Plan(DENSE, run, follows_zeros=True) if p.data.stype == CSR else None
