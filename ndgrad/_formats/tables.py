"""Text files of numbers: CSV, lists of images with their labels, and word vectors."""

import contextlib
import itertools
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, BinaryIO

import numpy

from ndgrad._formats import files, identifiers, text

_COMMAS = re.compile(r"[-+]?[\d.]*\d(,\d+)+(\.\d+)?([eE][-+]?\d+)?")
_VECTOR_HEADER = re.compile(r'"?([0-9]{1,18})"?[ \t,;]+"?([0-9]{1,18})"?[ \t,;]*')


class _Rounded(ValueError):
    pass


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell


def _is_numeral(cell: str) -> bool:
    """Whether it is meant as a number, though `_number` may refuse its commas."""
    cell = text.unquoted(cell).replace("\N{MINUS SIGN}", "-")
    return _is_number(cell) or bool(_COMMAS.fullmatch(cell))


def _is_rounded_identifier(cell: str, dtype: Any) -> bool:
    """An identifier is written down to its units, unlike 1.23457e+08. Past float64's reach it is bare digits."""
    if not identifiers.counts_to(dtype) <= abs(float(cell)) < numpy.inf:
        return False
    exact = Decimal(cell)
    has_units = cell.strip(" +-").isdigit() or (abs(exact) <= identifiers.EXACT and int(exact.as_tuple().exponent) <= 0)
    return has_units and exact == int(exact) != float(dtype(float(cell)))


def _number(cell: str, column: int | None, dtype: Any) -> float:
    where = f"{'a value' if column is None else f'column {column}'} is {cell[:40]!r}"
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not cell:
        raise ValueError(f"column {column} is empty; write a number or nan there")
    if any(map(_COMMAS.fullmatch, cell.split())):
        raise ValueError(f"{where}: a decimal comma or thousands? Write numbers as 1234.5")
    if not _is_number(cell):
        raise ValueError(f"{where}, which is not a number; if the line is a header or a title, delete it")
    if numpy.dtype(dtype).kind == "f":
        with numpy.errstate(over="ignore"):
            if numpy.isinf(dtype(float(cell))) and "inf" not in cell.lower():
                raise ValueError(f"{where}, which is too large for {dtype.__name__}")
            if _is_rounded_identifier(cell, dtype):
                wide = "int64" if abs(float(cell)) >= identifiers.EXACT else "float64 or int64"
                raise _Rounded(f"{where}, a whole number that {dtype.__name__} would round; it needs {wide}")
        return float(cell)
    exact, limits = Decimal(cell), numpy.iinfo(dtype)
    if not exact.is_finite() or not limits.min <= exact <= limits.max or exact != int(exact):
        raise ValueError(f"{where}, which {dtype.__name__} cannot hold")
    return int(exact)


def _numbers(cells: list[str], dtype: Any, first_column: int = 1) -> list[float]:
    return [_number(cell, column, dtype) for column, cell in enumerate(cells, first_column)]


def _quickly(lines: list[str], mark: str | None, width: int, dtype: Any) -> numpy.ndarray | None:
    """NumPy's reading of the lines, unless anything about them needs a closer look."""
    lines = [line.rstrip(" \t" + (mark or "")) for line in lines]
    if not all(lines):
        return None
    try:
        values = numpy.loadtxt(lines, numpy.float64, comments=None, delimiter=mark, quotechar='"', ndmin=2)
    except (ValueError, TypeError):
        return None
    return _narrowed(values, dtype) if values.shape == (len(lines), width) else None


def _narrowed(values: numpy.ndarray, dtype: Any) -> numpy.ndarray | None:
    """float64 values in `dtype`, unless one of them needs a closer look."""
    with numpy.errstate(all="ignore"):
        narrowed = values.astype(dtype)
    if narrowed.dtype.kind == "f":
        too_large = numpy.isinf(narrowed).any() or (abs(values) >= identifiers.EXACT).any()
        sound = not too_large and identifiers.first_changed(values, dtype) is None
    else:
        sound = bool((narrowed == values).all() and abs(values).max(initial=0) < identifiers.EXACT)
    return narrowed if sound else None


def numbers(cells: list[str], dtype: Any) -> numpy.ndarray:
    """A vector, from cells that have no columns."""
    with contextlib.suppress(ValueError):
        if "_" not in "".join(cells) and (found := _narrowed(numpy.array(cells, numpy.float64), dtype)) is not None:
            return found
    return numpy.array([_number(cell, None, dtype) for cell in cells], dtype)


def _rows(
    path: files.Path, lines: dict[int, str], mark: str | None, width: int, dtype: Any, first_column: int = 1
) -> numpy.ndarray:
    """A row of `width` numbers for each of the numbered lines."""
    if (rows := _quickly(list(lines.values()), mark, width, dtype)) is not None:
        return rows
    found = []
    for number, line in lines.items():
        try:
            found.append(row := _numbers(text.cells(line, mark), dtype, first_column))
            if len(row) != width:
                commas = ", or are the commas decimal" * (mark == "," and "." not in line)
                advice = "is a cell missing or empty?" if len(row) < width else f"is there an extra column{commas}?"
                raise ValueError(f"it has {len(row)} numbers where {width} are expected; {advice}")
        except ValueError as error:
            raise text.at_line(path, number, error) from None
    return numpy.array(found, dtype)


def _data_lines(first: int, chunk: list[str]) -> dict[int, str]:
    """By number, the lines of a format whose lines start with a number. "# " starts a comment."""
    lines = (line.removeprefix(text.BYTE_ORDER_MARK) for line in chunk)  # each of several joined files may have one
    return {at: line for at, line in enumerate(lines, first) if not (text.is_blank(line) or line.startswith("# "))}


