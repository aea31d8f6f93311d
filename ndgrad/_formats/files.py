"""What every format needs of a file: its name, errors that give it, and a guess at what it holds."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO
from urllib.parse import unquote_to_bytes

from ndgrad._base.errors import InvalidType, InvalidValue, MXNetError, located

Path = str | bytes | os.PathLike

HEAD = 512  # the bytes that tell a format
PARAMS, SAFETENSORS, NPY, ZIP = "an MXNet array file", "a safetensors file", "a NumPy .npy file", "a zip archive"
PYTORCH = "a PyTorch checkpoint"
_SIGNATURES = [
    (rb"\Z", "an empty file"),
    (rb".{4}\0{4}\{", SAFETENSORS),  # first, as the length that it starts with can equal any magic number
    (rb"\x12\x01\0{6}", PARAMS),
    (rb"\x0a\x23\xd7\xce", "a RecordIO file"),
    (rb"\x93NUMPY", NPY),
    (rb"PK\x03\x04.{26}[^\0]*/data\.pklFB", PYTORCH),
    (rb"PK(\x03\x04|\x05\x06)", ZIP),
    (rb"\x80\x02\x8a\x0a", PYTORCH),
    (rb"\x80[\x02-\x05][\x95(\]}c]", "a pickle"),
    (rb"\x1f\x8b", "gzip data"),
    (rb"BZh[1-9]", "bzip2 data"),
    (rb"\xfd7zXZ", "xz data"),
    (rb"\x28\xb5\x2f\xfd", "Zstandard data"),
    (rb".{257}ustar", "a tar archive"),
    (rb"\x89HDF", "an HDF5 file"),
    (rb"GGUF", "a GGUF file"),
    (rb"version https://git-lfs", "a Git LFS pointer"),
    (rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z][ -~]{3}", "HTML or XML"),
    (rb"(\xef\xbb\xbf)?\s*[{\[][^\0]*\Z", "JSON"),
]


def looks_like(head: bytes) -> str | None:
    """A phrase for the format of a file that starts with `head`, if it is a known one."""
    return next((phrase for pattern, phrase in _SIGNATURES if re.match(pattern, head[:HEAD], re.DOTALL)), None)


def wrong_format(phrase: str | None) -> ValueError:
    """The error for a file that `looks_like` `phrase` and should have held arrays."""
    found = f"it looks like {phrase}" if phrase else "its first bytes are of no known format"
    advice = "; that is a pickle, which could run code, so save its tensors as safetensors" * (phrase == PYTORCH)
    return ValueError(f"this is not an MXNet array file, safetensors, .npz or .npy: {found}{advice}")


def name_of(path: Path) -> str:
    """The name that the system knows the file by. `path` may be a file:// URI."""
    try:
        name = os.fsdecode(path)
    except TypeError:
        raise InvalidType(f"a file name must be a str, bytes or a path, not {type(path).__name__}") from None
    if not name.startswith("file://"):
        return name
    host, slash, rest = name.removeprefix("file://").partition("/")
    if host not in ("", "localhost"):
        raise InvalidValue(f"{name}: a file URI needs a whole path on this machine, as in file:///folder/name")
    return os.fsdecode(unquote_to_bytes(os.fsencode(slash + rest)))


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Turns the faults of a file or of its contents into MXNetErrors that start with `name`."""
    try:
        yield
    except (OSError, ValueError, MemoryError, MXNetError) as error:
        raise located(error, name) from None


def is_nameless(name: str) -> bool:
    """/dev/fd/N can lead to a file or a pipe that is in no folder."""
    return not os.path.exists(os.path.realpath(name))


def can_be_read_once(name: str) -> bool:
    """Opening a named pipe again waits for a new writer, but any other pipe only goes on from where it was."""
    return os.path.exists(name) and stat.S_ISFIFO(os.stat(name).st_mode) and is_nameless(name)


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """The open file, which may be a pipe. A write to it meanwhile is an error, since the reader may have got a mix."""
    name = name_of(path)
    with naming(name), open(name, "rb") as file:
        before = os.fstat(file.fileno())
        yield file
        after = before if file.closed else os.fstat(file.fileno())
        if stat.S_ISREG(before.st_mode) and after.st_mtime_ns != before.st_mtime_ns:
            raise ValueError("it was written while it was being read; read it again")
