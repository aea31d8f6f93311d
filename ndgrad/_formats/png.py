"""The chunks of a PNG file."""

import struct
import zlib

START = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_TRANSPARENCY_SIZES = {b"\0": [2], b"\2": [6], b"\3": range(1, 257)}  # by colour type


def split(data: bytes) -> tuple[bytes, bytes]:
    """The file without its metadata, and its EXIF. The checksums of the rest are verified, which Pillow skips."""
    view, at, exif = memoryview(data), len(START), b""
    kept: list[bytes | memoryview] = [START]
    while at + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        if name == b"IEND":
            break
        chunk = view[at : at + size + 12]
        at += size + 12
        is_critical = name[:1].isupper()
        if is_critical or (name == b"tRNS" and size in _TRANSPARENCY_SIZES.get(data[25:26], ())):
            if at > len(data) or zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:], "big"):
                raise ValueError(f"its chunk {name.decode('latin-1')!r} is damaged or cut short")
            kept.append(chunk)
        elif name == b"eXIf":
            exif = bytes(chunk[8:-4])
    return b"".join([*kept, _END]), exif
