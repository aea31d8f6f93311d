"""What an excuse may expect of our result."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tests.compat.differential.compare import close


def cast(values, dtype):
    """As docs/arrays.md states: floats are truncated and saturate, NaN is 0, and narrow integers wrap."""
    values, dtype = np.asarray(values), np.dtype(dtype)
    with np.errstate(all="ignore"):
        if values.dtype.kind != "f" or dtype.kind not in "iu":
            return values.astype(dtype)
        limits = np.iinfo(np.promote_types(dtype, "int32"))
        exact = np.clip(np.nan_to_num(values.astype(np.longdouble)), limits.min, limits.max)
        return exact.astype(limits.dtype).astype(dtype)


@dataclass
class Near:
    values: np.ndarray

    def admits(self, ours, tolerance):
        values = np.asarray(self.values)
        if values.shape != ours.shape:
            return False
        if ours.dtype.kind == "f" or values.dtype.kind != "f":
            return close(ours, cast(values, ours.dtype), tolerance).all()
        # The last bit of a float decides which integer it is truncated to.
        low, high = np.sort([cast(values * (1 + error), ours.dtype) for error in (-1e-14, 1e-14)], axis=0)
        return ((ours == low) | (ours == high) | (low < ours) & (ours < high) & (ours.itemsize == 8)).all()


@dataclass
class Between:
    """Bounds on each element, for a result that is stated no more exactly."""

    low: np.ndarray
    high: np.ndarray

    def admits(self, ours, tolerance):
        return np.shape(self.low) == ours.shape and ((self.low <= ours) & (ours <= self.high)).all()


@dataclass
class Along:
    """A large gradient, by its slope in each of a few directions."""

    directions: np.ndarray
    slopes: np.ndarray

    def admits(self, ours, tolerance):
        if self.directions.shape[1:] != ours.shape:
            return False
        terms = (self.directions * ours).reshape(len(self.directions), -1)
        floor = max(np.sqrt(np.mean(self.slopes**2)), 0.1)
        return np.allclose(terms.sum(1), self.slopes, tolerance, tolerance * floor)


@dataclass
class Such:
    """A result that is not unique, by its shape and by a test of what makes one right."""

    shape: tuple
    holds: Callable

    def admits(self, ours, tolerance):
        return ours.shape == self.shape and np.all(self.holds(ours))


@dataclass
class AnyOf:
    options: Iterable

    def admits(self, ours, tolerance):
        return any(admits(each, ours, tolerance) for each in self.options)


def admits(expected, ours, tolerance):
    """`expected` is one of the classes above, an array, or None if there is no answer."""
    if expected is None:
        return False
    return bool((expected if hasattr(expected, "admits") else Near(expected)).admits(ours, tolerance))
