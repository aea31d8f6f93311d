"""The operators on images."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import ndgrad._ops.registry as _registry

if _TYPE_CHECKING:
    from ndgrad._stubs.ndarray_image import *  # noqa: F403

globals().update(_registry.images())
__all__ = list(_registry.images())
