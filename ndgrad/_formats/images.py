"""Decoding and encoding image files with Pillow."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy

from ndgrad._formats import files

_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM"  # of Pillow's others, some run outside programs
_DAMAGE = OSError, ValueError, IndexError, TypeError, OverflowError, SyntaxError, EOFError, struct.error


def _upper_bytes(pixels: numpy.ndarray) -> numpy.ndarray:
    if pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() >= 2**16:
        raise ValueError(f"its pixels are {pixels.dtype.name}, and only unsigned ones of up to 16 bits can be read")
    return (pixels >> 8).astype(numpy.uint8)


def pillow() -> Any:
    """The module `PIL.Image`."""
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError('decoding images needs Pillow: pip install "ndgrad[vision]"') from error
    return Image


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    Image = pillow()
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.format == "PNG":  # decoding alone passes over the checksums of the pixels
            image.verify()
            image = Image.open(io.BytesIO(data), formats=["PNG"])
        yield image
    except Image.UnidentifiedImageError:
        found = files.looks_like(data) if data else "an empty file"
        known, reason = ", ".join(_FORMATS), f": it looks like {found}" if found else ", or its header is damaged"
        raise ValueError(f"this is not an image in {known}" + reason) from None
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        raise ValueError(f"the image cannot be decoded: {error}") from None


def decode(data: bytes, colour: bool = True, upright: bool = True) -> numpy.ndarray:
    """uint8 pixels, height by width by 3 (RGB) or by 1. Alpha is dropped, and 16 bits keep their upper 8.

    `upright` applies the EXIF orientation. A TIFF's is part of its format, and always applies.
    """
    with _opened(data) as image:
        from PIL import Image, ImageOps

        if not colour:
            image.draft("L", None)  # a JPEG's own brightness, rather than that of its rounded colours
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            image = Image.fromarray(_upper_bytes(numpy.asarray(image)))
        image.info.pop("transparency", None)
        mode = "RGB" if colour else "L"
        return numpy.atleast_3d(numpy.asarray(image if image.mode == mode else image.convert(mode)))


def decode_unchanged(data: bytes) -> numpy.ndarray:
    """Like `decode`, with the file's own channels, which are grey, RGB or RGBA, and the depth of its greys."""
    with _opened(data) as image:
        if not image.mode.startswith(("I", "F")):
            alpha = image.mode in ("RGBA", "LA", "PA") or (image.mode == "P" and "transparency" in image.info)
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
