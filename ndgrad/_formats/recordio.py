"""RecordIO: a file of byte strings, its `.idx` of keys and offsets, and the header that gives a record labels."""

import io
import numbers
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy

from ndgrad._formats import files, identifiers, saving, text
from ndgrad._formats.held import HeldFile

_MAGIC = struct.pack("<I", 0xCED7230A)
_LENGTH_BITS = 29
_UNCHECKED = 2**20  # a read allocates all that it is asked for, so longer ones are first checked against the file
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_HEADER = struct.Struct("<IfQQ")
_ENTRY = re.compile(r'"?([^\s,;"]+)"?[\s,;]+"?([0-9]{1,18})(?:\.0+)?"?[\s,;]*')
_TABBED_ENTRY = re.compile(r'(?!"|# )([^\t]+)\t([0-9]{1,18})\s*')


class Header(NamedTuple):
    flag: int  # the number of labels if `label` is an array, and otherwise 0
    label: Any
    id: int
    id2: int


def pack(header: Iterable[Any], data: bytes) -> bytes:
    _, label, *ids = header
    identifiers.check_kept(label, numpy.float32, "a record's labels are float32, so put an identifier in its id or id2")
    if isinstance(label, numbers.Real):
        return _HEADER.pack(0, label, *ids) + data
    labels = numpy.asarray(label, "<f4")
    return _HEADER.pack(labels.size, 0, *ids) + labels.tobytes() + data


def unpack(record: bytes) -> tuple[Header, bytes]:
    end = _HEADER.size + 4 * int.from_bytes(record[:4], "little")
    if len(record) < end:
        raise ValueError(f"a record of {len(record)} bytes is too short for its header and labels")
    header = Header(*_HEADER.unpack_from(record))
    if header.flag:
        header = header._replace(label=numpy.frombuffer(record, "<f4", header.flag, _HEADER.size).copy())
    return header, record[end:]


def objects_in(label: numpy.ndarray) -> numpy.ndarray:
    """A row for each object in a label for detection."""
    header, width = label[:2] if label.size >= 2 else (0, 0)
    if not (2 <= header <= label.size and width >= 5) or header % 1 or width % 1 or (label.size - header) % width:
        cause = "the label must be a header's length, an object's length of 5 or more, and whole objects"
        raise ValueError(f"{cause}, but has {label.size} numbers, from {label[:2].tolist()}")
    return label[int(header) :].reshape(-1, int(width))


def framed(record: bytes) -> bytes:
    """What a file holds for a record, which is cut wherever it holds the magic number at a multiple of four bytes."""
    if len(record) >> _LENGTH_BITS:
        raise ValueError(f"a record must be under {2**_LENGTH_BITS} bytes, got {len(record)}")
    cuts = [found.start() for found in re.finditer(re.escape(_MAGIC), record) if found.start() % 4 == 0]
    flags = [_FIRST, *[_MIDDLE] * (len(cuts) - 1), _LAST] if cuts else [_WHOLE]
    parts = []
    for flag, start, stop in zip(flags, [0, *[at + 4 for at in cuts]], [*cuts, len(record)], strict=True):
        parts += [_MAGIC, struct.pack("<I", flag << _LENGTH_BITS | stop - start), record[start:stop], bytes(-stop % 4)]
    return b"".join(parts)


def write_record(file: BinaryIO, record: bytes) -> None:
    file.write(framed(record))


class Pipe(io.RawIOBase):
    """An unbuffered pipe that reads as a file does: it waits for all that was asked for, and knows its position."""

    def __init__(self, pipe: BinaryIO, position: int) -> None:
        self._pipe, self._position = pipe, position

    def read(self, size: int = -1) -> bytes:
        parts = []
        while size > 0 and (part := self._pipe.read(min(size, _UNCHECKED))):
            parts.append(part)
            self._position += len(part)
            size -= len(part)
        return b"".join(parts)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (offset, whence) != (self._position, os.SEEK_SET):
            raise ValueError(f"a pipe can be read only in order, and this one is at byte {self._position}")
        return offset

    def close(self) -> None:
        self._pipe.close()
        super().close()


