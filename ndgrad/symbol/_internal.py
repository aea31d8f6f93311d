"""The operators that MXNet keeps under this name."""

import ndgrad._ops.registry as _registry
from ndgrad.symbol._compose import functions as _functions

globals().update(_functions(_registry.internal()))
