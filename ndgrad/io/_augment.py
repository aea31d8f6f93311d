"""How `ImageRecordIter` changes an image, which is uint8 and height by width by channels."""

import math
from dataclasses import dataclass
from random import Random

import numpy

from ndgrad._base import checks
from ndgrad._base.errors import InvalidValue
from ndgrad._formats import images
from ndgrad._ops.vision import image as operators
from ndgrad._ops.vision.augment import EIGENVALUES, EIGENVECTORS, LUMA
from ndgrad._primitives.layout import check_room
from ndgrad.context import cpu
from ndgrad.image import _rectangles
from ndgrad.image._rectangles import Size


def _size(pixels: numpy.ndarray) -> Size:
    return pixels.shape[1], pixels.shape[0]


def as_bytes(values: numpy.ndarray) -> numpy.ndarray:
    return numpy.rint(values).clip(0, 255).astype(numpy.uint8)


@dataclass(frozen=True)
class Geometry:
    """In this order: resize, warp, pad and crop."""

    resize: int = -1
    rotate: int = -1
    max_rotate_angle: int = 0
    max_shear_ratio: float = 0
    min_random_scale: float = 1
    max_random_scale: float = 1
    min_aspect_ratio: float | None = None
    max_aspect_ratio: float = 0
    min_img_size: float = 0
    max_img_size: float = 1e10
    pad: int = 0
    fill_value: int = 255
    rand_crop: bool = False
    random_resized_crop: bool = False
    min_random_area: float = 1
    max_random_area: float = 1
    min_crop_size: int = -1
    max_crop_size: int = -1
    inter_method: int = 1

    def __post_init__(self) -> None:
        _rectangles.known_interp(self.inter_method)
        checks.within("fill_value", self.fill_value, 0, 255)
        for name in "pad", "max_rotate_angle", "max_shear_ratio":
            checks.within(name, getattr(self, name))
        checks.interval("min_ and max_aspect_ratio", self._ratios, 0)
        checks.interval("min_ and max_random_scale", (self.min_random_scale, self.max_random_scale), 1e-9)
        checks.interval("min_ and max_random_area", (self.min_random_area, self.max_random_area), 0)
        if self._square:
            checks.interval("min_ and max_crop_size", (self.min_crop_size, self.max_crop_size), 0)
        if self.random_resized_crop and (self._scaled or self._square or self.rand_crop):
            raise InvalidValue("random_resized_crop cannot go with rand_crop, a random scale or a crop size")

    @property
    def _ratios(self) -> tuple[float, float]:
        if self.min_aspect_ratio is None:
            return 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    @property
    def _scaled(self) -> bool:
        return (self.min_random_scale, self.max_random_scale) != (1, 1)

    @property
    def _square(self) -> bool:
        return (self.min_crop_size, self.max_crop_size) != (-1, -1)

    def resized(self, pixels: numpy.ndarray, size: Size, draws: Random) -> numpy.ndarray:
        if size == _size(pixels):
            return pixels
        interp = _rectangles.chosen_interp(self.inter_method, _size(pixels) + size, lambda: draws)
        check_room(shape := (size[1], size[0], pixels.shape[2]), numpy.uint8, cpu())
        operators.resize_bytes(pixels, out := numpy.empty(shape, numpy.uint8), interp)
        return out

    def _warped(self, pixels: numpy.ndarray, draws: Random) -> numpy.ndarray:
        angle = self.rotate if self.rotate > 0 else draws.randint(-self.max_rotate_angle, self.max_rotate_angle)
        shear = draws.uniform(-self.max_shear_ratio, self.max_shear_ratio)
        scale = draws.uniform(self.min_random_scale, self.max_random_scale)
        ratio = 1 if self.random_resized_crop else max(draws.uniform(*self._ratios), 1e-3)
        size = tuple(max(1, int(max(self.min_img_size, min(self.max_img_size, scale * x)))) for x in _size(pixels))
        if (angle, shear, scale, ratio, size) == (0, 0, 1, 1, _size(pixels)):
            return pixels
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        stretch = numpy.array([[1, shear], [0, ratio]]) * 2 * scale / (1 + ratio)
        back = numpy.linalg.inv(numpy.array([[cos, sin], [-sin, cos]]) @ stretch)
        # Half a pixel off the middle, as OpenCV counts from the centres of pixels and Pillow from their corners.
        shift = numpy.divide(_size(pixels), 2) + 0.5 - back @ (numpy.divide(size, 2) + 0.5)
        Image, channels = images.pillow(), pixels.shape[2]
        interp = _rectangles.chosen_interp(self.inter_method, _size(pixels) + size, lambda: draws)
        resample = {0: Image.NEAREST, 2: Image.BICUBIC, 4: Image.BICUBIC}.get(interp, Image.BILINEAR)
        image = Image.frombytes({1: "L", 3: "RGB", 4: "CMYK"}[channels], _size(pixels), pixels.tobytes())
        matrix = tuple(numpy.column_stack([back, shift]).ravel())
        image = image.transform(size, Image.AFFINE, matrix, resample, fillcolor=(self.fill_value,) * channels)
        return numpy.atleast_3d(numpy.asarray(image))

    def _cropped(self, pixels: numpy.ndarray, size: Size, draws: Random) -> numpy.ndarray:
        rectangle, part = None, size
        if self.random_resized_crop:
            areas, (low, high) = (self.min_random_area, self.max_random_area), self._ratios
            if (*areas, low, high) != (1, 1, 1, 1):
                rectangle = _rectangles.drawn(_size(pixels), areas, (max(low, 1e-3), high), draws)
        elif self._square:
            if self.max_crop_size > min(_size(pixels)):
                raise ValueError(f"the image of size {_size(pixels)} is smaller than max_crop_size")
            part = (draws.randint(max(self.min_crop_size, 1), self.max_crop_size),) * 2
        if rectangle is None:
            if pixels.shape[0] < part[1]:
                pixels = self.resized(pixels, (pixels.shape[1] * part[1] // pixels.shape[0], part[1]), draws)
            if pixels.shape[1] < part[0]:
                pixels = self.resized(pixels, (part[0], pixels.shape[0] * part[0] // pixels.shape[1]), draws)
            whole = _size(pixels)
            rectangle = _rectangles.anywhere(whole, part, draws) if self.rand_crop else _rectangles.central(whole, part)
        left, top, width, height = rectangle
        return self.resized(pixels[top : top + height, left : left + width], size, draws)

    def shortened(self, pixels: numpy.ndarray, draws: Random) -> numpy.ndarray:
        """With the shorter side at `resize`, if that is set."""
        width, height = (length * self.resize // min(_size(pixels)) for length in _size(pixels))
        return self.resized(pixels, (width, height), draws) if self.resize > 0 else pixels

    def __call__(self, pixels: numpy.ndarray, size: Size, draws: Random) -> numpy.ndarray:
        pixels = self._warped(self.shortened(pixels, draws), draws)
        if self.pad:
            pixels = numpy.pad(pixels, [(self.pad, self.pad)] * 2 + [(0, 0)], constant_values=self.fill_value)
        return self._cropped(pixels, size, draws)


def shifted_hsl(pixels: numpy.ndarray, hue: float, saturation: float, lightness: float) -> numpy.ndarray:
    """A full turn of `hue` is 180, and the others reach 255."""
    rgb = numpy.moveaxis(pixels, 2, 0) / numpy.float32(255)
    high, low = rgb.max(0), rgb.min(0)
    chroma, light = high - low, (high + low) / 2
    red, green, blue = rgb / numpy.maximum(chroma, 1e-6)
    sixths = numpy.where(high == rgb[0], green - blue, numpy.where(high == rgb[1], blue - red + 2, red - green + 4))
    full = (chroma / numpy.maximum(1 - abs(2 * light - 1), 1e-6) + saturation / 255).clip(0, 1)
    light = (light + lightness / 255).clip(0, 1)
    twelfths = (numpy.array([0, 8, 4], numpy.float32)[:, None, None] + 2 * sixths + hue / 15) % 12
    rgb = light - full * numpy.minimum(light, 1 - light) * numpy.minimum(twelfths - 3, 9 - twelfths).clip(-1, 1)
    return as_bytes(numpy.moveaxis(rgb, 0, 2) * 255)


@dataclass(frozen=True)
class Colours:
    """The first three in a random order, then the shifts of hue, saturation and lightness, then the noise."""

    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            checks.within(name, value)

    def __call__(self, pixels: numpy.ndarray, draws: Random) -> numpy.ndarray:
        if not any(vars(self).values()):
            return pixels
        if pixels.shape[2] == 1:
            return self(pixels.repeat(3, 2), draws).mean(2, keepdims=True).round().astype(numpy.uint8)
        if pixels.shape[2] == 4:
            return numpy.dstack([self(pixels[..., :3], draws), pixels[..., 3:]])
        for name in draws.sample(["brightness", "contrast", "saturation"], 3):
            if reach := getattr(self, name):
                factor = numpy.float32(1 + draws.uniform(-reach, reach))
                grey = 0 if name == "brightness" else (pixels * numpy.array(LUMA, numpy.float32)).sum(2, keepdims=True)
                pixels = as_bytes(factor * pixels + (1 - factor) * (numpy.mean(grey) if name == "contrast" else grey))
        if any(reaches := (self.random_h, self.random_s, self.random_l)):
            pixels = shifted_hsl(pixels, *(draws.uniform(-reach, reach) for reach in reaches))
        if self.pca_noise:
            weights = [value * draws.gauss(0, self.pca_noise) for value in EIGENVALUES]
            pixels = as_bytes(pixels + numpy.dot(EIGENVECTORS, weights).astype(numpy.float32))
        return pixels
