"""NumPy's .npz file: a zip archive of .npy members. Members named arr_0, arr_1 and so on are a list."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from ndgrad._base.machine import memory_limit
from ndgrad._formats import npy
from ndgrad._formats.elements import CHUNK, Arrays, Notes, by_name, read_array
from ndgrad._formats.files import PYTORCH, naming, wrong_format

_DICT = b"ndgrad 1: dict"  # the archive's comment, where the names alone would suggest a list
_BEST_DEFLATE = 1032  # no deflate stream expands further
_TRUSTED_RATIO = 4  # a member that claims to expand further is measured before memory is set aside for it
_LONGEST_NAME = 0xFFFF - len(".npy")


def _list_names(count: int) -> list[str]:
    return [f"arr_{at}" for at in range(count)]


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise ValueError(f"the zip archive is truncated or damaged ({str(error)[:200] or 'it ends early'})") from None


def _check_member(member: zipfile.ZipInfo, size: int) -> None:
    if member.flag_bits & 1:
        raise ValueError("it is encrypted")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"zip method {member.compress_type} is not supported, only stored and deflated members")
    if not 0 <= member.header_offset <= size - member.compress_size:
        raise ValueError(f"it claims {member.compress_size} bytes at {member.header_offset}, in a file of {size}")
    if member.file_size > member.compress_size * (_BEST_DEFLATE if member.compress_type else 1):
        raise ValueError(f"it claims {member.file_size} bytes, which its {member.compress_size} cannot hold")


def _members(archive: zipfile.ZipFile, size: int) -> list[zipfile.ZipInfo]:
    # Archivers add entries for folders, and macOS's for file attributes.
    members = [each for each in archive.infolist() if not each.filename.endswith("/")]
    members = [each for each in members if not (each.filename.startswith("__MACOSX/") and "/._" in each.filename)]
    if any(each.filename.endswith("/data.pkl") for each in members):
        raise wrong_format(PYTORCH)
    for member in members:
        with naming(f"member {member.filename!r}"):
            _check_member(member, size)
    if sum(each.compress_size for each in members) > size:
        raise ValueError("the zip archive is damaged: its members overlap")
    if (total := sum(each.file_size for each in members)) > memory_limit():
        raise MemoryError(f"its members claim {total} bytes, more than the {memory_limit()} of memory")
    return members


def _scan(archive: zipfile.ZipFile, member: zipfile.ZipInfo, notes: Notes) -> tuple[npy.Header, int]:
    with archive.open(member) as file:
        header = npy.read_header(file, member.file_size, notes)
        offset = file.tell()
        if header.end != member.file_size:  # the checksum is compared only at a member's end
            raise ValueError(f"it claims {member.file_size} bytes, but its array takes {header.end}")
        if member.file_size > _TRUSTED_RATIO * member.compress_size:
            found = offset + sum(map(len, iter(lambda: file.read(CHUNK), b"")))
            if found != member.file_size:
                raise ValueError(f"it claims {member.file_size} bytes, but holds {found}")
    return header, offset


def read(file: BinaryIO, size: int, notes: Notes) -> Arrays:
    with _unzipping(), zipfile.ZipFile(file) as archive:
        members, headers, arrays = _members(archive, size), [], []
        for member in members:
            with naming(f"member {member.filename!r}"), _unzipping():
                headers.append(_scan(archive, member, notes))
        for member, (header, offset) in zip(members, headers, strict=True):
            with naming(f"member {member.filename!r}"), _unzipping(), archive.open(member) as source:
                source.read(offset)
                arrays.append(read_array(source, header.kind, header.shape, header.fortran))
    named = by_name([each.filename.removesuffix(".npy") for each in members], arrays, notes)
    positions = _list_names(len(named))
    return [named[name] for name in positions] if archive.comment != _DICT and set(named) == set(positions) else named


def write(file: BinaryIO, data: Arrays) -> None:
    positions = _list_names(len(data))
    named = data if isinstance(data, dict) else dict(zip(positions, data, strict=True))
    for name in named:
        if len(name.encode()) > _LONGEST_NAME:
            raise ValueError(f"the name {name[:60]!r}... is longer than the {_LONGEST_NAME} bytes that .npz allows")
    with zipfile.ZipFile(file, "w") as archive:
        if isinstance(data, dict) and set(data) == set(positions):
            archive.comment = _DICT
        for name, array in named.items():
            # A bare ZipInfo has a fixed date, so the same arrays give the same bytes.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write(member, array)
