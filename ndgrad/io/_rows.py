"""The rows of text files, read a block at a time."""

import os
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from ndgrad._base.errors import InvalidValue
from ndgrad._formats import files
from ndgrad._formats.held import HeldFile

_MOST_HELD = 64  # files kept open; a folder can have more than a process may open


def _files(path: str) -> list[str]:
    if os.path.isdir(path):
        found = [os.path.join(path, name) for name in sorted(os.listdir(path)) if name[0] not in "._"]
        return [os.path.abspath(each) for each in found if os.path.isfile(each)]
    if ";" in path and not os.path.exists(path):
        return [name for each in path.split(";") if each for name in _files(each)]
    return [os.path.abspath(path)]


class Rows:
    """The rows of some files, of which only a block is in memory. `blocks(name, file)` reads one file."""

    def __init__(self, path: files.Path, blocks: Callable[[str, BinaryIO | None], Iterator[Any]]) -> None:
        self.name, self._blocks_in = files.name_of(path), blocks
        self._files = _files(self.name)
        self._held = {name: HeldFile(name) for name in self._files[:_MOST_HELD] if os.path.isfile(name)}
        self._opened: set[str] = set()

    def _read(self) -> Iterator[Any]:
        for name in self._files:
            if name in self._opened and files.can_be_read_once(name):
                advice = "save it as a file, or give round_batch=False if only the last batch is short"
                raise InvalidValue(f"{name}: a pipe cannot be read again; {advice}")
            self._opened.add(name)
            source = self._held[name].reader() if name in self._held else None
            yield from self._blocks_in(name, source)

    def rewind(self) -> None:
        self._blocks = self._read()
        self._block: Any = ()
        self.taken = 0
        self._fault: Exception | None = None

    def ready(self) -> int:
        """How many rows can be taken now, which is 0 only at the end."""
        if self._fault:  # the rows after it must not pass for an ordinary end
            raise self._fault
        if not len(self._block):
            try:
                self._block = next(self._blocks, self._block)
            except Exception as error:
                self._fault = error
                raise
        return len(self._block)

    def take(self, count: int) -> Any:
        rows, self._block = self._block[:count], self._block[count:]
        self.taken += count
        return rows


def ready_in_both(data: Rows, labels: Rows | None) -> int:
    if labels and bool(data.ready()) != bool(labels.ready()):
        short, long = (labels, data) if data.ready() else (data, labels)
        raise InvalidValue(f"{short.name} ends after {short.taken} rows, but {long.name} has more")
    return min(data.ready(), (labels or data).ready())
