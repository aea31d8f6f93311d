"""The segments of a JPEG file."""

import re

START, END = b"\xff\xd8", b"\xff\xd9"
_APP0, _APP1, _APP14, _APP15, _SCAN = 0xE0, 0xE1, 0xEE, 0xEF, 0xDA
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # a marker and a length
_SCAN_HEADER = re.compile(rb"\xff\xda\0.(?:\x01(..)|\x02(.{4})|\x03(.{6})|\x04(.{8}))(...)", re.DOTALL)
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")


def _header(data: bytes) -> tuple[list[bytes], int]:
    """The segments before the first scan, and its offset. Padding between them is passed over."""
    segments: list[bytes] = []
    at = len(START)
    while found := _SEGMENT.search(data, at):
        if found[1][0] == _SCAN:
            return segments, found.start()
        at = found.start() + 2 + int.from_bytes(found[2], "big")
        segments.append(data[found.start() : at])
    raise ValueError("it ends before its pixels start")


def _is_needed(segment: bytes) -> bool:
    """Of the applications' segments, only a whole JFIF or Adobe one affects the pixels: it gives the colour space."""
    if segment[1] == _APP0:
        return segment.startswith(b"JFIF\0", 4) and len(segment) >= 18
    if segment[1] == _APP14:
        return segment.startswith(b"Adobe", 4) and len(segment) >= 16
    return not _APP0 <= segment[1] <= _APP15


def split(data: bytes) -> tuple[bytes, bytes, bool]:
    """The file without its metadata, its EXIF, and whether it has its end marker."""
    segments, scans = _header(data)
    exif = next((each[4:] for each in segments if each[1] == _APP1 and each.startswith(b"Exif\0", 4)), b"")
    bare = b"".join([START, *filter(_is_needed, segments), memoryview(data)[scans:]])
    return bare, exif, data.rfind(END, scans) >= 0


def starts_as_jfif(data: bytes) -> bool:
    return data.startswith(START + b"\xff\xe0") and data.startswith(b"JFIF\0", 6)


def has_every_scan(data: bytes, components: int) -> bool:
    """Whether the scans reach the last bit of all 64 coefficients of each component."""
    finished = set()
    for found in _SCAN_HEADER.finditer(data, _header(data)[1]):
        *selectors, (first, last, bits) = filter(None, found.groups())
        if bits & 0xF == 0:
            finished |= {(component, at) for component in selectors[0][::2] for at in range(first, last + 1)}
    return len(finished) == 64 * components


def endings(data: bytes) -> list[bytes]:
    """A file that has no end marker, finished in several ways. They decode alike only if its last scan is whole.

    libjpeg ignores bytes after a whole scan, and makes up the pixels of one that is cut short.
    """
    data = data.removesuffix(b"\xff")
    restarts = len(_RESTART.findall(data, data.rfind(b"\xff\xda")))
    next_restart = bytes([0xFF, 0xD0 + restarts % 8])  # the cut may be at the end of a restart interval
    fillers = bytes(range(254, 0, -7)), bytes(range(165, 255, 3))
    return [data + END, *(data + filler + next_restart + filler + END for filler in fillers)]
