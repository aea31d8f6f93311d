"""The operators that MXNet keeps under this name."""

import ndgrad._ops.registry as _registry
from ndgrad._base.borrowed import borrow as _borrow

globals().update(_registry.internal())

_borrow(globals(), "_cvimdecode _cvimread _cvimresize CachedOp")
