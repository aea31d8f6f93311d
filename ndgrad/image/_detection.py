"""Augmenters that move the boxes of objects along with the image.

A label has a row for each object: its class, then left, top, right and bottom as shares of the image's width and
height, then any other columns. It is data, so it is worked on the host and has no gradient.
"""

import math
import numbers
import random
from collections.abc import Sequence
from typing import Any

import numpy

from ndgrad._base import checks
from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray, like
from ndgrad._core.host import from_host, to_numpy
from ndgrad._ops.registry import OPERATORS
from ndgrad.image import _geometry, _rectangles
from ndgrad.image._augmenters import Augmenter, Described, Sometimes, shuffled
from ndgrad.image._geometry import copyMakeBorder
from ndgrad.image._rectangles import Range, Rectangle, Size

Sample = tuple[NDArray, Any]
_BOX = slice(1, 5)
_SPECK = 2  # pixels; an object that is no larger does not constrain a crop
_LEAST_MARGIN = 2  # pixels that padding adds to the width, and to the height


def _rows(label: Any) -> numpy.ndarray:
    """A copy in floats."""
    rows = to_numpy(label) if isinstance(label, NDArray) else numpy.array(label)
    if rows.ndim != 2 or rows.shape[1] < _BOX.stop or rows.dtype.kind not in "iuf":
        raise InvalidValue(
            f"a label needs a row of numbers (class, left, top, right, bottom, ...) for each object, "
            f"got {rows.dtype} of shape {rows.shape}"
        )
    return rows if rows.dtype.kind == "f" else rows.astype(numpy.float32)


def _as_given(rows: numpy.ndarray, label: Any) -> Any:
    return like(from_host(rows, rows.dtype.type, label.context), label) if isinstance(label, NDArray) else rows


def _seen_through(rectangle: Rectangle, whole: Size, boxes: numpy.ndarray) -> numpy.ndarray:
    """The boxes as shares of a rectangle, which may reach outside the image."""
    return (boxes * (whole * 2) - rectangle[:2] * 2) / (rectangle[2:] * 2)


def _areas(boxes: numpy.ndarray) -> numpy.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(1)


def _range(given: Any) -> Any:
    return (given, given) if isinstance(given, numbers.Real) else given


