"""Linear algebra on batches of matrices. See docs/linalg.md."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import ndgrad._ops.registry as _registry

if _TYPE_CHECKING:
    from ndgrad._stubs.ndarray_linalg import *  # noqa: F403

globals().update(_registry.public("linalg"))
__all__ = [*_registry.public("linalg")]
