"""The file of an optimizer's states.

The magic, then little-endian a u32 version, the u64 length of a JSON text and the u32 CRC of all that follows;
then the text; then the arrays that it refers to, as an MXNet array file.
Version 2 always has the step counts, and has float32 states where version 1 may have float16 ones.
"""

import io
import json
import struct
import zlib
from typing import Any, BinaryIO

from ndgrad._core.array import NDArray
from ndgrad._formats import arrays, files, params

_MAGIC, _VERSION = b"ndgrad states\r\n\0", 2
_HEADER = struct.Struct(f"<{len(_MAGIC)}sIQI")


def write(file: BinaryIO, tree: Any, listed: list[NDArray]) -> None:
    body = io.BytesIO()
    length = body.write(json.dumps(tree).encode())
    params.write(body, listed)
    file.write(_HEADER.pack(_MAGIC, _VERSION, length, zlib.crc32(body.getbuffer())))
    file.write(body.getbuffer())


def read(file: BinaryIO) -> tuple[Any, list[Any]]:
    head = file.read(_HEADER.size)
    if not head.startswith(_MAGIC):
        phrase = files.looks_like(head + file.read(files.HEAD))
        found = f"it looks like {phrase}" if phrase else "its first bytes are of no known format"
        raise ValueError(f"these are not optimizer states from ndgrad or MXNet: {found}")
    if len(head) < _HEADER.size:
        raise ValueError("the states are truncated")
    _, version, length, checksum = _HEADER.unpack(head)
    if not 1 <= version <= _VERSION:
        raise ValueError(f"the states are in format {version}, from a newer ndgrad; this one reads up to {_VERSION}")
    body = memoryview(file.read())
    if length > len(body) or zlib.crc32(body) != checksum:
        raise ValueError("the states are truncated or damaged")
    return json.loads(bytes(body[:length])), list(arrays.load_buffer(body[length:]))
