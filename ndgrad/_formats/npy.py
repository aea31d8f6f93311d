"""NumPy's .npy file, which holds one array. NumPy handles the header only, so nothing is ever unpickled."""

import io
from typing import IO, NamedTuple

import numpy
from numpy.lib import format as numpy_format

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import MXNET_BFLOAT16
from ndgrad._formats.elements import Arrays, Element, Notes, element, read_array, write_array

_LONGEST_HEADER = 10_000  # NumPy's own limit


class Header(NamedTuple):
    kind: Element
    shape: Shape
    fortran: bool
    end: int  # of the elements


def read_header(file: IO[bytes], size: int, notes: Notes) -> Header:
    """Reads up to the first element, and checks that `size` bytes hold them all."""
    start = file.read(8)
    if start[:6] != numpy_format.MAGIC_PREFIX:
        raise ValueError("it is not a NumPy array")
    if len(start) == 8 and start[6:] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise ValueError(f"version {start[6]}.{start[7]} of the .npy format is not supported")
    width = 2 if start[6:] == b"\1\0" else 4
    length = int.from_bytes(file.read(width), "little")
    offset = 8 + width + length
    if offset > size or length > _LONGEST_HEADER:
        raise ValueError(f"the .npy header is truncated or damaged: it claims {offset} of {size} bytes")
    text = length.to_bytes(4, "little") + file.read(length)
    try:
        shape, fortran, dtype = numpy_format.read_array_header_2_0(io.BytesIO(text))
    except Exception as error:  # Python's tokenizer and parser each have errors of their own
        raise ValueError(f"the .npy header is damaged ({str(error)[:200]})") from None
    name = "bfloat16" if dtype == MXNET_BFLOAT16 else dtype.name if dtype.kind in "biufc" else str(dtype)
    kind = element(name, notes, dtype.byteorder)
    count = kind.bytes_of(shape)
    if count > size - offset:
        raise ValueError(
            f"the data is truncated or damaged: {count} bytes are needed for {kind.name} of shape {shape}, "
            f"{size - offset} left"
        )
    return Header(kind, shape, fortran, offset + count)


def read(file: IO[bytes], size: int, notes: Notes) -> Arrays:
    header = read_header(file, size, notes)
    if header.end < size:
        notes[f"{size - header.end} bytes after the array were ignored"] = None
    return [read_array(file, header.kind, header.shape, header.fortran)]


def write(file: IO[bytes], array: NDArray) -> None:
    if array._type.__name__ == "bfloat16":  # NumPy would write untyped bytes
        raise ValueError("NumPy's files have no bfloat16; use MXNet's format or safetensors, or astype('float32')")
    header = dict(descr=numpy.dtype(array.dtype).newbyteorder("<").str, fortran_order=False, shape=array.shape)
    numpy_format.write_array_header_1_0(file, header)
    write_array(file, array)
