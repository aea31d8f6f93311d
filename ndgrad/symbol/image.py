"""The operators of `nd.image`, on symbols."""

import ndgrad._ops.registry as _registry
from ndgrad.symbol._compose import functions as _functions

globals().update(_functions(_registry.images()))
__all__ = list(_registry.images())
