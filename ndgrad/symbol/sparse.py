"""The operators of `nd.sparse`, on symbols."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import ndgrad._ops.registry as _registry
from ndgrad.symbol._compose import functions as _functions

if _TYPE_CHECKING:
    from ndgrad._stubs.symbol_sparse import *  # noqa: F403

globals().update(_functions(_registry.for_sparse()))
__all__ = [*_registry.for_sparse()]