def _read(file: BinaryIO, length: int) -> bytes:
    if length > _UNCHECKED and file.seekable():
        here = file.tell()
        length = min(length, file.seek(0, os.SEEK_END) - file.seek(here))
    return file.read(length)


def read_record(file: BinaryIO) -> bytes | None:
    """The record at the file's position, or None at its end."""
    start = file.tell()
    parts: list[bytes] = []
    while (head := file.read(8)) or parts:
        flag, length = divmod(int.from_bytes(head[4:], "little"), 2**_LENGTH_BITS)
        if len(head) == 8 and (head[:4] != _MAGIC or flag not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST))):
            raise ValueError(f"no RecordIO record starts at byte {start}; the file or its index is damaged")
        parts.append(_read(file, length))
        if len(head) < 8 or len(parts[-1]) < length:
            raise ValueError(f"the file ends inside the record at byte {start}")
        file.read(-length % 4)
        if flag in (_WHOLE, _LAST):
            return _MAGIC.join(parts)
    return None


def index_name(name: str) -> str:
    return os.path.splitext(name)[0] + ".idx"


def write(path: files.Path, records: Iterable[tuple[int, bytes]]) -> None:
    """Save pairs of a key and a record, with their index."""
    entries: list[bytes] = []

    def save_records(name: str) -> None:
        with saving.replacing(name) as file:
            for key, record in records:
                entries.append(b"%d\t%d\n" % (key, file.tell()))
                write_record(file, record)

    def save_index(name: str) -> None:
        with saving.replacing(name) as file:
            file.writelines(entries)

    name = files.name_of(path)
    saving.together((name, save_records), (index_name(name), save_index))


def read_index(path: files.Path, key_type: Callable[[str], Any] = str) -> Iterator[tuple[Any, int]]:
    """Each line's key and offset."""
    for number, line in text.lines(path):
        # A key that was written before a tab may hold any other mark.
        if found := _TABBED_ENTRY.fullmatch(line) or (line[0] != "#" and _ENTRY.fullmatch(line.strip())):
            try:
                yield key_type(found[1]), int(found[2])
            except ValueError:
                raise text.at_line(path, number, f"the key {found[1][:60]!r} does not fit key_type") from None
        elif not line.startswith("#"):
            with files.naming(files.name_of(path)):
                raise ValueError(f"line {number} should be a key, a tab and a byte offset, but is {line[:60]!r}")


def _scan(held: HeldFile) -> Iterator[int]:
    with files.naming(held.name), held.reader() as file:
        start = 0
        while read_record(file) is not None:
            yield start
            start = file.tell()


class Records:
    """A file's records by position. Threads and forked processes may share them."""

    def __init__(self, path: files.Path, index: str | None = None) -> None:
        """`index` is by default the one beside the file, if that exists. With "", the file is read to find them."""
        self._name = os.path.abspath(files.name_of(path))
        with files.reading(self._name) as file:
            if not file.seekable():
                raise ValueError("a pipe cannot be read by position; save it as a file, or use recordio.MXRecordIO")
            if (head := file.read(files.HEAD)) and not head.startswith(_MAGIC):
                found = files.looks_like(head)
                raise ValueError("this is not a RecordIO file" + f": it looks like {found}" * bool(found))
        self._file = HeldFile(self._name)
        if index is None:
            index = beside if os.path.exists(beside := index_name(self._name)) else ""
        offsets = (offset for _, offset in read_index(index)) if index else _scan(self._file)
        self._offsets = numpy.fromiter(offsets, numpy.int64)
        if head and not len(self._offsets):
            with files.naming(index):
                raise ValueError("the index is empty and its RecordIO file is not; delete it to read every record")

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, position: int) -> bytes:
        offset = int(self._offsets[position])
        with files.naming(self._name), self._file.reader(offset) as file:
            if (record := read_record(file)) is None:
                raise ValueError(f"the file ends before byte {offset}, where its index puts record {position}")
            return record
