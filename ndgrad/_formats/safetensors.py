"""The safetensors file. The package writes it and checks its header; the elements are read straight into arrays."""

import io
import os
import shutil
import tempfile
from typing import Any, BinaryIO

from ndgrad._base.errors import MXNetError
from ndgrad._core.dtypes import TABLE
from ndgrad._formats.elements import Arrays, Notes, element, little_endian, read_array
from ndgrad._formats.files import naming

_LIST = {"ndgrad": "1: list"}  # the metadata of a list, whose names are its positions
# Names by the format's: ndgrad's own dtypes, and those that are loaded as wider ones or refused by name.
_DTYPES = {row.safetensors_name: row.name for row in TABLE}
_DTYPES |= dict(I16="int16", U16="uint16", U32="uint32", U64="uint64", C64="complex64")


def _package() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise MXNetError(
            "safetensors is not installed; install ndgrad with its extra, as 'ndgrad[safetensors]'"
        ) from None
    return safetensors


def _list_names(count: int) -> list[str]:
    return [str(at) for at in range(count)]


def _index(file: Any) -> tuple[dict[str, tuple[str, list[int]]], dict[str, str]]:
    """The dtype and shape of each array in the order of their elements, which leave no gaps; and the metadata."""
    package = _package()
    if isinstance(file, io.BytesIO):  # the package gives these for a named file only
        with tempfile.NamedTemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            return _index(copy)
    # The descriptor stays with this file if a save replaces it, and has a name that the package can encode.
    path = f"/dev/fd/{file.fileno()}"
    try:
        with package.safe_open(path if os.path.exists(path) else file.name, "numpy") as opened:
            parts = {name: opened.get_slice(name) for name in opened.offset_keys()}
            return {name: (part.get_dtype(), part.get_shape()) for name, part in parts.items()}, opened.metadata() or {}
    except package.SafetensorError as error:
        raise ValueError(f"the safetensors file is truncated or damaged ({str(error)[:300]})") from None


def read(file: BinaryIO, size: int, notes: Notes) -> Arrays:
    index, metadata = _index(file)
    kinds, named = {}, {}
    for name, (dtype, _) in index.items():
        with naming(f"array {name!r}"):
            kinds[name] = element(_DTYPES.get(dtype, dtype), notes)
    file.seek(0)
    file.seek(8 + int.from_bytes(file.read(8), "little"))
    for name, (_, shape) in index.items():
        with naming(f"array {name!r}"):
            named[name] = read_array(file, kinds[name], tuple(shape))
    positions = _list_names(len(named))
    if _LIST.items() <= metadata.items() and set(named) == set(positions):
        return [named[name] for name in positions]
    return dict(sorted(named.items()))


def write(file: BinaryIO, data: Arrays) -> None:
    package = _package()
    named, metadata = (
        (data, None) if isinstance(data, dict) else (dict(zip(_list_names(len(data)), data, strict=True)), _LIST)
    )
    if "__metadata__" in named:
        raise ValueError("safetensors reserves the name '__metadata__'")
    try:
        file.write(package.numpy.save({name: little_endian(array) for name, array in named.items()}, metadata))
    except package.SafetensorError as error:
        raise ValueError(str(error)) from None
