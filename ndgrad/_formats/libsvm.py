"""LibSVM text: each line has a label, and then `index:value` for the features that are not zero."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy

from ndgrad._formats import files, tables, text

# A query id may follow the label. No batch holds it.
_LINE = re.compile(r"\s*([^\s:]+)(?:\s+qid:\S+)?((?:\s+[0-9]{1,18}:[^\s:]+)*)\s*")


@dataclass
class Block:
    """Some lines. `indptr` points into `indices` and `values`, which its slices share."""

    labels: numpy.ndarray
    indptr: numpy.ndarray
    indices: numpy.ndarray
    values: numpy.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> "Block":
        start, stop, _ = rows.indices(len(self))
        return Block(self.labels[rows], self.indptr[start : stop + 1], self.indices, self.values)


def _malformed(line: str) -> ValueError:
    cells = line.split()
    if ":" in cells[0]:
        return ValueError(f"it starts with {cells[0][:40]!r}: each line needs a label, and a label takes no weight")
    wrong = next((x for x in cells[1:] if not re.fullmatch(r"([0-9]{1,18}|qid):[^:]+", x)), line.strip())
    return ValueError(f"it should be a label and then index:value pairs, but has {wrong[:40]!r}")


def _block(lines: list[str], width: int, dtype: Any) -> Block:
    labels, pairs = [], []
    for line in lines:
        if not (found := _LINE.fullmatch(line)):
            raise _malformed(line)
        labels.append(found[1])
        pairs.append(found[2])
    indptr = numpy.cumsum([0, *[each.count(":") for each in pairs]], dtype=numpy.int64)
    cells = "".join(pairs).replace(":", " ").split()
    indices = numpy.array(cells[::2], numpy.int64)
    if indices.size and indices.max() >= width:
        advice = "; indices count from 0, so a file that counts from 1 needs one more" * bool(indices.max() == width)
        raise ValueError(f"the index {indices.max()} is outside a shape of {width}{advice}")
    return Block(tables.numbers(labels, dtype), indptr, indices, tables.numbers(cells[1::2], dtype))


def read(width: int, dtype: Any, path: files.Path, source: BinaryIO | None = None) -> Iterator[Block]:
    """Blocks of lines whose indices are below `width`. A # starts a comment."""
    for first, chunk in text.chunks(path, source=source):
        bare = (line.removeprefix(text.BYTE_ORDER_MARK).partition("#")[0] for line in chunk)
        lines = {number: line for number, line in enumerate(bare, first) if not text.is_blank(line)}
        try:
            block = _block(list(lines.values()), width, dtype)
        except ValueError:
            for number, line in lines.items():
                try:
                    _block([line], width, dtype)
                except ValueError as error:
                    raise text.at_line(path, number, error) from None
            raise
        if lines:
            yield block
