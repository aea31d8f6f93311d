"""Blocks that prepare images.

An image is height by width by channels, with values up to 255. `ToTensor` puts the channels first, as `Normalize` and
the rotations need. Each also takes a batch. A size is one number, or (width, height). Draws follow `mx.random.seed`.
"""

import math as _math
from collections.abc import Iterable as _Iterable
from typing import Any as _Any

import numpy as _numpy

from ndgrad._base import checks as _checks
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._ops.registry import OPERATORS as _OPERATORS
from ndgrad._ops.vision.image import LINEAR as _LINEAR
from ndgrad.gluon import nn as _nn
from ndgrad.gluon.block import Block as _Block
from ndgrad.gluon.block import HybridBlock as _HybridBlock
from ndgrad.gluon.data import _seeds
from ndgrad.image import _rectangles, _rotation

__all__ = ["Cast", "CenterCrop", "Compose", "CropResize", "Normalize", "RandomApply", "RandomBrightness"]
__all__ += ["RandomColorJitter", "RandomContrast", "RandomFlipLeftRight", "RandomFlipTopBottom", "RandomHue"]
__all__ += ["RandomLighting", "RandomResizedCrop", "RandomRotation", "RandomSaturation", "Resize", "Rotate", "ToTensor"]

_Size = int | tuple[int, int]


def _interpolation(code: int) -> int:
    return _rectangles.known_interp(code, _rectangles.PLAIN)


class _Function(_Block):
    def __init__(self, function: _Any) -> None:
        if not callable(function):
            raise _InvalidType(f"a transform must be a block or a function, got {type(function).__name__}")
        super().__init__()
        self._function = function

    def forward(self, x: _Any) -> _Any:
        return self._function(x)


class Compose(_nn.Sequential):
    """Applies blocks or functions in turn."""

    def __init__(self, transforms: _Iterable[_Any]) -> None:
        super().__init__()
        self.add(*[each if isinstance(each, _Block) else _Function(each) for each in transforms])

    def __getitem__(self, key: _Any) -> _Any:
        found = list(self._children.values())[key]
        return Compose(found) if isinstance(key, slice) else found

    def hybridize(self, active: bool = True, **kwargs: _Any) -> None:
        _Block.hybridize(self, active, **kwargs)  # Sequential would advise HybridSequential


class RandomApply(Compose):
    """Applies a transform, or a list of them, with probability `p`."""

    def __init__(self, transforms: _Any, p: float = 0.5) -> None:
        super().__init__([transforms] if callable(transforms) else transforms)
        self.p = _checks.within("p", p, 0, 1)

    def forward(self, x: _Any) -> _Any:
        return super().forward(x) if _seeds.fresh_generator().random() < self.p else x


class Cast(_HybridBlock):
    """Gives the values another dtype."""

    def __init__(self, dtype: _Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: _Any, x: _Any) -> _Any:
        return F.cast(x, dtype=self._dtype)


class _Operator(_HybridBlock):
    """One of the operators of `nd.image`, with its arguments."""

    def __init__(self, operator: str, **arguments: _Any) -> None:
        super().__init__()
        self._operator, self._arguments = operator, arguments

    def hybrid_forward(self, F: _Any, x: _Any) -> _Any:
        return getattr(F.image, self._operator)(x, **self._arguments)


