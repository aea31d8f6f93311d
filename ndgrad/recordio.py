"""Reading and writing RecordIO files, and the records that hold an image and its labels. See docs/io.md."""

import os as _os
import threading as _threading
from collections.abc import Callable as _Callable
from collections.abc import Iterable as _Iterable
from contextlib import suppress as _suppress
from typing import Any as _Any
from typing import BinaryIO as _BinaryIO
from typing import NamedTuple as _NamedTuple
from typing import cast as _cast

import numpy as _numpy

from ndgrad._base import checks as _checks
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._base.errors import Mismatch as _Mismatch
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._formats import files as _files
from ndgrad._formats import images as _images
from ndgrad._formats import recordio as _recordio

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]


class IRHeader(_NamedTuple):
    """What `pack` puts before a record's bytes. `flag` is the number of labels if `label` is an array, or else 0."""

    flag: int
    label: _Any
    id: int
    id2: int


def _bytes(data: _Any) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise _InvalidType(f"a record must be bytes, got {type(data).__name__}")
    return bytes(data)


def _cut_back(file: _BinaryIO, end: int) -> None:
    with _suppress(OSError):  # a pipe cannot
        file.truncate(file.seek(end))


def _append(file: _BinaryIO, end: int, data: bytes) -> int:
    """Write all of `data` or none, since half a record would spoil those after it. Returns the new end."""
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[file.write(rest) :]
        return end + len(data)
    except BaseException:
        _cut_back(file, end)
        raise


class MXRecordIO:
    """The RecordIO file `uri`, open to read with `flag="r"` or to write with `"w"`.

    A reader that is forked goes on from where it was, and one that is pickled starts again. A writer stays in its
    process. Each record is in the file when `write` returns, and none of it if `write` raises.
    Threads may share a reader or a writer.
    """

    def __init__(self, uri: _files.Path, flag: str) -> None:
        self.is_open = False
        self._locks: dict[int, _threading.RLock] = {}
        self.uri, self.flag = _files.name_of(uri), flag
        self.open()

    def open(self) -> None:
        """Open the file at its start, which empties it for a writer."""
        if self.flag not in ("r", "w"):
            raise _InvalidValue(f"flag must be 'r' or 'w', got {self.flag!r}")
        with self._lock():
            self.close()
            self.writable, self._path = self.flag == "w", _os.path.abspath(self.uri)
            self._sought = _threading.local()  # so that no other thread's call comes between a `seek` and its `read`
            self._attach(0)
            self.is_open = True

    def _attach(self, position: int) -> None:
        earlier = vars(self).get("_file")
        is_resumed = isinstance(earlier, _recordio.Pipe) and _files.can_be_read_once(self._path)
        taken = earlier.tell() if earlier and is_resumed else 0
        with _files.naming(self.uri):
            # A buffer would let a forked child move the parent's position, or write the parent's bytes again.
            self._file: _BinaryIO = open(self._path, "wb" if self.writable else "rb", buffering=0)  # noqa: SIM115
        if not self.writable and not self._file.seekable():
            self._file = _cast(_BinaryIO, _recordio.Pipe(self._file, taken))
        self.pid, self._position = _os.getpid(), position

    def _lock(self) -> "_threading.RLock":
        """One for each process, since a fork can copy a lock that another thread holds."""
        return self._locks.setdefault(_os.getpid(), _threading.RLock())

    def _usable(self, writing: bool) -> _BinaryIO:
        if not self.is_open:
            raise _Mismatch(f"{self.uri} is closed")
        if writing != self.writable:
            raise _Mismatch(f"{self.uri} is open for {'writing' if self.writable else 'reading'} only")
        if self.pid != _os.getpid():
            if writing:
                raise _Mismatch(f"{self.uri} can be written only by the process that opened it")
            self._file.close()
            self._attach(self._position)
        return self._file

    def close(self) -> None:
        with self._lock():
            if self.is_open:
                self.is_open = False
                self._file.close()

    def reset(self) -> None:
        """The same as `open`."""
        self.open()

    def write(self, buf: bytes) -> None:
        """Add a record."""
        with self._lock():
            file, record = self._usable(writing=True), _bytes(buf)
            with _files.naming(self.uri):
                self._position = _append(file, self._position, _recordio.framed(record))

    def read(self) -> bytes | None:
        """The next record, or None after the last."""
        with self._lock():
            file = self._usable(writing=False)
            self._position = vars(self._sought).pop("position", self._position)
            with _files.naming(self.uri):
                file.seek(self._position)
                record = _recordio.read_record(file)
                self._position = file.tell()
        return record

    def __enter__(self) -> "MXRecordIO":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        with _suppress(AttributeError):
            self.close()

    def __getstate__(self) -> dict[str, _Any]:
        if self.is_open and self.writable:
            raise _InvalidType(f"close {self.uri} before pickling or copying its writer, as the copy would empty it")
        return {name: value for name, value in vars(self).items() if name not in ("_file", "fidx", "_locks", "_sought")}

    def __setstate__(self, state: dict[str, _Any]) -> None:
        vars(self).update(state, _locks={}, _sought=_threading.local())
        if self.is_open:
            self._attach(0)


