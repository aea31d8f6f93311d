"""Decoding image files with Pillow."""

import io
import struct

import numpy

from ndgrad._formats import files

_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM"  # of Pillow's others, some run outside programs
_DAMAGE = OSError, ValueError, IndexError, TypeError, OverflowError, SyntaxError, EOFError, struct.error


def _upper_bytes(pixels: numpy.ndarray) -> numpy.ndarray:
    if pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() >= 2**16:
        raise ValueError(f"its pixels are {pixels.dtype.name}, and only unsigned ones of up to 16 bits can be read")
    return (pixels >> 8).astype(numpy.uint8)


def decode(data: bytes, colour: bool = True, upright: bool = True) -> numpy.ndarray:
    """uint8 pixels, height by width by 3 (RGB) or by 1. Alpha is dropped, and 16 bits keep their upper 8.

    `upright` applies the EXIF orientation. A TIFF's is part of its format, and always applies.
    """
    try:
        from PIL import Image, ImageOps
    except ImportError as error:
        raise ImportError('decoding images needs Pillow: pip install "ndgrad[vision]"') from error
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.format == "PNG":  # decoding alone passes over the checksums of the pixels
            image.verify()
            image = Image.open(io.BytesIO(data), formats=["PNG"])
        if not colour:
            image.draft("L", None)  # a JPEG's own brightness, rather than that of its rounded colours
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            image = Image.fromarray(_upper_bytes(numpy.asarray(image)))
        image.info.pop("transparency", None)
        mode = "RGB" if colour else "L"
        return numpy.atleast_3d(numpy.asarray(image if image.mode == mode else image.convert(mode)))
    except Image.UnidentifiedImageError:
        found = files.looks_like(data) if data else "an empty file"
        known, reason = ", ".join(_FORMATS), f": it looks like {found}" if found else ", or its header is damaged"
        raise ValueError(f"this is not an image in {known}" + reason) from None
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        raise ValueError(f"the image cannot be decoded: {error}") from None
