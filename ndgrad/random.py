"""Seeding, and the samplers of `nd.random`."""

import numbers as _numbers

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._primitives import streams as _streams
from ndgrad.context import Context as _Context
from ndgrad.ndarray.random import (
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    shuffle,
    uniform,
)

__all__ = [
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "multinomial",
    "negative_binomial",
    "normal",
    "poisson",
    "randint",
    "randn",
    "seed",
    "shuffle",
    "uniform",
]


def seed(seed_state: int, ctx: _Context | str = "all") -> None:
    """Make later draws repeatable. Only the low 64 bits of `seed_state` count.

    With "all", each device number gets a stream of its own, the same on the CPU and on a GPU. A context that is
    named gets the same one whatever its number.
    """
    if not isinstance(seed_state, _numbers.Integral):
        raise _InvalidValue(f"seed_state must be an integer, got {seed_state!r}")
    _streams.seed(int(seed_state), None if ctx == "all" else _Context(ctx))


_borrow(globals(), "Context")
