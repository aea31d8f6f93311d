"""The part of `mx.image` that is not for detection."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.image._augmenters import (
    Augmenter,
    CastAug,
    CenterCropAug,
    ForceResizeAug,
    HorizontalFlipAug,
    RandomCropAug,
    RandomOrderAug,
    RandomSizedCropAug,
    ResizeAug,
    SequentialAug,
)
from ndgrad.image._colours import (
    BrightnessJitterAug,
    ColorJitterAug,
    ColorNormalizeAug,
    ContrastJitterAug,
    HueJitterAug,
    LightingAug,
    RandomGrayAug,
    SaturationJitterAug,
    color_normalize,
)
from ndgrad.image._geometry import (
    _get_interp_method,  # noqa: F401
    center_crop,
    copyMakeBorder,
    fixed_crop,
    imresize,
    random_crop,
    random_size_crop,
    resize_short,
)
from ndgrad.image._iterator import ImageIter
from ndgrad.image._pipelines import CreateAugmenter
from ndgrad.image._reading import imdecode, imread
from ndgrad.image._rectangles import scale_down
from ndgrad.image._rotation import imrotate, random_rotate

__all__ = ["Augmenter", "BrightnessJitterAug", "CastAug", "CenterCropAug", "ColorJitterAug", "ColorNormalizeAug"]
__all__ += ["ContrastJitterAug", "CreateAugmenter", "ForceResizeAug", "HorizontalFlipAug", "HueJitterAug"]
__all__ += ["LightingAug", "RandomCropAug", "RandomGrayAug", "RandomOrderAug", "RandomSizedCropAug", "ResizeAug"]
__all__ += ["SaturationJitterAug", "SequentialAug", "center_crop", "color_normalize", "copyMakeBorder", "fixed_crop"]
__all__ += ["imdecode", "imread", "imresize", "imrotate", "random_crop", "random_rotate", "random_size_crop"]
__all__ += ["ImageIter", "resize_short", "scale_down"]

_borrow(globals(), "io is_np_array nd recordio")
