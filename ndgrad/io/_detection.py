"""Batches from a RecordIO file of images with boxes, whose corners are shares of the width and the height."""

import math
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy

from ndgrad._base import checks
from ndgrad._base.errors import InvalidValue
from ndgrad._formats import recordio
from ndgrad.io import _options
from ndgrad.io._augment import Geometry, as_bytes, shifted_hsl
from ndgrad.io._images import ImageRecordIter

Sample = tuple[numpy.ndarray, numpy.ndarray]  # pixels and objects
_MEASURES = "overlaps", "sample_coverages", "object_coverages"
_RANGES = {"scales": (0, 1), "aspect_ratios": (1, 1), **dict.fromkeys(_MEASURES, (0, 1))}


@dataclass(frozen=True)
class _Augmentation:
    """In this order: colours, mirroring, padding and cropping."""

    random_hue_prob: float = 0
    max_random_hue: int = 0
    random_saturation_prob: float = 0
    max_random_saturation: int = 0
    random_illumination_prob: float = 0
    max_random_illumination: int = 0
    random_contrast_prob: float = 0
    max_random_contrast: float = 0
    rand_mirror_prob: float = 0
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    fill_value: int = 127
    rand_crop_prob: float = 0
    num_crop_sampler: int = 1
    emit_overlap_thresh: float = 0.3

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            checks.within(name, value, int(name == "max_pad_scale"), 1 if name.endswith("prob") else 255)

    def coloured(self, pixels: numpy.ndarray, draws: Random) -> numpy.ndarray:
        *shifts, contrast = (
            draws.uniform(-1, 1)
            * getattr(self, f"max_random_{x}")
            * (draws.random() < getattr(self, f"random_{x}_prob"))
            for x in ("hue", "saturation", "illumination", "contrast")
        )
        pixels = shifted_hsl(pixels, *shifts) if any(shifts) else pixels
        return as_bytes(pixels * numpy.float32(1 + contrast)) if contrast else pixels


