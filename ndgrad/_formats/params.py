"""MXNet's array file: a header, a record for each array, and then the names, if there are any."""

import functools
import struct
from typing import Any, BinaryIO, NamedTuple

import numpy

from ndgrad._base.errors import MXNetError
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.composite import as_dense
from ndgrad._core.dtypes import TABLE, row_of
from ndgrad._core.host import relocated
from ndgrad._core.scopes import ModeScope
from ndgrad._formats.elements import Arrays, Element, Notes, by_name, element, read_array, read_numpy, write_array
from ndgrad._formats.files import naming
from ndgrad._ops.arguments import device
from ndgrad._ops.shared.storage import CSR, ROW_SPARSE, STYPES
from ndgrad._ops.sparse import components
from ndgrad.context import Context, gpu

_MAGIC = 0x112
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_NO_ARRAY, _DENSE, _ROW_SPARSE, _CSR = -1, 0, 1, 2
_INDEX_ARRAYS = {_NO_ARRAY: 0, _DENSE: 0, _ROW_SPARSE: 1, _CSR: 2}
_CPU, _GPU = Context.devstr2type["cpu"], Context.devstr2type["gpu"]
_MOST_AXES = 32
# Names by MXNet's codes: ndgrad's own dtypes, and those that are loaded as wider ones or refused by name.
_DTYPES = {row.mxnet_code: row.name for row in TABLE}
_DTYPES |= {8: "int16", 9: "uint16", 10: "uint32", 11: "uint64"}


class _Record(NamedTuple):
    storage: int
    shape: Shape
    gpu: int | None
    parts: list[tuple[Element, Shape]]  # the values, and then a sparse array's indices
    offset: int


class _Scanner:
    """Walks over the records without reading their elements, so that a bad file costs no memory."""

    def __init__(self, file: BinaryIO, size: int, notes: Notes) -> None:
        self.file, self.size, self.left = file, size, size
        self.element = functools.cache(lambda name: element(name, notes))

    def need(self, count: int, what: str) -> None:
        if count > self.left:
            raise ValueError(f"the file is truncated or damaged: {count} bytes are needed for {what}, {self.left} left")

    def take(self, count: int, what: str) -> bytes:
        self.need(count, what)
        data = self.file.read(count)
        if len(data) < count:
            raise ValueError("the file was truncated while it was read")
        self.left -= count
        return data

    def numbers(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout), what))

    def shape(self, rank: int | None = None, length: str = "q") -> Shape | None:
        """None for an unknown one."""
        if rank is None:
            (rank,) = self.numbers("i", "a shape")
        if not -1 <= rank <= _MOST_AXES:
            raise ValueError(f"the record claims {rank} axes, where an array has at most {_MOST_AXES}")
        return None if rank == -1 else self.numbers(f"{rank}{length}", "a shape")

    def dtype(self) -> Element:
        (code,) = self.numbers("i", "a dtype")
        if code not in _DTYPES:
            raise ValueError(f"{code} is not a dtype code")
        return self.element(_DTYPES[code])

    def index_array(self) -> tuple[Element, Shape]:
        kind, shape = self.dtype(), self.shape() or (0,)
        if kind.loaded.kind != "i" or len(shape) != 1:
            raise ValueError(f"sparse indices must be a vector of integers, not {kind.name} of shape {shape}")
        return kind, shape

    def record(self) -> _Record:
        (version,) = self.numbers("I", "a record")
        (storage,) = self.numbers("i", "a record") if version in (_V2, _V3) else (_DENSE,)
        if storage not in _INDEX_ARRAYS:
            raise ValueError(f"{storage} is not a storage type")
        if _INDEX_ARRAYS[storage]:
            self.shape()  # of the values, but MXNet writes it before they are computed; the indices tell it truly
        if version in (_V1, _V2, _V3):
            shape = self.shape()
        elif version <= _MOST_AXES:  # the oldest records start with their rank
            shape = self.shape(version, "I")
        else:
            raise ValueError(f"the record starts with {version:#x}, which is no known version")
        if storage == _NO_ARRAY or shape is None or not (shape or self.holds_scalar(version, storage)):
            raise ValueError("the record holds no array: it was saved before it was given a shape")
        device_type, device_id = self.numbers("ii", "a device")
        if device_type not in Context.devtype2str:
            raise ValueError(f"{device_type} is not a device type")
        kind = self.dtype()
        kind.bytes_of(shape)
        indices = [self.index_array() for _ in range(_INDEX_ARRAYS[storage])]
        stored = indices[-1][1] + (shape[1:] if storage == _ROW_SPARSE else ()) if indices else shape
        parts = [(kind, stored), *indices]
        offset, count = self.size - self.left, sum(each.bytes_of(lengths) for each, lengths in parts)
        self.need(count, f"{kind.name} of shape {shape}")
        self.left -= count
        self.file.seek(offset + count)
        return _Record(storage, shape, device_id if device_type == _GPU else None, parts, offset)

    def holds_scalar(self, version: int, storage: int) -> bool:
        """Rank 0 ends a record before V3, yet MXNet 1.9 writes a 0-d array in full in V2, and cannot read it back."""
        if version != _V2 or storage != _DENSE:
            return version == _V3 and storage == _DENSE
        following = self.file.read(4)
        self.file.seek(self.size - self.left)
        return int.from_bytes(following, "little") in Context.devtype2str

    def name(self) -> str:
        (length,) = self.numbers("Q", "a name")
        encoded = self.take(length, "a name")
        try:
            return encoded.decode()
        except UnicodeDecodeError:
            raise ValueError(f"the name {encoded[:60]!r} is not UTF-8") from None


