"""Checks of the arguments of layers, datasets, loaders and image functions."""

import numbers
from collections.abc import Iterable
from typing import Any

from ndgrad._base.errors import InvalidValue


def whole(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InvalidValue(f"{name} must be an integer of at least {least}, got {value!r}")
    return int(value)


def within(name: str, value: Any, low: float = 0, high: float = float("inf")) -> float:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise InvalidValue(f"{name} must be a number from {low} to {high}, got {value!r}")
    return float(value)


def interval(name: str, pair: Any, least: float) -> tuple[float, float]:
    ends = tuple(pair) if isinstance(pair, Iterable) else ()
    if len(ends) != 2 or not all(isinstance(x, numbers.Real) for x in ends) or not least < ends[1] >= ends[0] >= least:
        raise InvalidValue(f"{name} must be a pair (low, high) in that order, from {least} up, got {pair!r}")
    return ends[0], ends[1]


def check_choice(name: str, value: str, *options: str) -> str:
    if value not in options:
        raise InvalidValue(f"{name} must be one of {', '.join(options)}, got {value!r}")
    return value