def _samplers(options: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """Each one's number of trials and its ranges. An option has a number for each, or one for all."""

    def column(name: str, usual: float) -> list[float]:
        given = options.pop(name, usual)
        values = given.strip("()[], ").split(",") if isinstance(given, str) else numpy.ravel(given).tolist()
        if len(values) not in (1, count):
            raise InvalidValue(f"{name} must have num_crop_sampler, or {count}, numbers, got {given!r}")
        return [checks.within(name, _options.number(name, x, float)) for x in values] * (count // len(values))

    columns: dict[str, Any] = {"trials": column("max_crop_trials", 25)}
    for name, (low, high) in _RANGES.items():
        columns[name] = list(zip(column(f"min_crop_{name}", low), column(f"max_crop_{name}", high), strict=True))
    return [{name: values[at] for name, values in columns.items()} for at in range(count)]


def _within(objects: numpy.ndarray, window: numpy.ndarray) -> numpy.ndarray:
    """The objects as seen in a window, which is left, top, right and bottom."""
    objects = objects.copy()
    objects[:, 1:5] = ((objects[:, 1:5] - window[[0, 1, 0, 1]]) / numpy.tile(window[2:] - window[:2], 2)).clip(0, 1)
    return objects


class ImageDetRecordIter(ImageRecordIter):
    """RGB images stretched to `data_shape`. A label is that shape, the stored label's length, it, and padding."""

    def __init__(
        self,
        *,
        label_width: int = -1,
        label_pad_width: int = 0,
        label_pad_value: float = -1,
        resize_mode: str = "force",
        crop_emit_mode: str = "center",
        aug_seq: str = "det_aug_default",
        **options: Any,
    ) -> None:
        if (resize_mode, aug_seq) != ("force", "det_aug_default"):
            raise InvalidValue(f"resize_mode must be 'force' and aug_seq its default, got {resize_mode!r}, {aug_seq!r}")
        if crop_emit_mode not in ("center", "overlap"):
            raise InvalidValue(f"crop_emit_mode must be 'center' or 'overlap', got {crop_emit_mode!r}")
        if "mirror" in options or "rand_mirror" in options:
            raise InvalidValue("mirror and rand_mirror would leave the boxes behind; use rand_mirror_prob")
        self._by_centre, self._room = (
            crop_emit_mode == "center",
            _options.number("label_pad_width", label_pad_width, int),
        )
        self._padding = _options.number("label_pad_value", label_pad_value, float)
        for name in "std_r", "std_g", "std_b", "std_a":  # here 0 stands for none
            options[name] = _options.number(name, options.get(name, 0), float) or 1
        super().__init__(label_width=label_width, **options)

    def _take_augmenters(self, options: dict[str, Any]) -> None:
        self._changes = _options.take(_Augmentation, options)
        self._samplers = _samplers(options, self._changes.num_crop_sampler)
        self._geometry = _options.take(Geometry, {x: options.pop(x, None) for x in ("resize", "inter_method")})

    def _label_width(self, given: Any) -> int:
        if self._shape[0] != 3:
            raise InvalidValue(f"data_shape must have 3 channels, got {self._shape}")
        lengths = {len(self._record(position)[1]) for position in range(len(self._records))}
        if (width := _options.number("label_width", given, int)) > 0 and lengths - {width}:
            raise InvalidValue(
                f"{self._name}: label_width is {width}, but a label has {min(lengths - {width})} numbers"
            )
        if 0 < self._room < (longest := max(lengths, default=0)):
            raise InvalidValue(f"{self._name}: label_pad_width is {self._room}, but a label has {longest} numbers")
        return 4 + max(self._room, max(lengths, default=0))

    def _padded(self, pixels: numpy.ndarray, objects: numpy.ndarray, draws: Random) -> Sample:
        scale, (height, width) = draws.uniform(1, self._changes.max_pad_scale), pixels.shape[:2]
        rows, columns = int(height * scale), int(width * scale)
        top, left = draws.randint(0, rows - height), draws.randint(0, columns - width)
        canvas = numpy.full((rows, columns, 3), self._changes.fill_value, numpy.uint8)
        canvas[top : top + height, left : left + width] = pixels
        return canvas, _within(objects, numpy.divide([-left, -top, columns - left, rows - top], [width, height] * 2))

    def _crop(self, pixels: numpy.ndarray, objects: numpy.ndarray, sampler: Any, draws: Random) -> Sample | None:
        """One trial, which needs an object that is within the sampler's ranges, and one that stays."""
        (rows, columns), boxes = pixels.shape[:2], objects[:, 1:5]
        scale = min(max(draws.uniform(*sampler["scales"]), 1e-6), 1)
        ratio = math.sqrt(numpy.clip(draws.uniform(*sampler["aspect_ratios"]) * rows / columns, scale**2, scale**-2))
        width, height = max(1, int(columns * scale * ratio)), max(1, int(rows * scale / ratio))
        left, top = draws.randint(0, columns - width), draws.randint(0, rows - height)
        window = numpy.divide([left, top, left + width, top + height], [columns, rows] * 2)
        shared = (numpy.minimum(boxes[:, 2:], window[2:]) - numpy.maximum(boxes[:, :2], window[:2])).clip(0).prod(1)
        own, whole = (boxes[:, 2:] - boxes[:, :2]).prod(1).clip(1e-12), width * height / (columns * rows)
        fits = numpy.ones(len(boxes), bool)
        for name, total in zip(_MEASURES, (own + whole - shared, whole, own), strict=True):
            share = (shared / total).clip(0, 1)
            fits &= (sampler[name][0] <= share) & (share <= sampler[name][1])
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        inside = ((window[:2] <= centres) & (centres < window[2:])).all(1)
        stays = inside if self._by_centre else shared / own > self._changes.emit_overlap_thresh
        if len(boxes) and not (fits.any() and stays.any()):
            return None
        return pixels[top : top + height, left : left + width], _within(objects[stays], window)

    def _augmented(self, pixels: numpy.ndarray, label: numpy.ndarray, draws: Random) -> Sample:
        changes, objects = self._changes, recordio.objects_in(label).copy()
        pixels = changes.coloured(self._geometry.shortened(pixels, draws), draws)
        if draws.random() < changes.rand_mirror_prob:
            pixels, objects[:, [1, 3]] = pixels[:, ::-1], 1 - objects[:, [3, 1]]
        if draws.random() < changes.rand_pad_prob:
            pixels, objects = self._padded(pixels, objects, draws)
        if draws.random() < changes.rand_crop_prob:
            samplers = draws.sample(self._samplers, len(self._samplers))
            trials = (self._crop(pixels, objects, each, draws) for each in samplers for _ in range(int(each["trials"])))
            pixels, objects = next(filter(None, trials), (pixels, objects))
        stored = [*label[: int(label[0])], *objects.ravel()]
        padded = numpy.full(self._width, self._padding, self._label_dtype)
        padded[: 4 + len(stored)] = *self._shape, len(stored), *stored
        return self._geometry.resized(pixels, (self._shape[2], self._shape[1]), draws), padded
