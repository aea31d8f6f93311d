"""The samplers of `npx`, and seeding."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import ndgrad._ops.registry as _registry
from ndgrad import random as _random
from ndgrad.context import Context as _Context

if _TYPE_CHECKING:
    from ndgrad._stubs.numpy_extension_random import *  # noqa: F403

globals().update(_registry.public("npx.random"))
__all__ = ["seed", *_registry.public("npx.random")]


def seed(seed: int, ctx: _Context | str = "all") -> None:
    """See `mx.random.seed`."""
    _random.seed(seed, ctx)
