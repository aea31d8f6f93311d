"""Image files as arrays."""

from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._core.host import from_host, to_numpy
from ndgrad._formats import files, images
from ndgrad._ops.shared.conversion import in_current_class
from ndgrad.context import cpu


class _NotBytes(InvalidType, ValueError):
    """MXNet raises a ValueError here."""


def as_array(host: numpy.ndarray) -> NDArray:
    """On `cpu()`, where a DataLoader's workers can reach it."""
    return in_current_class(from_host(numpy.ascontiguousarray(host), host.dtype.type, cpu()))


def is_colour(flag: int) -> bool:
    if flag not in (0, 1):
        raise InvalidValue(f"flag must be 0 for grey or 1 for colour, got {flag!r}")
    return bool(flag)


def _decoded(data: bytes, flag: int, to_rgb: bool, out: NDArray | None) -> NDArray:
    pixels = images.decode(data, is_colour(flag), upright=False)
    image = as_array(pixels if to_rgb else pixels[..., ::-1])
    return image if out is None else nd.identity(image.as_in_context(getattr(out, "context", cpu())), out=out)


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """The uint8 pixels, on `cpu()`, of a file whose contents are `buf`: bytes, or an array of them.

    They are height by width by 3, as RGB or without `to_rgb` as BGR. `flag=0` gives one channel of grey.
    A photograph from a camera comes upright. The orientation of a JPEG that starts with a JFIF segment is ignored.
    """
    buf = to_numpy(buf) if isinstance(buf, NDArray) else buf
    is_array = isinstance(buf, numpy.ndarray)
    if not (buf.dtype in ("uint8", "int8") if is_array else isinstance(buf, bytes | bytearray | memoryview)):
        found = f"an array of {buf.dtype}" if is_array else type(buf).__name__
        raise _NotBytes(f"imdecode needs bytes or an array of uint8, got {found}; imread takes a file's name")
    with files.naming("imdecode"):
        return _decoded(buf.tobytes() if is_array else bytes(buf), flag, to_rgb, out)


def imread(filename: files.Path, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """`imdecode` of a file."""
    with files.reading(filename) as file:
        return _decoded(file.read(), flag, to_rgb, out)
