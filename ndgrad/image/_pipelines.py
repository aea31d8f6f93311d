"""The usual lists of augmenters, made from options."""

from collections.abc import Sequence
from typing import Any

from ndgrad._base import checks
from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._ops.vision.augment import EIGENVALUES, EIGENVECTORS
from ndgrad.image import _augmenters, _colours, _detection
from ndgrad.image._augmenters import Augmenter
from ndgrad.image._detection import DetAugmenter, DetBorrowAug, DetRandomSelectAug
from ndgrad.image._rectangles import Size

_IMAGENET_MEAN, _IMAGENET_STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)


def _size(data_shape: Sequence[int]) -> Size:
    if len(data_shape) != 3:
        raise InvalidValue(f"data_shape must be (channels, height, width), got {data_shape!r}")
    return data_shape[2], data_shape[1]


def _colouring(
    jitters: tuple[float, float, float], hue: float, pca_noise: float, rand_gray: float, mean: Any, std: Any
) -> list[Augmenter]:
    mean, std = (
        usual if given is True else None if given is False else given
        for given, usual in ((mean, _IMAGENET_MEAN), (std, _IMAGENET_STD))
    )
    steps: list[Augmenter] = [_augmenters.CastAug()]
    if any(jitters):
        steps.append(_colours.ColorJitterAug(*jitters))
    if hue:
        steps.append(_colours.HueJitterAug(hue))
    if pca_noise:
        steps.append(_colours.LightingAug(pca_noise, EIGENVALUES, EIGENVECTORS))
    if rand_gray:
        steps.append(_colours.RandomGrayAug(rand_gray))
    if mean is not None or std is not None:
        steps.append(_colours.ColorNormalizeAug(mean, std))
    return steps


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """Augmenters that give a float32 image with the height and width of `data_shape`, (channels, height, width).

    They `resize` the shorter side, crop, mirror, change the colours and normalize, each as far as it is asked for.
    The crop is central, or with `rand_crop` anywhere, or with `rand_resize` as well of any size. `mean=True` and
    `std=True` take ImageNet's.
    """
    if rand_resize and not rand_crop:
        raise Mismatch("rand_resize needs rand_crop too")
    size = _size(data_shape)
    steps: list[Augmenter] = [_augmenters.ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(_augmenters.RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((_augmenters.RandomCropAug if rand_crop else _augmenters.CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(_augmenters.HorizontalFlipAug(0.5))
    return steps + _colouring((brightness, contrast, saturation), hue, pca_noise, rand_gray, mean, std)


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A random choice among several `DetRandomCropAug`. An argument that is a list has an entry for each of them."""
    given = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    lists = [each if isinstance(each, list) else [each] for each in given]
    count = max(map(len, lists))
    if any(len(each) not in (1, count) for each in lists):
        raise Mismatch(f"the lists must have one length, got lengths {[len(x) for x in given if isinstance(x, list)]}")
    settings = zip(*[each * (count // len(each)) for each in lists], strict=True)
    return DetRandomSelectAug([_detection.DetRandomCropAug(*each) for each in settings], skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Any = (127, 127, 127),
) -> list[DetAugmenter]:
    """Like `CreateAugmenter`, for an image and its boxes, and stretching to `data_shape` in place of the crop.

    `rand_crop` is the probability of a `CreateMultiRandCropAugmenter`, and `rand_pad` of a `DetRandomPadAug`.
    """
    steps: list[DetAugmenter] = [DetBorrowAug(_augmenters.ResizeAug(resize, inter_method))] if resize > 0 else []
    if checks.within("rand_crop", rand_crop):
        limits = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
        steps.append(CreateMultiRandCropAugmenter(*limits, max(0, 1 - rand_crop)))
    if rand_mirror:
        steps.append(_detection.DetHorizontalFlipAug(0.5))
    if checks.within("rand_pad", rand_pad):
        padding = _detection.DetRandomPadAug(aspect_ratio_range, (1.0, area_range[1]), max_attempts, pad_val)
        steps.append(DetRandomSelectAug(padding, max(0, 1 - rand_pad)))
    colouring = _colouring((brightness, contrast, saturation), hue, pca_noise, rand_gray, mean, std)
    stretch = _augmenters.ForceResizeAug(_size(data_shape), inter_method)
    return steps + [DetBorrowAug(each) for each in (stretch, *colouring)]
