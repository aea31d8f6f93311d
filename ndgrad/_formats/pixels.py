"""The pixels of a Pillow image, as a NumPy array."""

from typing import Any

import numpy

from ndgrad._core.host import unfilled
from ndgrad._cpu.pixels import drop_padding
from ndgrad.context import cpu


def pixels_of(image: Any) -> numpy.ndarray:
    """Height by width by channels."""
    if image.mode != "RGB":
        return numpy.atleast_3d(numpy.asarray(image))
    from PIL import Image

    # Pillow pads a pixel to four bytes. Its own way to pack them takes half as long as decoding, and holds the GIL.
    image.load()
    _, padded = unfilled((image.height, image.width, 4), numpy.uint8, cpu())
    canvas = Image.frombuffer("RGBX", image.size, padded, "raw", "RGBX", 0, 1)
    canvas.im.paste(image.im, (0, 0, *image.size))  # `canvas.paste` would write to a copy
    return drop_padding(padded)
