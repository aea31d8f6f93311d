"""Reading, resizing, cropping and augmenting images. See docs/data.md."""

from ndgrad.image import image
from ndgrad.image._detection import (
    DetAugmenter,
    DetBorrowAug,
    DetHorizontalFlipAug,
    DetRandomCropAug,
    DetRandomPadAug,
    DetRandomSelectAug,
)
from ndgrad.image._recipes import CreateDetAugmenter, CreateMultiRandCropAugmenter
from ndgrad.image.image import *  # noqa: F403

__all__ = ["CreateDetAugmenter", "CreateMultiRandCropAugmenter", "DetAugmenter", "DetBorrowAug", "DetHorizontalFlipAug"]
__all__ += ["DetRandomCropAug", "DetRandomPadAug", "DetRandomSelectAug"]
__all__ += image.__all__
