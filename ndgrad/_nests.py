"""Lists and tuples within each other, whose leaves are of one class."""

from collections.abc import Iterator
from typing import Any

from ndgrad._errors import InvalidType, InvalidValue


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


def pair(returned: Any, role: str) -> tuple[Any, Any]:
    if not isinstance(returned, list | tuple) or len(returned) != 2:
        raise InvalidValue(f"{role} must return two things, its outputs and its new states")
    return returned[0], returned[1]


def as_arguments(nest: Any) -> list[Any]:
    return list(nest) if isinstance(nest, list | tuple) else [nest]
