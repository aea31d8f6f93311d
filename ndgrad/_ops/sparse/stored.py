"""A sparse array's elements and history.

Its history is that of the dense array with the same elements, so its gradient is that one's. Often only the stored
values can have a gradient, as after a product with a constant matrix. They then have a history too, which operators
follow at the cost of those values alone.
"""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core import write
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.calls import recorded_as, share_history
from ndgrad._core.composite import Composite, as_dense
from ndgrad._core.dispatch import frozen
from ndgrad._core.operator import published
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tape import is_recording, is_training
from ndgrad._ops.sparse.formula import MOST_DEPTH, Formula, recomputed
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad._primitives import sparse as prim
from ndgrad._primitives.sparse import Pattern
from ndgrad.context import Context

Self = TypeVar("Self", bound="Stored")


def unrecorded() -> Any:
    return ModeScope(False, is_training())


class _Parts:
    """Views of one array share these. The values have no history. Each write raises the version."""

    __slots__ = "_values", "formula", "pattern", "version"

    def __init__(self, pattern: Any, values: NDArray | None, formula: Formula | None = None) -> None:
        self.pattern, self._values, self.formula, self.version = pattern, values, formula, 0

    @property
    def values(self) -> NDArray:
        if self._values is None:
            assert self.formula
            self._values, self.formula = self.formula.values(), None  # which lets go of the table
        return self._values

    def replace(self, pattern: Any, values: NDArray) -> None:
        self.pattern, self._values, self.formula, self.version = pattern, values, None, self.version + 1


class Stored(Composite):
    __slots__ = "_noted", "_parts"
    stype: ClassVar[str]

    def __init__(self, pattern: Pattern | None, values: NDArray | None = None) -> None:
        """The history of `values` becomes ours."""
        if pattern is None or values is None:  # as MXNet's pickles call it, before `__setstate__`
            return
        super().__init__(pattern.shape, values._type, values.context)
        self._parts = _Parts(pattern, frozen(values))
        # A shorter way than our own history, which holds for one version: the values with theirs, or a formula.
        self._noted: tuple[int, Any] | None = None
        if is_recording():
            self._noted = 0, values
            recorded_as(self, prim.densify, values, pattern)

    def _become(self, other: Any) -> None:
        Stored.__init__(self, other._pattern, other._values)

    def _shortcut(self, kind: type) -> Any:
        noted = self._noted
        return noted[1] if noted and noted[0] == self._parts.version and isinstance(noted[1], kind) else None

    @property
    def _recorded(self) -> NDArray | None:
        """The values with their history, unless the zeros have one too."""
        return self._shortcut(NDArray)

    def _leave_history(self) -> None:
        self._noted = None

    @property
    def _is_bypassed(self) -> bool:
        """Whether some operators pass their gradients to our sources, and not through us."""
        return write.is_live(self) and (write.is_live(self._recorded) or bool(self._shortcut(Formula)))

    @property
    def _is_table(self) -> bool:
        """Whether only some of its rows are likely to be read."""
        return self._depth < MOST_DEPTH if self._depth else self._has_live_zeros or self._pattern.is_full

    @property
    def _depth(self) -> int:
        formula = self._parts.formula or self._shortcut(Formula)
        return formula.depth if formula else 0

    def _by_rows(self: Self, function: Callable[[NDArray], NDArray]) -> Self:
        """Of a row-sparse table: the same `function` of each row, which must keep zeros. No row is computed yet."""
        source = self._frozen()
        share_history(source, self)
        source._noted = 0, self._shortcut(object)
        with unrecorded():
            none = function(published(layout.full((0, *self.shape[1:]), 0, self._type, self.context)))
        formula = Formula(function, source, self._depth + 1)
        pattern = self._pattern_for((len(self), *none.shape[1:]), self._pattern.keys)
        made = self._from_parts(_Parts(pattern, None, formula), none._type)
        made._noted = (0, formula) if is_recording() else None
        return recorded_as(made, recomputed, self, formula)

    def _from_parts(self: Self, parts: _Parts, dtype: DType) -> Self:
        made = type(self).__new__(type(self))
        Composite.__init__(made, parts.pattern.shape, dtype, self.context)
        made._parts, made._noted = parts, None
        return made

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
        self._leave_history()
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
        formula = self._shortcut(Formula) if is_recording() and write.needs_gradient(self) else None
        if formula:
            return formula.at(keys)
        if self._has_live_zeros:
            with unrecorded():
                found = self._values_at(keys)
            return recorded_as(published(found), index.gather, self._as_table(), keys, 0)
        if self._parts.formula:
            with unrecorded():
                return self._parts.formula.at(keys)
        pattern, values = self._pattern, self._values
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
        parts = self._parts
        if parts.pattern.is_full:
            parts.replace(parts.pattern, parts.values)
        else:
            table = layout.reshape(self._frozen()._dense(), parts.pattern.table)
            parts.replace(parts.pattern.with_keys(index.iota(len(table), self.context)), frozen(table))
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
        parts = self._parts
        values = None if parts.formula else frozen(parts.values)
        return self._from_parts(_Parts(parts.pattern, values, parts.formula), self._type)

    def _alias(self: Self) -> Self:
        return self._from_parts(self._parts, self._type)

    def _assign(self, value: NDArray) -> None:
        source: Any = value
        if type(value) is not type(self) or value.context != self.context:
            with unrecorded():
                source = value if type(value) is type(self) else self._from_dense(as_nd(as_dense(value)))
                source = source._moved(self.context)
        self._parts.replace(source._pattern, frozen(source._parts.values))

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
