"""Checks of arguments."""

import numbers
from typing import Any

from ndgrad._errors import InvalidValue


def whole(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InvalidValue(f"{name} must be an integer of at least {least}, got {value!r}")
    return int(value)


def within(name: str, value: Any, low: float = 0, high: float = float("inf")) -> float:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise InvalidValue(f"{name} must be a number from {low} to {high}, got {value!r}")
    return float(value)
