"""NumPy's `linalg`. See docs/linalg.md."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from numpy.linalg import LinAlgError

import ndgrad._ops.registry as _registry

if _TYPE_CHECKING:
    from ndgrad._stubs.numpy_linalg import *  # noqa: F403

globals().update(_registry.public("np.linalg"))
__all__ = ["LinAlgError", *_registry.public("np.linalg")]
