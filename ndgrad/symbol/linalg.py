"""The operators of `nd.linalg`, on symbols."""

import ndgrad._ops.registry as _registry
from ndgrad.symbol._compose import functions as _functions

globals().update(_functions(_registry.public("linalg")))
__all__ = [*_registry.public("linalg")]
