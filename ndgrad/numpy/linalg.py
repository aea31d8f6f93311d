"""NumPy's `linalg`."""

import ndgrad._ops.registry as _registry

globals().update(_registry.public("np.linalg"))
__all__ = [*_registry.public("np.linalg")]