class DetAugmenter(Described):
    """A change to an image and its label, which a subclass defines in `__call__`. The keywords are for `dumps`."""

    def __call__(self, src: NDArray, label: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class DetBorrowAug(DetAugmenter):
    """Applies an `Augmenter` that leaves the boxes right."""

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise InvalidType(f"augmenter must be an Augmenter, got {type(augmenter).__name__}")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        return self._with_name(self.augmenter.dumps())

    def __call__(self, src: NDArray, label: Any) -> Sample:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Applies one of `aug_list`, or with probability `skip_prob` none."""

    def __init__(self, aug_list: DetAugmenter | Sequence[DetAugmenter], skip_prob: float = 0) -> None:
        super().__init__()
        self.aug_list = list(aug_list) if isinstance(aug_list, Sequence) else [aug_list]
        if wrong := [each for each in self.aug_list if not isinstance(each, DetAugmenter)]:
            raise InvalidValue(f"aug_list must hold DetAugmenters, got {type(wrong[0]).__name__}; see DetBorrowAug")
        self.skip_prob = checks.within("skip_prob", skip_prob, 0, 1) if self.aug_list else 1

    def dumps(self) -> Any:
        return self._with_name([each.dumps() for each in self.aug_list])

    def __call__(self, src: NDArray, label: Any) -> Sample:
        if random.random() < self.skip_prob:
            return src, label
        self.aug_list = shuffled(self.aug_list)  # these draws, unlike a choice, repeat a seeded run of MXNet
        return self.aug_list[0](src, label)


class DetHorizontalFlipAug(Sometimes, DetAugmenter):
    """Mirrors the image and the boxes with probability `p`."""

    def __call__(self, src: NDArray, label: Any) -> Sample:
        rows = _rows(label)
        if not self._happens():
            return src, label
        rows[:, [1, 3]] = 1 - rows[:, [3, 1]]
        return OPERATORS["_image_flip_left_right"](src), _as_given(rows, label)


class _Reframing(DetAugmenter):
    """Tries random rectangles until one will do. If none does, the sample stays as it is."""

    aspect_ratio_range: Range
    area_range: Range
    max_attempts: int

    @staticmethod
    def _limits(aspect_ratio_range: Any, area_range: Any) -> dict[str, Range]:
        return dict(
            aspect_ratio_range=_rectangles.ratios("aspect_ratio_range", _range(aspect_ratio_range)),
            area_range=checks.interval("area_range", _range(area_range), 0),
        )

    def _draw_ratio(self, whole: Size) -> tuple[float, int, int]:
        """A width over a height, and the heights that then give the least and the greatest area."""
        ratio = random.uniform(*self.aspect_ratio_range)
        low, high = (round(math.sqrt(share * math.prod(whole) / ratio)) for share in self.area_range)
        return ratio, low, high

    def _attempt(self, src: NDArray, whole: Size, rows: numpy.ndarray) -> Sample | None:
        raise NotImplementedError

    def __call__(self, src: NDArray, label: Any) -> Sample:
        whole, rows = _geometry.size_of(src), _rows(label)
        for _ in range(self.max_attempts):
            if found := self._attempt(src, whole, rows):
                return found[0], _as_given(found[1], label)
        return src, label


def _height(low: int, high: int) -> int:
    return random.randint(low, high) if low < high else high


def _tallest(width: int, ratio: float) -> int:
    """The greatest height whose width at this ratio is under `width` and a half."""
    return math.ceil((width + 0.5) / ratio) - 1


class DetRandomCropAug(_Reframing):
    """Cuts out a rectangle, with a share of the image in `area_range` and width over height in `aspect_ratio_range`.

    It touches an object, and covers more than `min_object_covered` of each that it touches. Objects of which it covers
    no more than `min_eject_coverage` leave the label. After `max_attempts` it gives up, and changes nothing.
    """

    min_object_covered: float
    min_eject_coverage: float

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: float | Range = (0.75, 1.33),
        area_range: float | Range = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        self._keep(
            min_object_covered=checks.within("min_object_covered", min_object_covered, 0, 1),
            **self._limits(aspect_ratio_range, area_range),
            min_eject_coverage=checks.within("min_eject_coverage", min_eject_coverage, 0, 1),
            max_attempts=checks.whole("max_attempts", max_attempts),
        )

    def _rectangle(self, whole: Size) -> Rectangle | None:
        ratio, low, high = self._draw_ratio(whole)
        if round(high * ratio) > whole[0]:
            high = _tallest(whole[0], ratio)
        height = _height(low, min(high, whole[1]))
        least, most = (share * math.prod(whole) for share in self.area_range)
        area = height * round(height * ratio)
        height += 1 if area < least else -1 if area > most else 0  # rounding may have left the range
        width = round(height * ratio)
        if not (least <= width * height <= most and width <= whole[0] and height <= whole[1]):
            return None
        top = random.randint(0, whole[1] - height)
        return random.randint(0, whole[0] - width), top, width, height

    def _attempt(self, src: NDArray, whole: Size, rows: numpy.ndarray) -> Sample | None:
        rectangle = self._rectangle(whole)
        if rectangle is None or math.prod(rectangle[2:]) < _SPECK:
            return None
        boxes = _seen_through(rectangle, whole, rows[:, _BOX])
        inside, areas = boxes.clip(0, 1), _areas(boxes)
        covered = _areas(inside) / numpy.where(areas, areas, 1)
        touched = covered[(covered > 0) & (_areas(rows[:, _BOX]) * math.prod(whole) > _SPECK)]
        kept = covered > self.min_eject_coverage
        if not (touched.size and touched.min() > self.min_object_covered and kept.any()):
            return None
        rows[:, _BOX] = inside
        return _geometry.fixed_crop(src, *rectangle), rows[kept]


class DetRandomPadAug(_Reframing):
    """Puts the image somewhere on a larger canvas of colour `pad_val`.

    The canvas has `area_range` times the image's area, and its width over its height is in `aspect_ratio_range`.
    After `max_attempts` it gives up, and changes nothing.
    """

    pad_val: Any

    def __init__(
        self,
        aspect_ratio_range: float | Range = (0.75, 1.33),
        area_range: float | Range = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: float | Sequence[float] = (128, 128, 128),
    ) -> None:
        limits = self._limits(aspect_ratio_range, area_range)
        if limits["area_range"][1] <= 1:
            raise InvalidValue(f"area_range must reach above 1 to leave room for padding, got {area_range!r}")
        self._keep(**limits, max_attempts=checks.whole("max_attempts", max_attempts), pad_val=pad_val)

    def _attempt(self, src: NDArray, whole: Size, rows: numpy.ndarray) -> Sample | None:
        ratio, low, high = self._draw_ratio(whole)
        if round(low * ratio) < whole[0]:
            low = _tallest(whole[0], ratio)
        height = _height(max(low, whole[1]), high)
        width = round(height * ratio)
        wider, taller = width - whole[0], height - whole[1]
        if min(wider, taller) < _LEAST_MARGIN:
            return None
        top, left = random.randint(0, taller), random.randint(0, wider)
        rows[:, _BOX] = _seen_through((-left, -top, width, height), whole, rows[:, _BOX])
        colour = numpy.ravel(self.pad_val).tolist()
        return copyMakeBorder(src, top, taller - top, left, wider - left, values=colour), rows
