"""NumPy's `random`, on the generators that `mx.random.seed` seeds."""

import operator as _operator
import os as _os
from collections.abc import MutableSequence as _MutableSequence
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy as _numpy

import ndgrad._ops.registry as _registry
from ndgrad import random as _random
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core.array import NDArray as _NDArray
from ndgrad.context import cpu as _cpu

if _TYPE_CHECKING:
    from ndgrad._stubs.numpy_random import *  # noqa: F403

globals().update(_registry.public("np.random"))
__all__ = ["seed", "shuffle", *_registry.public("np.random")]


def seed(seed: int | None = None) -> None:
    """Make later draws repeatable, on every device. Without a seed, they start afresh from the system's randomness."""
    if seed is None:
        seed = int.from_bytes(_os.urandom(8), "little")
    try:
        seed = _operator.index(seed)
    except TypeError:
        raise _InvalidType(f"seed must be an integer or None, got {seed!r}") from None
    if not 0 <= seed < 2**64:
        raise _InvalidValue(f"seed must be from 0 to 2 ** 64 - 1, got {seed}")
    _random.seed(seed)


def shuffle(x: _Any) -> None:
    """Put the slices along the first axis of an array, or the items of a list, in random order, in place."""
    permutation = _registry.OPERATORS["np.random.permutation"]
    if not isinstance(x, _NDArray | _numpy.ndarray | _MutableSequence) or not getattr(x, "ndim", 1):
        raise _InvalidType(f"shuffle needs a list, or an array with at least one axis, got {x!r:.60}")
    if isinstance(x, _NDArray):
        permutation(x, out=x)
        return
    order = permutation(len(x), _cpu()).asnumpy()
    if isinstance(x, _numpy.ndarray):
        x[...] = x[order]
    else:
        for at, item in enumerate([x[each] for each in order]):
            x[at] = item
