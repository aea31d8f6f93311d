"""Everything in `mx.image` and in `nd.image`. Each gives `np` arrays when it gets one."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ndgrad import image as _functions
from ndgrad.ndarray import image as _operators

if _TYPE_CHECKING:
    from ndgrad._stubs.numpy_extension_image import *  # noqa: F403

_ALL = {name: getattr(module, name) for module in (_functions, _operators) for name in module.__all__}
globals().update(_ALL)
__all__ = list(_ALL)
