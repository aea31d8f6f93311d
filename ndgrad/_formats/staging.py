"""Hidden files that hold a save until it is whole, and the removal of those that killed processes left."""

import fcntl
import itertools
import os
import re
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

MARK = os.O_NONBLOCK  # does nothing to a regular file, and tells the descriptor of a staged one from a user's
_HOST = f"{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"
_HIDDEN = re.compile(r"\.ndgrad-([0-9a-f]{8})-[0-9a-f]{16}\.tmp")
_PATIENCE = 3600  # seconds without a write, after which another host's file counts as abandoned
_NAMES_PER_SAVE = 1000
_ACCESS_LIST = "system.posix_acl_access"
_sweeps_to_skip: dict[tuple[int, str], int] = {}  # by process and large folder


class Renames:
    """The last step of a save: `pairs` of a hidden name and the name that its file takes."""

    def __init__(self) -> None:
        self.pairs: list[tuple[str, str]] = []
        self.done: list[bool] = []  # gains an item once all are renamed

    def run(self) -> None:
        # One call renames all and notes the end, since a Ctrl-C could come between any two lines of Python.
        renaming: Iterator[bool] = filter(None, itertools.starmap(os.replace, self.pairs))  # yields nothing
        self.done.extend(itertools.chain(renaming, [True]))


def hidden_name(folder: str) -> str:
    return os.path.join(folder, f".ndgrad-{_HOST}-{os.urandom(8).hex()}.tmp")


def claim(file: BinaryIO) -> bool:
    """Lock the file until it is closed, unless another has. The lock ends with its process, however that ends."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # a file system without locks has no rival to report
        return not isinstance(error, BlockingIOError)
    return True


@contextmanager
def staged(folder: str, mode: int) -> Iterator[BinaryIO]:
    """A new hidden file, which is removed after the block unless that renames it."""
    while True:
        name = hidden_name(folder)
        try:
            with open(name, "x+b", opener=lambda name, flags: os.open(name, flags | MARK, mode)) as file:
                if claim(file) and os.path.exists(name):  # or else a sweep came before the lock
                    yield file
                    return
        finally:
            with suppress(OSError):
                os.unlink(name)


def sweep(folder: str) -> None:
    """Remove the hidden files that no living process has claimed."""
    key = os.getpid(), folder
    if skips := _sweeps_to_skip.pop(key, 0):
        _sweeps_to_skip[key] = skips - 1
        return
    with suppress(OSError):
        names = os.listdir(folder)
        if len(names) >= _NAMES_PER_SAVE:  # listing it for each save would make filling a folder quadratic
            _sweeps_to_skip[key] = len(names) // _NAMES_PER_SAVE
        for found in filter(None, map(_HIDDEN.fullmatch, names)):
            with suppress(OSError):
                _remove_if_abandoned(os.path.join(folder, found[0]), found[1])


def _remove_if_abandoned(name: str, host: str) -> None:
    # Some network file systems show a lock only on the host that took it.
    if host != _HOST and time.time() - os.lstat(name).st_mtime < _PATIENCE:
        return
    with open(name, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        os.unlink(name)


def copy_permissions(source: str, file: BinaryIO) -> None:
    """Each of group, owner, extended attributes and mode that this user may set and the file system can hold."""
    old, descriptor = os.stat(source), file.fileno()
    mode = stat.S_IMODE(old.st_mode)
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(descriptor, _ACCESS_LIST)  # the folder's default, which the old file may have dropped
        with suppress(OSError):
            for attribute in os.listxattr(source):
                try:
                    os.setxattr(descriptor, attribute, os.getxattr(source, attribute))
                except OSError:
                    if attribute == _ACCESS_LIST:  # these bits were the list's mask, and no right of the group
                        mode &= ~stat.S_IRWXG
    with suppress(OSError):
        os.fchmod(descriptor, mode)
