"""The samplers of `npx`, and seeding."""

import ndgrad._ops.registry as _registry
from ndgrad import random as _random
from ndgrad.context import Context as _Context

globals().update(_registry.public("npx.random"))
__all__ = ["seed", *_registry.public("npx.random")]


def seed(seed: int, ctx: _Context | str = "all") -> None:
    """See `mx.random.seed`."""
    _random.seed(seed, ctx)
