"""Nested lists of arrays, as a flat list and its form. Other libraries call these under MXNet's names."""

from collections.abc import Iterator
from typing import Any

from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray
from ndgrad.symbol import Group, Symbol

_ARRAY, _NONE = 0, -1  # a number above 1 stands for a symbol with that many outputs


def _flatten(args: Any, inout_str: str) -> tuple[list[Any], Any]:
    if args is None or isinstance(args, NDArray | Symbol):
        count = len(args._heads) if isinstance(args, Symbol) else 1
        return [args], _NONE if args is None else count if count > 1 else _ARRAY
    if not isinstance(args, list | tuple):
        raise InvalidValue(f"a traced block's {inout_str} must be arrays, None or lists of them, not {args!r}")
    if all(isinstance(each, NDArray) for each in args):
        return list(args), [_ARRAY] * len(args)
    parts = [_flatten(each, inout_str) for each in args]
    return [item for flat, _ in parts for item in flat], [form for _, form in parts]


def _regroup(args: Any, fmt: Any) -> Any:
    """The inverse of `_flatten`, once each symbol has been split into its outputs. Each None may be left out."""

    def take(items: Iterator[Any], form: Any) -> Any:
        if isinstance(form, list):
            return [take(items, each) for each in form]
        if form <= _ARRAY:
            return None if form == _NONE else next(items)
        several = [next(items) for _ in range(form)]
        return Group(several) if isinstance(several[0], Symbol) else several

    flat = args._apart() if isinstance(args, Symbol) else args
    if fmt == [_ARRAY] * len(flat) and all(isinstance(each, NDArray) for each in flat):
        return list(flat)
    try:
        return take(iter([each for each in flat if each is not None]), fmt)
    except StopIteration:
        raise InvalidValue(f"{len(flat)} arrays are too few for the format {fmt}") from None
