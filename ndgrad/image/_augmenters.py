"""The base of the augmenters, those that combine others, and those that move pixels. They draw from `random`."""

import json
import random
from collections.abc import Iterable
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base import checks
from ndgrad._base.errors import InvalidType
from ndgrad._core.array import NDArray
from ndgrad._ops.registry import OPERATORS
from ndgrad.image import _geometry, _rectangles
from ndgrad.image._rectangles import Range, Size


def _plain(value: Any) -> Any:
    if isinstance(value, NDArray):
        value = value.asnumpy()
    if isinstance(value, numpy.ndarray | numpy.generic):
        return value.tolist()
    return numpy.dtype(value).name


class Described:
    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def dumps(self) -> Any:
        """JSON of its name and arguments; or, if it holds other augmenters, a list of its name and their `dumps`."""
        return json.dumps(self._with_name(self._kwargs), default=_plain)

    def _with_name(self, contents: Any) -> list[Any]:
        return [type(self).__name__.lower(), contents]

    def _keep(self, **arguments: Any) -> None:
        """In place of `__init__`, for arguments that are attributes too."""
        vars(self).update(arguments, _kwargs=arguments)


class Augmenter(Described):
    """A change to an image, which a subclass defines in `__call__`. The keywords are for `dumps`."""

    def __call__(self, src: NDArray) -> NDArray:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


def shuffled(items: list[Any]) -> list[Any]:
    order = list(items)  # another thread may be going through them
    random.shuffle(order)
    return order


class _Several(Augmenter):
    def __init__(self, ts: Iterable[Augmenter]) -> None:
        super().__init__()
        self.ts = list(ts)
        if wrong := [each for each in self.ts if not callable(each)]:
            raise InvalidType(f"ts must hold augmenters, got {type(wrong[0]).__name__}")

    def dumps(self) -> Any:
        return self._with_name([each.dumps() for each in self.ts])

    def __call__(self, src: NDArray) -> NDArray:
        for each in self.ts:
            src = each(src)
        return src


class SequentialAug(_Several):
    """Applies the augmenters `ts` in turn."""


class RandomOrderAug(_Several):
    """Applies the augmenters `ts` in a new order each time."""

    def __call__(self, src: NDArray) -> NDArray:
        self.ts = shuffled(self.ts)
        return super().__call__(src)


class _Sizing(Augmenter):
    size: Any
    interp: int

    def __init__(self, size: int | Size, interp: int = 2) -> None:
        _rectangles.lengths(size)
        self._keep(size=size, interp=_rectangles.known_interp(interp))


class ResizeAug(_Sizing):
    """See `resize_short`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Sizing):
    """Resizes to `size`, which is (width, height), whatever the image's proportions."""

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.imresize(src, *_rectangles.pair(self.size), self.interp)


class CenterCropAug(_Sizing):
    """See `center_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.center_crop(src, self.size, self.interp)[0]


class RandomCropAug(_Sizing):
    """See `random_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.random_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(_Sizing):
    """See `random_size_crop`."""

    area: float | Range
    ratio: Range

    def __init__(
        self, size: Size, area: float | Range, ratio: Range, interp: int = 2, *, min_area: float | None = None
    ) -> None:
        super().__init__(size, interp)
        area = area if min_area is None else min_area
        _rectangles.areas("area", area)
        self._keep(size=size, area=area, ratio=_rectangles.ratios("ratio", ratio), interp=interp)

    def __call__(self, src: NDArray) -> NDArray:
        return _geometry.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


class Sometimes(Described):
    p: float

    def __init__(self, p: float) -> None:
        checks.within("p", p, 0, 1)
        self._keep(p=p)

    def _happens(self) -> bool:
        return random.random() < self.p


class HorizontalFlipAug(Sometimes, Augmenter):
    """Mirrors the image with probability `p`."""

    def __call__(self, src: NDArray) -> NDArray:
        return OPERATORS["_image_flip_left_right"](src) if self._happens() else src


class CastAug(Augmenter):
    """Gives the values the dtype `typ`."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return nd.cast(src, self.typ)
