"""What every format needs of a file: an atomic save, errors that name it, and a guess at what it holds."""

import errno
import itertools
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ndgrad._core.scopes import Pushed, Stack
from ndgrad._errors import InvalidType, MXNetError, located

Path = str | bytes | os.PathLike

HEAD = 512  # the bytes that tell a format
PARAMS, SAFETENSORS, NPY, ZIP = "an MXNet array file", "a safetensors file", "a NumPy .npy file", "a zip archive"
PYTORCH = "a PyTorch checkpoint"
_postponed = Stack()  # for each `together` that this thread is in, pairs of a finished file and its target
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
    try:
        return os.fsdecode(path)
    except TypeError:
        raise InvalidType(f"a file name must be a str, bytes or a path, not {type(path).__name__}") from None


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Turns the faults of a file or of its contents into MXNetErrors that start with `name`."""
    try:
        yield
    except (OSError, ValueError, MemoryError, MXNetError) as error:
        raise located(error, name) from None


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """The open file, which may be a pipe."""
    name = name_of(path)
    with naming(name), open(name, "rb") as file:
        yield file


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only if the block ends well. A pipe is written directly."""
    name = name_of(path)
    with naming(name):
        target = os.path.realpath(name)
        try:
            old = os.stat(name)
        except FileNotFoundError:
            old = None
            if not os.path.basename(name):
                raise
        # /dev/fd/N can lead to a regular file that has no name to replace.
        direct = old is not None and not (stat.S_ISREG(old.st_mode) and os.path.exists(target))
        with open(name, "wb") if direct else _beside(target, old) as file:
            yield file


@contextmanager
def _beside(target: str, old: os.stat_result | None) -> Iterator[BinaryIO]:
    if old is not None and not os.access(target, os.W_OK):  # a rename would pass over the protection
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    temporary = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.tmp")
    mode = 0o666 if old is None else 0o600
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old is not None:
                _take_after(file.fileno(), old)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _rename([(temporary, target)])
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def _rename(pairs: list[tuple[str, str]]) -> None:
    if _postponed.entered:
        _postponed.entered[-1] += pairs
    else:
        list(itertools.starmap(os.replace, pairs))  # a Ctrl-C could cut a loop that is written in Python


def together(*saves: Callable[[], object]) -> None:
    """Call each, and replace no file until all have ended well, so that a checkpoint is never half new.

    It is no `with` block, as a Ctrl-C could skip the exit of one, and later saves would then wait for ever.
    """
    pairs: list[tuple[str, str]] = []
    try:
        with Pushed(_postponed, pairs):
            for save in saves:
                save()
        try:
            _rename(pairs)
        except OSError as error:
            raise located(error, error.filename2) from None
    except BaseException:
        for temporary, _ in pairs:
            with suppress(OSError):
                os.unlink(temporary)
        raise


def _take_after(descriptor: int, old: os.stat_result) -> None:
    """Each of group, owner and mode that this user may set and the file system can hold."""
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