def read_csv(path: files.Path, width: int, dtype: Any, source: BinaryIO | None = None) -> Iterator[numpy.ndarray]:
    """Blocks of rows, each of `width` numbers. The first row decides the separator."""
    marks: list[str | None] = []
    for first, chunk in text.chunks(path, source=source):
        if first == 1 and re.fullmatch('"?sep=."?', chunk[0]):  # a note for Excel
            chunk[0] = ""
        if lines := _data_lines(first, chunk):
            marks = marks or [text.separator(next(iter(lines.values())))]
            yield _rows(path, lines, marks[0], width, dtype)


def _listed(line: str) -> list[str]:
    """The index, the labels and the file name. What follows the index parts them, as the name may hold any mark."""
    line = line.strip(" \t")
    found = re.match(r"[^\s,;]* *([\t,;])", line)
    if found and found[1] != "\t":
        return text.cells(line, found[1])
    if found:
        return [text.unquoted(cell) for cell in line.split("\t")]
    words = line.split()
    count = sum(1 for _ in itertools.takewhile(_is_numeral, words[:-1]))
    return [text.unquoted(cell) for cell in line.split(None, count)]


def read_list(path: files.Path) -> dict[int, tuple[numpy.ndarray, str]]:
    """The labels and the file name for each index in a `.lst` file.

    All labels are float32, or float64 if that would round a whole number among them.
    """
    entries: dict[int, tuple[numpy.ndarray, str]] = {}
    dtype: Any = numpy.float32
    for number, line in (each for chunk in text.chunks(path) for each in _data_lines(*chunk).items()):
        try:
            cells = _listed(line)
            if len(cells) < 3:
                raise ValueError(f"it should be an index, labels and a file name, but is {line[:60]!r}")
            key = int(_number(cells[0], 1, numpy.int64))
            try:
                labels = _numbers(cells[1:-1], dtype, 2)
            except _Rounded:
                labels = _numbers(cells[1:-1], dtype := numpy.float64, 2)
            if key in entries:
                raise ValueError(f"the index {key} is used twice")
        except ValueError as error:
            raise text.at_line(path, number, error) from None
        entries[key] = numpy.array(labels), cells[-1]
    return {key: (row.astype(dtype), name) for key, (row, name) in entries.items()}


def _token_and_rest(line: str, mark: str) -> tuple[str, str]:
    """The token is all that comes before the first mark, and may be the mark itself."""
    is_csv = mark in (",", ";")
    # Outside CSV a quote is part of the token, unless the numbers are quoted too.
    may_be_quoted = is_csv or line.rstrip().endswith('"')
    if may_be_quoted and (quoted := text.QUOTED.match(line)) and line.startswith(mark, quoted.end()):
        return text.unquoted(quoted[0]), line[quoted.end() + len(mark) :]
    if mark == " " and line[0] == " " and not _is_number(line.lstrip(" ").partition(" ")[0]):
        line = line.lstrip(" ")  # an indent
    end = line.find(mark, len(mark) if line.startswith(mark * 2) else 0)
    if end < 0:
        return line, ""
    token, rest = line[:end], line[end + len(mark) :]
    if is_csv and rest.startswith(" "):  # every cell is padded
        token = token.strip(" ") or token
    return token, rest if len(mark) == 1 else rest.replace(mark, ",")


def _between_numbers(mark: str, rest: str) -> str | None:
    """The separator of the numbers that follow a token and its mark, or None for spaces."""
    if mark == " " or (mark == "\t" and "\t" not in rest.rstrip()):
        return None
    return mark if len(mark) == 1 else ","


def _vector_layout(line: str, given: str) -> tuple[str, str | None, int]:
    """The mark after a line's token, the one between its numbers, and their count. The given mark is tried first."""

    def after(mark: str) -> list[str]:
        rest = _token_and_rest(line, mark)[1]
        return text.cells(rest, _between_numbers(mark, rest))

    marks = [given, "\t", ";", ",", " "]
    if given == " " and re.match(r"[^ \t]+\t", line):  # or "cat<tab>1 2" would be the token "cat<tab>1"
        marks.insert(0, "\t")
    mark = next((each for each in marks if after(each) and all(map(_is_numeral, after(each)))), None)
    # With no mark that fits, the one that is there leads to the best error.
    mark = mark or next((each for each in marks if each in line.strip()), given)
    return mark, _between_numbers(mark, _token_and_rest(line, mark)[1]), max(len(after(mark)), 1)


def read_vectors(path: files.Path, mark: str, encoding: str) -> Iterator[tuple[dict[int, str], numpy.ndarray]]:
    """Blocks of tokens by line number, with their vectors. A first line may give the count and the length."""
    width = count = promised = 0
    between = None
    for first, chunk in text.chunks(path, encoding):
        lines = {at: line for at, line in enumerate(chunk, first) if not text.is_blank(line)}
        if not width and lines:
            top, *others = itertools.islice(lines, 2)
            header = _VECTOR_HEADER.fullmatch(lines[top])
            mark, between, width = _vector_layout(lines[others[0] if header and others else top], mark)
            if header and others and (width > 1 or header[2] == "1"):
                del lines[top]
                promised = int(header[1])
                if int(header[2]) != width:
                    cause = f"it has {width} numbers, but the header says {header[2]}"
                    raise text.at_line(path, others[0], cause)
        tokens = {}
        for at, line in lines.items():
            if not text.is_decoded(line):
                raise text.at_line(path, at, f"it is not {encoding} text; convert the file, or give its `encoding`")
            tokens[at], lines[at] = _token_and_rest(line, mark)
        if lines:
            count += len(lines)
            yield tokens, _rows(path, lines, between, width, numpy.float32, 2)
    if count < promised:
        warnings.warn(f"{files.name_of(path)} has {count} vectors, but its header says {promised}", stacklevel=2)
