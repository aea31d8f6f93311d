"""Saving into a file that a rename must not or cannot replace, with a copy of its old content to go back to."""

import fcntl
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from ndgrad._formats import staging
from ndgrad._formats.files import is_nameless
from ndgrad._formats.staging import Renames

_CHUNK = 1 << 20
_HEAD = 512  # enough to hold any format's magic number
_CLOCK_TICK = 0.02  # seconds within which two writes may leave one time on a file


def is_needed(name: str) -> bool:
    """Whether a rename would fail, or hide the save from a handle that waits for it.

    A handle that only reads a file with content does not count: it may be a load that is under way.
    """
    status = os.stat(name)
    return not status.st_size or is_nameless(name) or _is_open_for_writing(status) or _is_mounted(name)


def _is_open_for_writing(status: os.stat_result) -> bool:
    with suppress(FileNotFoundError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # closed since it was listed
                if os.path.samestat(os.fstat(descriptor), status):
                    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
                    if flags & (os.O_WRONLY | os.O_RDWR) and not flags & staging.MARK:
                        return True
    return False


def _is_mounted(name: str) -> bool:
    """`os.path.ismount` misses a file that is bound from the same file system."""
    escaped = re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % ord(found[0]), os.fsencode(os.path.realpath(name)))
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        return any(line.split(b" ")[4] == escaped for line in mounts)
    return False


def _write_at(file: BinaryIO, offset: int, data: bytes) -> None:
    while data:
        count = os.pwrite(file.fileno(), data, offset)
        offset, data = offset + count, data[count:]


def _copy(source: BinaryIO, target: BinaryIO) -> None:
    """The head comes last, so that half a copy is refused by its reader and never passes for a whole file."""
    size, head = os.fstat(source.fileno()).st_size, os.pread(source.fileno(), _HEAD, 0)
    _write_at(target, 0, bytes(len(head)))
    for offset in range(len(head), size, _CHUNK):
        _write_at(target, offset, os.pread(source.fileno(), _CHUNK, offset))
    os.ftruncate(target.fileno(), size)
    _write_at(target, 0, head)
    os.fsync(target.fileno())


def _outwait_clock(file: BinaryIO) -> None:
    """So that a load that is under way can tell by the file's time that it was written."""
    status = os.fstat(file.fileno())
    if status.st_size and abs(time.time() - status.st_mtime) < _CLOCK_TICK:
        time.sleep(_CLOCK_TICK)


def overwrite(file: BinaryIO, new: BinaryIO, renames: Renames, commit: Callable[[], None]) -> None:
    """Give `file` the content of the staged file `new` and call `commit`. Undo it unless that has run `renames`.

    Meanwhile a backup stands in under the file's name, so that the name has whole content even after a kill.
    This is no `with` block, as a Ctrl-C could skip the exit of one.
    """
    folder, target = os.path.dirname(new.name), os.path.realpath(file.name)
    aside = staging.hidden_name(folder)
    with staging.staged(folder, 0o600) as backup:
        staging.copy_permissions(file.name, backup)
        _copy(file, backup)
        try:
            with suppress(OSError):  # a mounted file can have no stand-in
                os.link(target, aside)
                os.replace(backup.name, target)
                renames.pairs.append((aside, target))
            _outwait_clock(file)
            _copy(new, file)
            commit()
        except BaseException:
            if not renames.done:
                _restore(file, backup)
                if _has_name(backup, target):  # a signal handler's save may have taken the name since
                    os.replace(aside, target)
            raise
        finally:
            with suppress(OSError):
                os.unlink(aside)


def _restore(file: BinaryIO, backup: BinaryIO) -> None:
    try:
        _copy(backup, file)
    except BaseException:
        with suppress(FileNotFoundError):  # it stands in, and stays there
            os.replace(backup.name, f"{backup.name}.old")  # the only copy now, so out of a sweep's reach
        raise


def _has_name(file: BinaryIO, name: str) -> bool:
    return os.path.exists(name) and os.path.samestat(os.fstat(file.fileno()), os.stat(name))
