"""Reading, resizing, cropping and augmenting images. See docs/data.md."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.image import detection, image
from ndgrad.image import detection as det  # noqa: F401
from ndgrad.image.detection import *  # noqa: F403
from ndgrad.image.image import *  # noqa: F403

__all__: list[str] = []
__all__ += detection.__all__
__all__ += image.__all__

_borrow(globals(), "io is_np_array nd recordio")
