"""Linear algebra on batches of matrices. See docs/linalg.md."""

import ndgrad._ops.registry as _registry

globals().update(_registry.public("linalg"))
__all__ = [*_registry.public("linalg")]
