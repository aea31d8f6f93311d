"""A sparse array's elements and history.

Its history is that of the dense array with the same elements, so its gradient is that one's. Often only the stored
values can have a gradient, as after a product with a constant matrix. They then have a history too, which operators
follow at the cost of those values alone.
"""

from typing import Any, ClassVar, TypeVar

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core import write
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.calls import recorded_as
from ndgrad._core.composite import Composite, as_dense
from ndgrad._core.dispatch import frozen
from ndgrad._core.operator import published
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tape import is_recording, is_training
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad._primitives import sparse as prim
from ndgrad._primitives.sparse import Pattern
from ndgrad.context import Context

Self = TypeVar("Self", bound="Stored")


def unrecorded() -> Any:
    return ModeScope(False, is_training())


class _Parts:
    """Views of one array share these. The values have no history."""

    __slots__ = "pattern", "values"

    def __init__(self, pattern: Any, values: NDArray) -> None:
        self.pattern, self.values = pattern, values


class Stored(Composite):
    __slots__ = "_parts", "_recorded"
    stype: ClassVar[str]

    def __init__(self, pattern: Pattern, values: NDArray) -> None:
        """The history of `values` becomes ours."""
        super().__init__(pattern.shape, values._type, values.context)
        self._parts = _Parts(pattern, frozen(values))
        self._recorded: NDArray | None = None  # the values with their history, unless the zeros have one too
        if is_recording():
            self._recorded = values
            recorded_as(self, prim.densify, values, pattern)

    @classmethod
    def _pattern_for(cls, shape: Shape, keys: NDArray) -> Pattern:
        raise NotImplementedError

    @classmethod
    def _zeros(cls: type[Self], shape: Shape, dtype: DType, context: Context) -> Self:
        pattern = cls._pattern_for(shape, index.iota(0, context))
        return cls(pattern, layout.full((0, *pattern.table[1:]), 0, dtype, context))

    @classmethod
    def _from_dense(cls: type[Self], x: NDArray) -> Self:
        """It stores each element or row that is not all zeros."""
        pattern = cls._pattern_for(x.shape, index.iota(0, x.context))
        with unrecorded():
            table = layout.reshape(x, pattern.table)
            flags = layout.astype(table, numpy.bool_)
            flags = reduce.sum(flags, tuple(range(1, table.ndim))) if table.ndim > 1 else flags
            pattern = pattern.with_keys(sort.true_places(flags))
            made = cls(pattern, prim.stored_in(x, pattern))
        return made._following(x)

    def _following(self: Self, source: NDArray) -> Self:
        """Give a fresh array the history of another with the same elements."""
        self._recorded = None
        return recorded_as(self, layout.reshape, source, source.shape)

    @property
    def _pattern(self) -> Any:
        return self._parts.pattern

    @property
    def _values(self) -> NDArray:
        """With any history that they have."""
        return self._parts.values if self._recorded is None or not is_recording() else self._recorded

    @property
    def _has_live_zeros(self) -> bool:
        """Whether the elements that are not stored need a gradient too."""
        return write.needs_gradient(self) and not write.needs_gradient(self._recorded)

    def _with_values(self: Self, values: NDArray) -> Self:
        return type(self)(self._pattern, values)

    def _with_keys(self: Self, keys: NDArray, values: NDArray) -> Self:
        return type(self)(self._pattern.with_keys(keys), values)

    def _values_at(self, keys: NDArray) -> NDArray:
        """For a vector of keys: the stored values, or zeros. Their gradient costs by the keys."""
        pattern, values = self._pattern, self._values
        if self._has_live_zeros:
            with unrecorded():
                found = self._values_at(keys)
            return recorded_as(published(found), index.gather, self._as_table(), keys, 0)
        if pattern.is_full:
            return index.gather(values, keys, 0)
        if not pattern.count:
            return layout.full((keys.size, *pattern.table[1:]), 0, self._type, self.context)
        places, is_found = pattern.find(keys)
        flags = layout.reshape(layout.cast(is_found, self._type), (keys.size, *[1] * (values.ndim - 1)))
        return elementwise.where(flags, index.gather(values, places, 0), 0)

    def _as_table(self) -> NDArray:
        """Our history in the shape of the pattern's table, for `recorded_as`."""
        table = self._pattern.table
        if table == self.shape:
            return self
        return recorded_as(Composite(table, self._type, self.context), layout.reshape, self, table)

    def _in_place(self) -> NDArray:
        """A dense view to write through. From now on every element is stored."""
        write.prepare_write(self)
        parts, self._recorded = self._parts, None
        if not parts.pattern.is_full:
            table = layout.reshape(self._frozen()._dense(), parts.pattern.table)
            parts.pattern, parts.values = parts.pattern.with_keys(index.iota(len(table), self.context)), frozen(table)
        return write.as_view(layout.reshape(parts.values, self.shape), parts.values)

    # What the core asks of a Composite.

    def _dense(self) -> NDArray:
        try:
            with unrecorded():
                dense = published(prim.densify(self._parts.values, self._pattern))
        except MemoryError as error:
            raise MemoryError(
                f"a {self.stype} array of shape {self.shape} does not fit as a dense one: {error}"
            ) from None
        return recorded_as(dense, layout.reshape, self, self.shape)

    def _frozen(self: Self) -> Self:
        return self._with_values(self._parts.values)

    def _alias(self: Self) -> Self:
        view = self._frozen()
        if self._recorded is None or not write.is_live(self._recorded):  # whose history a write would outdate
            view._parts, view._recorded = self._parts, None
        return view

    def _assign(self, value: NDArray) -> None:
        source: Any = value
        if type(value) is not type(self) or value.context != self.context:
            with unrecorded():
                source = value if type(value) is type(self) else self._from_dense(as_nd(as_dense(value)))
                source = source._moved(self.context)
        parts, self._recorded = source._parts, None
        self._parts.pattern, self._parts.values = parts.pattern, frozen(parts.values)

    def _moved(self: Self, context: Context) -> Self:
        """A copy, which gradients flow through."""
        pattern = self._pattern if context == self.context else self._pattern.moved(context)
        if not self._has_live_zeros:
            return type(self)(pattern, layout.transfer(self._values, context))
        made = type(self)(pattern, layout.transfer(self._parts.values, context))
        return recorded_as(made, layout.transfer, self, context)

    def _add_to(self, target: NDArray, sign: int) -> bool:
        return False

    def _gradient(self: Self, dense: NDArray | None, rows: list[tuple[NDArray, NDArray]]) -> Self:
        if dense is not None:
            return self._from_dense(dense)
        return self._summed_rows(rows) if rows else self._zeros(self.shape, self._type, self.context)

    def _summed_rows(self: Self, rows: list[tuple[NDArray, NDArray]]) -> Self:
        """An array like this, from (index, values) in which a row may come several times."""
        raise NotImplementedError


def summed_rows(shape: Shape, dtype: DType, rows: list[tuple[NDArray, NDArray]]) -> tuple[NDArray, NDArray]:
    """The distinct rows that some (index, values) name in an array of `shape`, and the sum for each."""
    keys = [prim.flat(each) for each, _ in rows]
    values = [layout.reshape(each[1], (key.size, *shape[1:])) for key, each in zip(keys, rows, strict=True)]
    if len(rows) > 1:
        keys, values = [layout.concat(*keys, 0)], [layout.concat(*map(layout.widened, values), 0)]
    distinct, sums = prim.summed_by_key(keys[0], values[0], shape[0])
    return distinct, layout.astype(sums, dtype)