def _scan(file: BinaryIO, size: int, notes: Notes) -> tuple[list[_Record], list[str]]:
    scanner = _Scanner(file, size, notes)
    _, _, count = scanner.numbers("QQQ", "the header")
    scanner.need(4 * count, f"{count} arrays")
    records = []
    for at in range(count):
        with naming(f"array {at}"):
            records.append(scanner.record())
    (named,) = scanner.numbers("Q", "the number of names")
    if named not in (0, count):
        raise ValueError(f"the file has {named} names for {count} arrays")
    names = [scanner.name() for _ in range(named)]
    if scanner.left:
        notes[f"{scanner.left} bytes after the last array and name were ignored"] = None
    return records, names


def _array(file: BinaryIO, record: _Record, context: Context | None) -> NDArray:
    file.seek(record.offset)
    values = read_array(file, *record.parts[0])
    values = values if context is None else relocated(values, context)
    if record.storage == _DENSE:
        return values
    indices = [read_numpy(file, *part).astype(numpy.int64, copy=False) for part in record.parts[1:]]
    if record.storage == _ROW_SPARSE:
        return components.from_keys(ROW_SPARSE, record.shape, indices[0], values)
    if not values.size:  # MXNet may leave the row pointers of such an array out, or unset
        return components.from_keys(CSR, record.shape, indices[1], values)
    return components.from_csr(record.shape, indices[0], indices[1], values, sums_repeats=False)


def _usable(number: int) -> Context | None:
    try:
        return device(gpu(number))
    except MXNetError:
        return None


def file_of_record(record: bytes) -> bytes:
    """A whole file, with this one array and no names."""
    return struct.pack("<3Q", _MAGIC, 0, 1) + record + struct.pack("<Q", 0)


def read(file: BinaryIO, size: int, notes: Notes) -> Arrays:
    records, names = _scan(file, size, notes)
    gpus = {number: _usable(number) for number in {each.gpu for each in records} if number is not None}
    arrays = []
    for at, record in enumerate(records):
        with naming(f"array {names[at]!r}" if names else f"array {at}"):
            arrays.append(_array(file, record, None if record.gpu is None else gpus[record.gpu]))
    return by_name(names, arrays, notes) if names else arrays


def _packed(shape: Shape) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def _write_record(file: BinaryIO, array: Any, version: int) -> None:
    storage, parts = STYPES.index(array.stype), [array]
    file.write(struct.pack("<Ii", version, storage))
    if storage != _DENSE:
        with ModeScope(False, False):
            parts = [array.data, *([array.indptr] if storage == _CSR else []), array.indices]
        file.write(_packed(parts[0].shape))
    place = (_GPU, array.context.device_id) if array.context.device_typeid == _GPU else (_CPU, 0)
    file.write(_packed(array.shape) + struct.pack("<iii", *place, row_of(array.dtype).mxnet_code))
    for each in parts[1:]:
        file.write(struct.pack("<i", row_of(each.dtype).mxnet_code) + _packed(each.shape))
    for each in parts:
        write_array(file, each)


def write(file: BinaryIO, data: Arrays, numpy_shapes: bool = False) -> None:
    """`numpy_shapes` asks for V3 records, which MXNet reads in its NumPy mode alone."""
    names, arrays = (list(data), list(data.values())) if isinstance(data, dict) else ([], data)
    # Only V3 holds a 0-d array, and MXNet reads no file that mixes the versions.
    version = _V3 if numpy_shapes or not all(array.ndim for array in arrays) else _V2
    file.write(struct.pack("<QQQ", _MAGIC, 0, len(arrays)))
    for array in arrays:
        _write_record(file, array if version == _V2 else as_dense(array), version)  # V3 is dense
    file.write(struct.pack("<Q", len(names)))
    for name in map(str.encode, names):
        file.write(struct.pack("<Q", len(name)) + name)
