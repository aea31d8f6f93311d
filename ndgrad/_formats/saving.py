"""Saves that change a file, or the files of a checkpoint, wholly or not at all."""

import errno
import os
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import BinaryIO, NamedTuple

from ndgrad._base.errors import located
from ndgrad._formats import overwriting, staging
from ndgrad._formats.files import Path, is_nameless, name_of, naming

Save = tuple[str, Callable[[str], object]]  # a file's name, and a function that saves to the name that it is given
_turns: dict[int, threading.RLock] = {}  # by process, since a fork can copy a lock that another thread holds


class _Finished(NamedTuple):
    name: str
    file: BinaryIO  # staged
    in_place: bool


class _Batch:
    """Finished saves that wait to be committed.

    An ExitStack that a Ctrl-C cuts short would keep their staged files open and locked until a garbage collection.
    """

    def __init__(self) -> None:
        self.finished: list[_Finished] = []
        self._held: list[AbstractContextManager[BinaryIO]] = []

    def hold(self, staged: AbstractContextManager[BinaryIO]) -> AbstractContextManager[BinaryIO]:
        """Put off the end of `staged` until `close`."""
        file = staged.__enter__()
        self._held.append(staged)
        return nullcontext(file)

    def close(self) -> None:
        while self._held:
            with suppress(OSError):  # closing a file that met a full disk reports that again
                self._held.pop().__exit__(None, None, None)


class _BatchedName(str):
    """A name that carries its batch. State of the thread would also catch the saves of a signal handler."""

    batch: _Batch | None = None


def _turn() -> "threading.RLock":
    """While one thread overwrites a file, a stand-in has its name, which another must not take for the file."""
    return _turns.setdefault(os.getpid(), threading.RLock())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, whose content `path` gets only if the block ends well. A pipe is written directly."""
    name = name_of(path)
    with naming(name):
        try:
            old = os.stat(name)
        except FileNotFoundError:
            old = None
            if not os.path.basename(name):
                raise
        if old is not None and not stat.S_ISREG(old.st_mode):
            with open(name, "wb") as pipe:
                yield pipe
            return
        if old is not None and not os.access(name, os.W_OK):  # a rename would pass over the protection
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        with _turn():
            in_place = old is not None and overwriting.is_needed(name)
        folder = os.path.dirname(os.path.realpath(name))
        if in_place and (is_nameless(name) or not os.access(folder, os.W_OK)):
            folder = tempfile.gettempdir()
        staging.sweep(folder)
        staged = staging.staged(folder, 0o666 if old is None else 0o600)
        batch = name.batch if isinstance(name, _BatchedName) else None
        with staged if batch is None else batch.hold(staged) as file:
            if old is not None:
                staging.copy_permissions(name, file)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if batch is None:
                _commit([_Finished(name, file, in_place)])
            else:
                batch.finished.append(_Finished(name, file, in_place))


def together(*saves: Save) -> None:
    """Call each, and change no file until all have ended well, so that a checkpoint is never half new."""
    batch = _Batch()
    try:
        for name, save in saves:
            batched = _BatchedName(name_of(name))
            try:
                batched.batch = batch
                save(batched)
            finally:
                batched.batch = None
        try:
            _commit(batch.finished)
        except OSError as error:
            raise located(error, error.filename2 or " or ".join(name for name, _ in saves)) from None
    finally:
        batch.close()


def _commit(saves: list[_Finished]) -> None:
    """Overwrites come first, as they can run out of room and can be undone."""
    renames = staging.Renames()
    renames.pairs += [(each.file.name, os.path.realpath(each.name)) for each in saves if not each.in_place]

    def finish(in_place: list[_Finished]) -> None:
        if not in_place:
            return renames.run()
        (name, new, _), *rest = in_place
        with open(name, "r+b", buffering=0) as old:
            if staging.claim(old):
                return overwriting.overwrite(old, new, renames, lambda: finish(rest))
        # Another save may hold the lock, and two in one file would mix.
        if is_nameless(name):
            raise OSError(errno.EBUSY, "the file is locked")
        renames.pairs.append((new.name, os.path.realpath(name)))
        return finish(rest)

    with _turn():
        finish([each for each in saves if each.in_place])