class MXIndexedRecordIO(MXRecordIO):
    """A RecordIO file with the index `idx_path`. `keys` lists its keys, made by `key_type`, and `idx` has offsets."""

    fidx: _BinaryIO | None = None

    def __init__(
        self, idx_path: _files.Path, uri: _files.Path, flag: str, key_type: _Callable[[_Any], _Any] = int
    ) -> None:
        self.idx_path, self.key_type = _files.name_of(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        with self._lock():
            if self.flag == "w":
                self._create_pair()
            else:
                super().open()
            entries = [] if self.writable else list(_recordio.read_index(self.idx_path, self.key_type))
            self.idx: dict[_Any, int] = dict(entries)
            self.keys: list[_Any] = [key for key, _ in entries]

    def _create_pair(self) -> None:
        """Neither file is emptied until both are open."""
        existed = _os.path.exists(self.idx_path)
        with _files.naming(self.idx_path):
            index = open(self.idx_path, "ab", buffering=0)  # noqa: SIM115
        try:
            super().open()
        except BaseException:
            index.close()
            if not existed:
                _os.unlink(_os.path.realpath(self.idx_path))
            raise
        _cut_back(index, 0)
        self.fidx, self._index_end = index, 0

    def close(self) -> None:
        super().close()
        if self.fidx is not None:
            self.fidx.close()

    def seek(self, idx: _Any) -> None:
        """Make the record with key `idx` the next to be read."""
        with self._lock():
            self._usable(writing=False)
            self._position = self._sought.position = self.idx[idx]

    def tell(self) -> int:
        """The offset of the next record."""
        return getattr(self._sought, "position", self._position)

    def read_idx(self, idx: _Any) -> bytes:
        """The record with key `idx`."""
        with self._lock():
            self.seek(idx)
            record = self.read()
        if record is None:
            raise _InvalidValue(f"{self.uri}: the file ends before byte {self.idx[idx]}, where its index puts {idx!r}")
        return record

    def write_idx(self, idx: _Any, buf: bytes) -> None:
        """Add a record with key `idx`."""
        key = self.key_type(idx)
        if any(mark in str(key) for mark in "\t\r\n"):
            raise _InvalidValue(f"a key cannot hold a tab or a line break, got {key!r}")
        with self._lock():
            offset = self.tell()
            self.write(buf)
            assert self.fidx is not None
            try:
                with _files.naming(self.idx_path):
                    self._index_end = _append(self.fidx, self._index_end, f"{key}\t{offset}\n".encode())
            except BaseException:
                _cut_back(self._file, offset)
                self._position = offset
                raise
            self.idx[key] = offset
            self.keys.append(key)


def pack(header: _Iterable[_Any], s: bytes) -> bytes:
    """A record of an `IRHeader` and the bytes `s`. The label is a number or an array, and is stored as float32.

    A whole number that float32 would round is refused.
    """
    _, label, *ids = IRHeader(*header)
    label = label.asnumpy() if isinstance(label, _NDArray) else label
    return _recordio.pack((0, label, *(_checks.whole("a record's id", each) for each in ids)), _bytes(s))


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header and the bytes of a record that `pack` made."""
    with _files.naming("unpack"):
        header, data = _recordio.unpack(_bytes(s))
    return IRHeader(*header), data


def _swap_red_and_blue(pixels: _numpy.ndarray) -> _numpy.ndarray:
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4):
        return pixels
    return _numpy.ascontiguousarray(pixels[..., [2, 1, 0, 3][: pixels.shape[2]]])


def pack_img(header: _Iterable[_Any], img: _Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """`pack` of an image that is grey, BGR or BGRA, as OpenCV holds it.

    `quality` is from 0 to 100 for `".jpg"`. For `".png"` it is the compression, where 9 or more is the most.
    """
    pixels = img.asnumpy() if isinstance(img, _NDArray) else _numpy.asarray(img)
    with _files.naming("pack_img"):
        data = _images.encode(_swap_red_and_blue(pixels), img_fmt, quality)
    return pack(header, data)


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, _numpy.ndarray]:
    """A record's header and pixels: BGR for `iscolor=1`, 2-d grey for 0, and as they were stored for -1."""
    if iscolor not in (-1, 0, 1):
        raise _InvalidValue(f"iscolor must be -1, 0 or 1, got {iscolor!r}")
    header, data = unpack(s)
    with _files.naming("unpack_img"):
        pixels = _images.decode_unchanged(data) if iscolor < 0 else _images.decode(data, bool(iscolor))
    return header, pixels[..., 0].copy() if pixels.shape[2] == 1 else _swap_red_and_blue(pixels)
