"""Text files as people save them: the encoding, the line ends, and the cells of a line."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from ndgrad._base.errors import located
from ndgrad._formats import files

LONGEST_LINE = 2**28
BYTE_ORDER_MARK = "\ufeff"
QUOTED = re.compile('"(?:[^"]|"")*"')
_UNDECODED = re.compile("[\udc80-\udcff]")
_CHUNK = 2**20


@contextmanager
def _opened(path: files.Path, encoding: str, source: BinaryIO | None) -> Iterator[TextIO]:
    name = files.name_of(path)
    with files.naming(name), source or open(name, "rb") as file:
        assert isinstance(file, io.BufferedReader)
        head = file.peek(files.HEAD)[: files.HEAD]
        if codecs.lookup(encoding).name == "utf-8":
            encoding = json.detect_encoding(head)
        found = files.looks_like(head)
        # Text can start as JSON, XML or a magic word does.
        binary = b"\0" in head or _UNDECODED.search(head[:8].decode("utf-8", "surrogateescape"))
        if found not in (None, "JSON", "HTML or XML") and binary:
            raise ValueError(f"this is not a text file: it looks like {found}")
        with io.TextIOWrapper(file, encoding, "surrogateescape") as text:
            yield text


def chunks(
    path: files.Path, encoding: str = "utf-8", source: BinaryIO | None = None
) -> Iterator[tuple[int, list[str]]]:
    """The lines, without their ends, about a million characters at a time; each list after its first line's number.

    UTF-16 and UTF-32 are recognised in place of UTF-8. Bytes that do not decode are kept as `os.fsdecode` keeps them.
    `source` is the file, if it is open already.
    """
    with _opened(path, encoding, source) as file:
        number = 1
        try:
            while block := file.read(_CHUNK):
                rest = file.readline(LONGEST_LINE)
                if number == 1:  # codecs such as utf-16-le leave the byte order mark in
                    block = block.removeprefix(BYTE_ORDER_MARK)
                lines = (block + rest).removesuffix("\n").split("\n")
                if len(rest) == LONGEST_LINE:
                    raise ValueError(f"line {number + len(lines) - 1} has over {LONGEST_LINE} characters")
                yield number, lines
                number += len(lines)
        except UnicodeError as error:
            raise ValueError(f"the text is damaged, at or after line {number}: {error}") from None


def lines(path: files.Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """The number and the text of each line that holds more than spaces and separators."""
    for first, chunk in chunks(path, encoding):
        yield from ((number, line) for number, line in enumerate(chunk, first) if not is_blank(line))


def is_blank(line: str) -> bool:
    return not line.strip(' \t,;"\xa0')


def is_decoded(line: str) -> bool:
    return line.isascii() or not _UNDECODED.search(line)


def separator(line: str) -> str | None:
    """What parts the cells of this line, or None for spaces. Those that a cell is least likely to hold come first."""
    bare = re.sub('"[^"]*"', "_", line).strip(" \t,;")
    if re.search(r",\s*\t|\t\s*,|;\s*\t|\t\s*;", bare):  # tabs that only line the columns up
        bare = bare.replace("\t", "")
    return next((mark for mark in "\t;|," if mark in bare), None)


def cells(line: str, mark: str | None) -> list[str]:
    """The cells, without their quotes and the spaces around them, and without the empty ones at the end."""
    if '"' in line:
        try:
            found = next(csv.reader([line if mark else line.strip()], delimiter=mark or " ", skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"a quoted cell cannot be read: {error}") from None
    else:
        found = line.split(mark)
    found = [cell.strip() for cell in found]
    while found and not found[-1]:
        found.pop()
    return found


def unquoted(cell: str) -> str:
    """The text of a cell that is quoted as a whole, as in CSV. Any other quote is a character like the rest."""
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def at_line(path: files.Path, number: int, cause: object) -> Exception:
    return located(ValueError(f"line {number}: {cause}"), files.name_of(path))
