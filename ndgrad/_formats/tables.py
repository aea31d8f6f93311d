"""Text files of numbers: CSV, lists of images with their labels, and word vectors."""

import itertools
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy

from ndgrad._formats import files, identifiers, text

_COMMAS = re.compile(r"[-+]?[\d.]*\d(,\d+)+(\.\d+)?([eE][-+]?\d+)?")


class _Rounded(ValueError):
    pass


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell


def _is_rounded_identifier(cell: str, dtype: Any) -> bool:
    """An identifier is written down to its units, unlike 1.23457e+08. Past float64's reach it is bare digits."""
    if not identifiers.counts_to(dtype) <= abs(float(cell)) < numpy.inf:
        return False
    exact = Decimal(cell)
    has_units = cell.strip(" +-").isdigit() or (abs(exact) <= identifiers.EXACT and int(exact.as_tuple().exponent) <= 0)
    return has_units and exact == int(exact) != float(dtype(float(cell)))


def _number(cell: str, column: int, dtype: Any) -> float:
    where = f"column {column} is {cell[:40]!r}"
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
    with numpy.errstate(all="ignore"):
        narrowed = values.astype(dtype)
    if narrowed.dtype.kind == "f":
        too_large = numpy.isinf(narrowed).any() or (abs(values) >= identifiers.EXACT).any()
        sound = not too_large and identifiers.first_changed(values, dtype) is None
    else:
        sound = bool((narrowed == values).all() and abs(values).max() < identifiers.EXACT)
    return narrowed if sound and values.shape == (len(lines), width) else None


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


def read_csv(path: files.Path, width: int, dtype: Any) -> Iterator[numpy.ndarray]:
    """Blocks of rows, each of `width` numbers. The first row decides the separator, and "# " starts a comment."""
    marks: list[str | None] = []
    for first, chunk in text.chunks(path):
        if first == 1 and re.fullmatch('"?sep=."?', chunk[0]):  # a note for Excel
            chunk[0] = ""
        if lines := {at: x for at, x in enumerate(chunk, first) if not (text.is_blank(x) or x.startswith("# "))}:
            marks = marks or [text.separator(next(iter(lines.values())))]
            yield _rows(path, lines, marks[0], width, dtype)


def _listed(line: str) -> list[str]:
    """The mark after the index parts the cells, as a file's name may hold any other."""
    found = re.match(r'\s*"?[^\s,;|"]*"? *([\t,;|])', line)
    mark = "\t" if "\t" in line.strip() and not (found and found[1] != "\t") else found and found[1]
    if mark or '"' in line:
        return text.cells(line.lstrip(), mark)
    words = line.split()
    count = sum(1 for _ in itertools.takewhile(lambda x: _is_number(x) or _COMMAS.fullmatch(x), words[:-1]))
    return line.strip().split(None, count)


def read_list(path: files.Path) -> dict[int, tuple[numpy.ndarray, str]]:
    """The labels and the file name for each index in a `.lst` file.

    All labels are float32, or float64 if that would round a whole number among them.
    """
    entries: dict[int, tuple[numpy.ndarray, str]] = {}
    dtype: Any = numpy.float32
    for number, line in text.lines(path):
        if line.startswith("# "):
            continue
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
    # Between spaces, quotes are tokens like any other, unless the numbers have them too.
    quoting = line[0] == '"' and (mark in ",;" or line.rstrip().endswith('"'))
    if quoting and (found := re.match(r'"((?:[^"]|"")+)"' + re.escape(mark), line)):
        return found[1].replace('""', '"'), line[found.end() :]
    line = line if line.startswith(mark * 2) or _is_number(line.lstrip().partition(mark)[0]) else line.lstrip(" ")
    end = line.find(mark, 1 if mark.strip() else 0)  # the token may be the mark itself
    if end < 0:
        return line, ""
    rest = line[end + len(mark) :]
    return line[:end].strip(" ") or line[:end], rest if len(mark) == 1 else rest.replace(mark, ",")


def _between_numbers(mark: str) -> str | None:
    return None if mark == " " else mark if len(mark) == 1 else ","


def _vector_layout(line: str, preferred: str) -> tuple[str, int]:
    """The mark between a line's cells, and how many follow the token."""
    marks = [mark for mark in (preferred, "\t", ";", ",", " ") if mark in line.strip()] or [preferred]
    split = [(mark, text.cells(_token_and_rest(line, mark)[1], _between_numbers(mark))) for mark in marks]
    if preferred == " " and re.match(r"[^ \t]+\t", line):
        split.sort(key=lambda each: each[0] != "\t")
    if any(cells and all(map(_COMMAS.fullmatch, cells)) for mark, cells in split if mark == preferred):
        del split[1:]
    mark, cells = next((each for each in split if each[1] and all(map(_is_number, each[1]))), split[0])
    return mark, max(len(cells), 1)


def read_vectors(path: files.Path, mark: str, encoding: str) -> Iterator[tuple[dict[int, str], numpy.ndarray]]:
    """Blocks of tokens by line number, with their vectors. A first line may give the count and the length."""
    width = count = promised = 0
    for first, chunk in text.chunks(path, encoding):
        lines = {at: line for at, line in enumerate(chunk, first) if not text.is_blank(line)}
        if not width and lines:
            top, *others = itertools.islice(lines, 2)
            header = re.fullmatch(r"\W*(\d{1,18})[\s,;|\"]+(\d{1,18})\W*", lines[top])
            mark, width = _vector_layout(lines[others[0] if header and others else top], mark)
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
            yield tokens, _rows(path, lines, _between_numbers(mark), width, numpy.float32, 2)
    if count < promised:
        warnings.warn(f"{files.name_of(path)} has {count} vectors, but its header says {promised}", stacklevel=2)
