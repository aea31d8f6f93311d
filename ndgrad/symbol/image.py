"""The operators of `nd.image`, on symbols."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import ndgrad._ops.registry as _registry
from ndgrad.symbol._compose import functions as _functions

if _TYPE_CHECKING:
    from ndgrad._stubs.symbol_image import *  # noqa: F403

globals().update(_functions(_registry.images()))
__all__ = list(_registry.images())
