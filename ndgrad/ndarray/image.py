"""The operators on images."""

import ndgrad._ops.registry as _registry

globals().update(_registry.images())
__all__ = list(_registry.images())
