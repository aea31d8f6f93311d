"""Lists and dicts of arrays in any format: a save goes by the file's extension, and a load by its content."""

import importlib
import io
import shutil
import warnings
from collections.abc import Mapping
from typing import Any, BinaryIO

from ndgrad._base.errors import InvalidType
from ndgrad._core.array import NDArray
from ndgrad._formats import files, params, saving
from ndgrad._formats.elements import Arrays, Notes

_READERS = {files.PARAMS: "params", files.SAFETENSORS: "safetensors", files.ZIP: "npz", files.NPY: "npy"}
_WRITERS = {".safetensors": "safetensors", ".npz": "npz"}
_BUFFER = "<buffer>"


def _format(name: str) -> Any:
    return importlib.import_module(f"ndgrad._formats.{name}")


def _read(file: BinaryIO, notes: Notes) -> Arrays:
    head = file.read(files.HEAD)
    phrase = files.looks_like(head)
    if phrase is None and len(head) < 16:
        raise ValueError(f"the file is truncated, or holds no arrays: it has only {len(head)} bytes")
    if phrase not in _READERS:
        raise files.wrong_format(phrase)
    if not file.seekable():  # sizes are checked against the length, which a pipe tells only at its end
        pipe, file = file, io.BytesIO()
        file.write(head)
        shutil.copyfileobj(pipe, file)
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return _format(_READERS[phrase]).read(file, size, notes)


def _warn(name: str, notes: Notes) -> None:
    for note in notes:
        warnings.warn(f"{name}: {note}", stacklevel=4)  # the caller of the front end


def load(path: files.Path) -> Arrays:
    notes: Notes = {}
    with files.reading(path) as file:
        arrays = _read(file, notes)
    _warn(files.name_of(path), notes)
    return arrays


def load_buffer(buffer: Any) -> Arrays:
    notes: Notes = {}
    with files.naming(_BUFFER):
        try:
            file = io.BytesIO(buffer if isinstance(buffer, bytes) else memoryview(buffer).tobytes())
        except TypeError:
            raise InvalidType(f"expected bytes or another buffer, not {type(buffer).__name__}") from None
        arrays = _read(file, notes)
    _warn(_BUFFER, notes)
    return arrays


def _check_name(name: Any) -> None:
    if not isinstance(name, str):
        raise InvalidType(f"the name {name!r} is not a str")
    # MXNet and zip archives end a name at NUL, and UTF-8 has no surrogates.
    if "\0" in name or name.encode(errors="ignore").decode() != name:
        raise ValueError(f"the name {name!r} holds a NUL or a lone surrogate, which a file cannot keep")


def _checked(data: Any) -> Arrays:
    if isinstance(data, NDArray):
        return [data]
    if not isinstance(data, Mapping | list | tuple):
        raise InvalidType(f"expected an NDArray, or a list or dict of them, not {type(data).__name__}")
    arrays = dict(data) if isinstance(data, Mapping) else list(data)
    for key, array in arrays.items() if isinstance(arrays, dict) else enumerate(arrays):
        if isinstance(arrays, dict):
            _check_name(key)
        if not isinstance(array, NDArray):
            raise InvalidType(f"entry {key!r} is {type(array).__module__}.{type(array).__name__}, not an NDArray")
    return arrays


def save(path: files.Path, data: Any, numpy_shapes: bool = False) -> None:
    """`numpy_shapes` marks a file in MXNet's format as one for its NumPy mode."""
    name = files.name_of(path)
    with files.naming(name):
        arrays = _checked(data)
    writer = next((each for extension, each in _WRITERS.items() if name.lower().endswith(extension)), None)
    with saving.replacing(name) as file:
        if writer is None:
            params.write(file, arrays, numpy_shapes)
        else:
            _format(writer).write(file, arrays)
