"""Containers within each other."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from ndgrad._base.errors import InvalidType, InvalidValue


def leaves(nest: Any, kind: type, role: str) -> list[Any]:
    """None holds no leaf."""
    if isinstance(nest, kind):
        return [nest]
    if not isinstance(nest, list | tuple | None):
        raise InvalidType(f"{role} must be one {kind.__name__} or lists of them, not {type(nest).__name__}")
    return [leaf for each in nest or () for leaf in leaves(each, kind, role)]


def refilled(nest: Any, items: Iterator[Any]) -> Any:
    """Lists in the form of `nest`, with its leaves taken from `items`."""
    return [refilled(each, items) for each in nest or ()] if isinstance(nest, list | tuple | None) else next(items)


def mapped(function: Callable[[Any], Any], nest: Any, kind: Any) -> Any:
    """`nest` with `function` applied to each `kind`, or with None to every leaf, in its lists, tuples and dicts."""
    if isinstance(nest, dict):
        (result := copy.copy(nest)).update({key: mapped(function, each, kind) for key, each in nest.items()})
        return result
    if type(nest) in (list, tuple) or (isinstance(nest, tuple) and hasattr(nest, "_make")):
        return rebuilt(nest, [mapped(function, each, kind) for each in nest])
    return function(nest) if kind is None or isinstance(nest, kind) else nest


def rebuilt(model: Any, items: Any) -> Any:
    """A list, tuple or named tuple like `model`."""
    return getattr(model, "_make", type(model))(items)


def within(nest: Any, kind: Any) -> list[Any]:
    """Each `kind` that `mapped` meets."""
    found: list[Any] = []
    mapped(lambda each: found.append(each) or each, nest, kind)  # type: ignore[func-returns-value]
    return found


def pair(returned: Any, role: str) -> tuple[Any, Any]:
    if not isinstance(returned, list | tuple) or len(returned) != 2:
        raise InvalidValue(f"{role} must return two things, its outputs and its new states")
    return returned[0], returned[1]


def as_arguments(nest: Any) -> list[Any]:
    return list(nest) if isinstance(nest, list | tuple) else [nest]
