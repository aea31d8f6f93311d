"""Files that stay readable when their name is deleted or given to another."""

import io
import os
import weakref
from typing import Any

from ndgrad._formats import files


class HeldFile:
    """Threads and forked processes may share one. A pickled one opens its name again."""

    def __init__(self, name: str) -> None:
        with files.naming(name):
            self.name, self.descriptor = name, os.open(name, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldFile, (self.name,)

    def reader(self, offset: int = 0) -> io.BufferedReader:
        return io.BufferedReader(_Cursor(self, offset))


class _Cursor(io.RawIOBase):
    """It keeps its own offset, as forked processes share the descriptor's."""

    def __init__(self, file: HeldFile, offset: int) -> None:
        self._file, self._offset = file, offset

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self._offset if whence == os.SEEK_CUR else os.fstat(self._file.descriptor).st_size
        self._offset = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._file.descriptor, [buffer], self._offset)
        self._offset += count
        return count
