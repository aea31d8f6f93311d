"""The elements of one stored array, read straight into its memory and written straight from it."""

import math
from typing import IO, Literal, NamedTuple

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.composite import as_dense
from ndgrad._core.dtypes import TABLE, as_dtype, loaded_name
from ndgrad._core.host import host_view, unfilled
from ndgrad.context import cpu

Arrays = list[NDArray] | dict[str, NDArray]
# What the user should hear about a file. As the keys of a dict, each is said once, and in order.
Notes = dict[str, None]

CHUNK = 1 << 18  # bytes at a time, where they must be copied on the way: they stay in the processor's cache
_OWN = [row.name for row in TABLE]
_WIDER = {"int16": "int32", "uint16": "int32", "uint32": "int64"}


class Element(NamedTuple):
    """A file's element type."""

    name: str
    stored: numpy.dtype
    loaded: numpy.dtype

    def bytes_of(self, shape: Shape) -> int:
        if any(type(length) is not int or length < 0 for length in shape):
            raise ValueError(f"{shape} is not a valid shape")
        return math.prod(shape) * self.stored.itemsize


def element(name: str, notes: Notes, byte_order: Literal["<", ">", "=", "|"] = "<") -> Element:
    if name not in (*_OWN, *_WIDER):
        raise ValueError(f"dtype {name} is not supported; ndgrad reads {', '.join([*_OWN, *_WIDER])}")
    loaded = numpy.dtype(as_dtype(_WIDER.get(name) or loaded_name(name)))
    if loaded.name != name:
        advice = "; to keep them as they are, install 'ndgrad[bfloat16]'" * (name == "bfloat16")
        notes[f"{name} arrays were loaded as {loaded}, which holds the same values{advice}"] = None
    return Element(name, numpy.dtype("uint16" if name == "bfloat16" else name).newbyteorder(byte_order), loaded)


def _octets(values: numpy.ndarray) -> memoryview:
    return values.reshape(-1).view(numpy.uint8).data


def _read_into(file: IO[bytes], values: numpy.ndarray) -> None:
    rest = _octets(values)
    # A zip member makes a copy of whatever it is asked for.
    step = 1 << 30 if hasattr(file, "raw") else CHUNK
    while rest:
        count = file.readinto(rest[:step])  # type: ignore[attr-defined]
        if not count:
            raise ValueError(f"the data is truncated: {len(rest)} bytes are missing")
        rest = rest[count:]


def _fill(file: IO[bytes], kind: Element, flat: numpy.ndarray) -> None:
    if kind.loaded.name == "bfloat16":
        flat, kind = flat.view(numpy.uint16), Element("uint16", kind.stored, numpy.dtype(numpy.uint16))
    if kind.stored == kind.loaded:
        _read_into(file, flat)
        if kind.name == "bool":  # kernels count on 0 and 1
            numpy.minimum(flat.view(numpy.uint8), 1, out=flat.view(numpy.uint8))
        return
    step = CHUNK // kind.stored.itemsize
    for start in range(0, flat.size, step):
        part = flat[start : start + step]
        stored = numpy.empty(part.size, kind.stored)
        _read_into(file, stored)
        if kind.name == "bfloat16":  # the upper half of a float32
            numpy.left_shift(stored, 16, out=part.view(numpy.uint32), dtype=numpy.uint32)
        else:
            part[:] = stored


def read_numpy(file: IO[bytes], kind: Element, shape: Shape) -> numpy.ndarray:
    values = numpy.empty(shape, kind.loaded)
    _fill(file, kind, values.reshape(-1))
    return values


def read_array(file: IO[bytes], kind: Element, shape: Shape, fortran: bool = False) -> NDArray:
    """An array on `cpu(0)`. The caller has checked that the file is long enough."""
    array, values = unfilled(shape, kind.loaded.type, cpu())
    if fortran:
        values[...] = read_numpy(file, kind, shape[::-1]).T
    else:
        _fill(file, kind, values.reshape(-1))
    return array


def little_endian(array: NDArray) -> numpy.ndarray:
    values = host_view(as_dense(array))
    return values.astype(values.dtype.newbyteorder("<"), copy=False)


def write_array(file: IO[bytes], array: NDArray) -> None:
    file.write(_octets(little_endian(array)))


def by_name(names: list[str], arrays: list[NDArray], notes: Notes) -> dict[str, NDArray]:
    named: dict[str, NDArray] = {}
    repeated = None
    for name, array in zip(names, arrays, strict=True):
        if name in named:
            repeated = name
        named[name] = array
    if repeated is not None:
        notes[f"some arrays share a name, such as {repeated!r}; the last of each was kept"] = None
    return named
