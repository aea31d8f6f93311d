"""The operators that MXNet keeps under `contrib`."""

import ndgrad._ops.registry as _registry

globals().update(_registry.public("contrib"))
__all__ = [*_registry.public("contrib")]