class ToTensor(_Operator):
    """Puts the channels before the height and width, and divides by 255 in float32."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_Operator):
    """`(x - mean) / std` of a tensor. Each is one number, or one for each channel."""

    def __init__(self, mean: _Any = 0.0, std: _Any = 1.0) -> None:
        mean, std = (tuple(_numpy.asarray(each, float).ravel().tolist()) for each in (mean, std))
        if 0 in std:
            raise _InvalidValue(f"std must not be 0, got {std}")
        super().__init__("normalize", mean=mean, std=std)


class Resize(_Operator):
    """Resizes. With `keep_ratio`, a single number is the length of the shorter side.

    `interpolation` is 0 for the nearest pixel, 1 for bilinear, 2 for bicubic, 3 for area means, or 4 for Lanczos.
    """

    def __init__(self, size: _Size, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__(
            "resize", size=_rectangles.lengths(size), keep_ratio=keep_ratio, interp=_interpolation(interpolation)
        )


class CropResize(_Operator):
    """Cuts out a fixed rectangle, and resizes it if `size` is given."""

    def __init__(
        self, x: int, y: int, width: int, height: int, size: _Size | None = None, interpolation: int | None = None
    ) -> None:
        super().__init__("crop", x=x, y=y, width=width, height=height)
        self._size = None if size is None else _rectangles.lengths(size)
        self._interpolation = _LINEAR if interpolation is None else _interpolation(interpolation)

    def hybrid_forward(self, F: _Any, x: _Any) -> _Any:
        x = super().hybrid_forward(F, x)
        return x if self._size is None else F.image.resize(x, size=self._size, interp=self._interpolation)


class CenterCrop(_Block):
    """Cuts `size` out of the middle. If the image is too small, it cuts the same proportions and enlarges them.

    Beside those of `Resize`, `interpolation` may be 9 for bicubic to enlarge and area to shrink, or 10 for any.
    """

    def __init__(self, size: _Size, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = _rectangles.pair(size), _rectangles.known_interp(interpolation)

    def _rectangle(self, whole: _rectangles.Size) -> _rectangles.Rectangle:
        return _rectangles.central(whole, self._size)

    def forward(self, x: _Any) -> _Any:
        if not isinstance(x, _NDArray) or x.ndim not in (3, 4):
            found = f"shape {x.shape}" if isinstance(x, _NDArray) else type(x).__name__
            raise _InvalidValue(f"{self.name} needs an NDArray of shape (height, width, channels), got {found}")
        left, top, width, height = self._rectangle((x.shape[-2], x.shape[-3]))
        x = _OPERATORS["_image_crop"](x, left, top, width, height)
        if (width, height) == self._size:
            return x
        interp = _rectangles.chosen_interp(self._interpolation, (width, height, *self._size), _seeds.fresh_generator)
        return _OPERATORS["_image_resize"](x, self._size, interp=interp)


class RandomResizedCrop(CenterCrop):
    """Resizes a random rectangle, whose share of the area is within `scale` and width over height within `ratio`.

    If ten draws do not fit the image, it acts as `CenterCrop`. A batch shares one rectangle.
    """

    def __init__(
        self,
        size: _Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__(size, interpolation)
        self._scale, self._ratio = _rectangles.areas("scale", scale), _rectangles.ratios("ratio", ratio)

    def _rectangle(self, whole: _rectangles.Size) -> _rectangles.Rectangle:
        return _rectangles.drawn(whole, self._scale, self._ratio, _seeds.fresh_generator()) or super()._rectangle(whole)


class RandomFlipLeftRight(_Operator):
    """Mirrors half of the images."""

    def __init__(self) -> None:
        super().__init__("random_flip_left_right")


class RandomFlipTopBottom(_Operator):
    """Reverses the rows of half of the images."""

    def __init__(self) -> None:
        super().__init__("random_flip_top_bottom")


class _Adjustment(_Operator):
    def __init__(self, quality: str, amount: float) -> None:
        amount = _checks.within(quality, amount)
        super().__init__(f"random_{quality}", min_factor=max(0, 1 - amount), max_factor=1 + amount)


class RandomBrightness(_Adjustment):
    """Scales the pixels by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__("brightness", brightness)


class RandomContrast(_Adjustment):
    """Scales the pixels' distance from the mean grey by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__("contrast", contrast)


class RandomSaturation(_Adjustment):
    """Scales each pixel's distance from its own grey by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__("saturation", saturation)


class RandomHue(_Adjustment):
    """Turns the colour wheel either way, by up to `hue` of a full turn."""

    def __init__(self, hue: float) -> None:
        super().__init__("hue", hue)


class RandomColorJitter(_Operator):
    """`RandomBrightness`, `RandomContrast`, `RandomSaturation` and `RandomHue`, in that order."""

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        amounts = dict(brightness=brightness, contrast=contrast, saturation=saturation, hue=hue)
        super().__init__("random_color_jitter", **{name: _checks.within(name, each) for name, each in amounts.items()})


class RandomLighting(_Operator):
    """Tints the image along the main directions of natural colour, by normal draws of deviation `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha_std=_checks.within("alpha", alpha))


class _Rotation(_Block):
    def __init__(self, zoom_in: bool, zoom_out: bool) -> None:
        _rotation.check_zooms(zoom_in, zoom_out)
        super().__init__()
        self._zooms = zoom_in, zoom_out


class Rotate(_Rotation):
    """Turns a tensor of floats anticlockwise. `zoom_in` leaves no empty corners, and `zoom_out` cuts nothing off."""

    def __init__(self, rotation_degrees: float, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__(zoom_in, zoom_out)
        self._degrees = _checks.within("rotation_degrees", rotation_degrees, -_math.inf)

    def forward(self, x: _Any) -> _Any:
        return _rotation.imrotate(x, self._degrees, *self._zooms)


class RandomRotation(_Rotation):
    """With probability `rotate_with_proba`, `Rotate` by an angle within `angle_limits`, drawn for each image."""

    def __init__(
        self,
        angle_limits: tuple[float, float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__(zoom_in, zoom_out)
        self._limits = _checks.interval("angle_limits", angle_limits, -_math.inf)
        self._chance = _checks.within("rotate_with_proba", rotate_with_proba, 0, 1)

    def forward(self, x: _Any) -> _Any:
        _rotation.check(x)
        draw = _seeds.fresh_generator()
        if draw.random() >= self._chance:
            return x
        angles = [draw.uniform(*self._limits) for _ in range(_math.prod(x.shape[:-3]))]
        return _rotation.imrotate(x, angles if x.ndim == 4 else angles[0], *self._zooms)


_borrow(globals(), "Block HybridBlock HybridSequential image is_np_array Sequential")
