"""Decoding image files with Pillow."""

import io
import struct

import numpy

from ndgrad._formats import files

_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM"  # of Pillow's others, some run outside programs


def decode(data: bytes, colour: bool = True) -> numpy.ndarray:
    """Upright uint8 pixels, height by width by 3 (RGB) or by 1. Alpha is dropped, and 16 bits keep their upper 8."""
    try:
        from PIL import Image, ImageOps
    except ImportError as error:
        raise ImportError('decoding images needs Pillow: pip install "ndgrad[vision]"') from error
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if not colour:
            image.draft("L", None)  # a JPEG's own brightness, rather than that of its rounded colours
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            image = Image.fromarray((numpy.asarray(image) >> 8).clip(0, 255).astype(numpy.uint8))
        image.info.pop("transparency", None)
        mode = "RGB" if colour else "L"
        return numpy.atleast_3d(numpy.asarray(image if image.mode == mode else image.convert(mode)))
    except Image.UnidentifiedImageError:
        found = files.looks_like(data)
        known = ", ".join(_FORMATS)
        raise ValueError(f"this is not an image in {known}" + f": it looks like {found}" * bool(found)) from None
    except (OSError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError) as error:
        raise ValueError(f"the image cannot be decoded: {error}") from None
