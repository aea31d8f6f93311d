"""Decoding and encoding image files with Pillow."""

import functools
import importlib
import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy

from ndgrad._formats import exif, files, jpeg, png
from ndgrad._formats.pixels import pixels_of

MOST_PIXELS = 2**29
# By Pillow's names. Of its other formats, some run outside programs.
_SIGNATURES = re.compile(
    rb"(?P<Jpeg>\xff\xd8\xff)|(?P<Png>\x89PNG\r\n\x1a\n)|(?P<Bmp>BM)|(?P<Tiff>(?:II|MM)(?:[*+]\0|\0[*+]))"
    rb"|(?P<WebP>RIFF.{4}WEBP)|(?P<Gif>GIF8[79]a)|(?P<Ppm>P[1-6f])",
    re.DOTALL,
)
_DAMAGE = OSError, ValueError, LookupError, TypeError, OverflowError, SyntaxError, EOFError, struct.error
_TRANSPOSES = {  # by EXIF orientation
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_BITS_PER_SAMPLE, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339  # TIFF tags
_IS_DECODING = ContextVar("is_decoding", default=False)


def pillow() -> Any:
    """The module `PIL.Image`."""
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError('decoding images needs Pillow: pip install "ndgrad[vision]"') from error
    return Image


@functools.cache
def _plugin(kind: str) -> Any:
    return getattr(importlib.import_module(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise ValueError(f"it is {width} by {height}, over the limit of {MOST_PIXELS} pixels")


@functools.cache
def _install_limit(Image: Any) -> None:
    """Pillow's limit is lower, and is shared by the whole process. So ours stands in for it only while we decode."""
    pillows_check = Image._decompression_bomb_check

    def check(size: tuple[int, int], **options: Any) -> None:
        _check_size(*size) if _IS_DECODING.get() else pillows_check(size, **options)

    Image._decompression_bomb_check = check


def _open(kind: str, data: bytes) -> Any:
    image = _plugin(kind)(io.BytesIO(data))
    _check_size(*image.size)
    return image


def _ended(data: bytes) -> bytes:
    """A JPEG with the end marker that it lacks, if it lacks nothing else."""
    first, *others = jpeg.endings(data)
    image = _open("Jpeg", first)
    if not jpeg.has_every_scan(data, len(image.getbands())):
        raise ValueError("it is cut short")
    pixels = image.tobytes()
    if any(_open("Jpeg", other).tobytes() != pixels for other in others):
        raise ValueError("it is cut short")
    return first


def _image_and_exif(kind: str, data: bytes) -> tuple[Any, bytes]:
    """Pillow refuses a JPEG or a PNG for a fault in any of its metadata, so it is given none."""
    if kind == "Jpeg":
        data, tags, has_end = jpeg.split(data)
        return _open(kind, data if has_end else _ended(data)), tags
    if kind == "Png":
        data, tags = png.split(data)
        return _open(kind, data), tags
    image = _open(kind, data)
    return image, image.info.get("exif", b"")


@contextmanager
def _opened(data: bytes) -> Iterator[tuple[Any, bytes]]:
    """The image and its EXIF."""
    _install_limit(pillow())
    if not (signature := _SIGNATURES.match(data)):
        found = files.looks_like(data)
        known = ", ".join(_SIGNATURES.groupindex).upper()
        reason = f": it looks like {found}" if found else ", or its header is damaged"
        raise ValueError(f"this is not an image in {known}" + reason)
    token = _IS_DECODING.set(True)
    try:
        yield _image_and_exif(str(signature.lastgroup), data)
    except _DAMAGE as error:
        raise ValueError(f"the image cannot be decoded: {error}") from None
    finally:
        _IS_DECODING.reset(token)


def _is_deep(image: Any) -> bool:
    """Whether it is grey with over 8 bits."""
    return image.mode.startswith(("I", "F"))


def _deep_pixels(image: Any) -> tuple[numpy.ndarray, int]:
    """The pixels in the file's own dtype, which Pillow's mode does not tell, and their number of bits."""
    pixels = numpy.asarray(image)
    if image.mode == "F":
        return pixels, 32
    tags = getattr(image, "tag_v2", {})
    bits, is_signed = tags.get(_BITS_PER_SAMPLE, [16])[0], tags.get(_SAMPLE_FORMAT, [1])[0] == 2
    return pixels.astype(f"{'int' if is_signed else 'uint'}{max(bits, 16)}"), bits


def _upper_bytes(pixels: numpy.ndarray, bits: int) -> numpy.ndarray:
    if bits > 16 or pixels.min() < 0:
        raise ValueError(f"its pixels are {pixels.dtype.name}, and only unsigned ones of up to 16 bits can be read")
    return (pixels >> (bits - 8)).astype(numpy.uint8)


def decode(data: bytes, colour: bool = True, upright: bool = True) -> numpy.ndarray:
    """uint8 pixels, height by width by 3 (RGB) or by 1. Alpha is dropped, and 16 bits keep their upper 8.

    The EXIF orientation applies. Without `upright`, it does so only where MXNet's `imdecode` applies it: to a TIFF,
    and to a JPEG that does not start with a JFIF segment.
    """
    with _opened(data) as (image, tags):
        transpose = _TRANSPOSES.get(exif.orientation(tags))
        if transpose and not upright and (image.format != "JPEG" or jpeg.starts_as_jfif(data)):
            transpose = None
        if not colour:
            image.draft("L", None)  # a JPEG's own brightness, rather than that of its rounded colours
        if _is_deep(image):
            greys = _upper_bytes(*_deep_pixels(image))
            white_is_zero = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == 0  # Pillow minds that only up to 8 bits
            image = pillow().fromarray(~greys if white_is_zero else greys)
        if transpose:
            image = image.transpose(pillow().Transpose[transpose])
        image.info.pop("transparency", None)
        mode = "RGB" if colour else "L"
        return pixels_of(image if image.mode == mode else image.convert(mode))


def decode_unchanged(data: bytes) -> numpy.ndarray:
    """Like `decode`, with the file's own channels, which are grey, RGB or RGBA, and the depth of its greys."""
    with _opened(data) as (image, _):
        if _is_deep(image):
            return numpy.atleast_3d(_deep_pixels(image)[0])
        alpha = image.mode in ("RGBA", "LA", "PA") or (image.mode in ("P", "RGB") and "transparency" in image.info)
        image = image.convert("RGBA" if alpha else "L" if image.mode in ("1", "L") else "RGB")
        return numpy.atleast_3d(numpy.asarray(image))


def encode(pixels: numpy.ndarray, extension: str, quality: int) -> bytes:
    """The file of grey, RGB or RGBA pixels. They are rounded and clipped to uint8, but a PNG keeps uint16 greys."""
    options = {
        "JPEG": dict(quality=min(max(int(quality), 0), 100)),
        "PNG": dict(compress_level=min(max(int(quality), 0), 9)),
    }
    kind = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}.get(extension.lower())
    if kind is None:
        raise ValueError(f"the format must be '.jpg', '.jpeg' or '.png', got {extension!r}")
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise ValueError(f"an image is height by width, with 1, 3 or 4 channels, got shape {pixels.shape}")
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if kind == "PNG" and pixels.dtype == numpy.uint16:
        if pixels.ndim == 3:
            raise ValueError("16-bit colours cannot be written; convert the image to uint8")
    elif pixels.dtype != numpy.uint8:
        pixels = numpy.rint(pixels.astype(float)).clip(0, 255).astype(numpy.uint8)
    image, file = pillow().fromarray(pixels), io.BytesIO()
    (image.convert("RGB") if (kind, image.mode) == ("JPEG", "RGBA") else image).save(file, kind, **options[kind])
    return file.getvalue()
