"""NumPy's `random`."""

import ndgrad._ops.registry as _registry

globals().update(_registry.public("np.random"))
__all__ = [*_registry.public("np.random")]
