"""The part of `mx.image` that is for detection."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.image._detection import (
    DetAugmenter,
    DetBorrowAug,
    DetHorizontalFlipAug,
    DetRandomCropAug,
    DetRandomPadAug,
    DetRandomSelectAug,
)
from ndgrad.image._detection_iterator import ImageDetIter
from ndgrad.image._pipelines import CreateDetAugmenter, CreateMultiRandCropAugmenter

__all__ = ["CreateDetAugmenter", "CreateMultiRandCropAugmenter", "DetAugmenter", "DetBorrowAug", "DetHorizontalFlipAug"]
__all__ += ["DetRandomCropAug", "DetRandomPadAug", "DetRandomSelectAug", "ImageDetIter"]

_borrow(
    globals(),
    "Augmenter CastAug ColorJitterAug ColorNormalizeAug fixed_crop ForceResizeAug HueJitterAug ImageIter io "
    "is_np_array LightingAug nd RandomGrayAug RandomOrderAug ResizeAug",
)
