"""Reading, resizing, cropping and augmenting images. See docs/data.md."""

from ndgrad.image import detection, image
from ndgrad.image import detection as det
from ndgrad.image.detection import *  # noqa: F403
from ndgrad.image.image import *  # noqa: F403

__all__ = ["det"]
__all__ += detection.__all__
__all__ += image.__all__
