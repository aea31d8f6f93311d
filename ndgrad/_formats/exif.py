"""The orientation in an image's EXIF."""

import struct
from contextlib import suppress

_ORIENTATION, _SHORT = 274, 3


def orientation(exif: bytes) -> int:
    """The tag's value, or 1, which is upright. Other tags are often damaged, so none of them is read."""
    exif = exif[6:] if exif.startswith(b"Exif\0") else exif
    if order := {b"II": "<", b"MM": ">"}.get(exif[:2]):
        with suppress(struct.error):
            (directory,) = struct.unpack_from(order + "I", exif, 4)
            (count,) = struct.unpack_from(order + "H", exif, directory)
            for entry in range(directory + 2, directory + 2 + 12 * count, 12):
                tag, kind = struct.unpack_from(order + "HH", exif, entry)
                if tag == _ORIENTATION:
                    return struct.unpack_from(order + ("H" if kind == _SHORT else "I"), exif, entry + 8)[0]
    return 1
