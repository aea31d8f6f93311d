"""NumPy's `linalg`. See docs/linalg.md."""

from numpy.linalg import LinAlgError

import ndgrad._ops.registry as _registry

globals().update(_registry.public("np.linalg"))
__all__ = ["LinAlgError", *_registry.public("np.linalg")]
