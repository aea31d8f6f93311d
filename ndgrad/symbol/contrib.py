"""The operators that MXNet keeps under `contrib`."""

import ndgrad._ops.registry as _registry
from ndgrad.symbol._compose import functions as _functions

globals().update(_functions(_registry.public("contrib")))
__all__ = [*_registry.public("contrib")]
