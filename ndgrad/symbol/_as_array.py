"""What a symbol does in `hybrid_forward` to act as an array: indexing, views and updates in place."""

import numbers
from collections.abc import Callable
from typing import Any

from ndgrad._base.errors import InvalidType
from ndgrad._core.scopes import current_tracing
from ndgrad.symbol._compose import make
from ndgrad.symbol._symbol import Symbol


def view_of(base: Symbol, view: Symbol) -> Symbol:
    """`view`, which eagerly may share the memory of `base`."""
    if tracing := current_tracing():
        tracing.note_view(view._heads[0], base._heads[0])
    return view


def sliced(symbol: Symbol, items: tuple[int | slice, ...]) -> Symbol:
    """An integer leaves an axis of length 1."""
    spans = [each if isinstance(each, slice) else slice(each, each + 1 or None) for each in items]
    return make("slice", "slice", symbol, *zip(*[(x.start, x.stop, x.step) for x in spans], strict=True))


def part(symbol: Symbol, key: Any) -> Symbol:
    """`x[key]` of `nd`."""
    items = key if isinstance(key, tuple) else (key,)
    if not items or not all(isinstance(x, numbers.Integral | slice) and type(x) is not bool for x in items):
        raise InvalidType(f"in a graph, an nd array is indexed by integers and slices, not by {key!r}; use F.take")
    result = sliced(symbol, tuple([each if isinstance(each, slice) else int(each) for each in items]))
    if dropped := [axis for axis, each in enumerate(items) if not isinstance(each, slice)]:
        result = make("squeeze", "squeeze", result, axis=tuple(dropped))
    return view_of(symbol, result)


def in_place(special: str) -> Callable[[Symbol, Any], Any]:
    """`x += y`. Outside a trace it only gives `x` a new symbol."""

    def update(self: Symbol, other: Any) -> Any:
        result = getattr(self, f"__{special}__")(other)
        if result is NotImplemented or not (tracing := current_tracing()):
            return result
        return result if tracing.update(self._heads[0], result._heads[0]) else self

    return update
