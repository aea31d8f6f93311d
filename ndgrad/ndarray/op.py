"""The operators of `nd`, without its other functions."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import ndgrad._ops.registry as _registry
from ndgrad.ndarray._custom import Custom  # noqa: F401

if _TYPE_CHECKING:
    from ndgrad._stubs.ndarray_op import *  # noqa: F403

globals().update(_registry.public())
