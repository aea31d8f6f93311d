"""The arguments of the iterators over files. As in MXNet, each may also be given as text."""

import ast
import dataclasses
import numbers
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy

from ndgrad._base import checks
from ndgrad._base.errors import InvalidType, InvalidValue

Options = TypeVar("Options")
_HINTS = {"prefetch_buffer", "ctx", "device_id", "verbose", "silent", "shuffle_chunk_size", "shuffle_chunk_seed"}


def number(name: str, value: Any, kind: Any) -> Any:
    """`value` as a bool, an int or a float."""
    try:
        plain = ast.literal_eval(value.strip().capitalize()) if isinstance(value, str) else value
        if isinstance(plain, numbers.Real | numpy.bool_) and (kind is float or kind(plain) == plain):
            return kind(plain)
    except (ValueError, SyntaxError, OverflowError):
        pass
    raise InvalidValue(f"{name} must be of type {kind.__name__}, got {value!r}")


def count(name: str, value: Any, least: int = 1) -> int:
    return checks.whole(name, number(name, value, int), least)


def shape(name: str, value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        value = value.strip("()[], ").split(",")
    return tuple(count(name, each) for each in (value if isinstance(value, Iterable) else [value]))


def dtype(value: Any, known: str) -> Any:
    try:
        name = "float32" if value is None or (isinstance(value, str) and value == "None") else numpy.dtype(value).name
    except TypeError:
        name = None
    if name not in known.split():
        raise InvalidValue(f"dtype must be one of {known.replace(' ', ', ')}, got {value!r}")
    return numpy.dtype(name).type


def part(length: int, num_parts: Any, part_index: Any) -> range:
    """One of `num_parts` runs of nearly equal length, which together cover every sample."""
    parts, index = count("num_parts", num_parts), count("part_index", part_index, 0)
    if index >= parts:
        raise InvalidValue(f"part_index must be below num_parts, which is {parts}, got {index}")
    return range(length * index // parts, length * (index + 1) // parts)


def take(kind: type[Options], given: dict[str, Any]) -> Options:
    """A dataclass of numbers, whose fields are removed from `given`."""
    values = {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if (value := given.pop(field.name, None)) not in (None, "None"):
            values[field.name] = number(field.name, value, field.type if field.default is not None else float)
    return kind(**values)


def refuse_others(owner: object, given: dict[str, Any]) -> None:
    if unknown := sorted(given.keys() - _HINTS):
        raise InvalidType(f"{type(owner).__name__} has no argument {unknown[0]!r}; remove it")
