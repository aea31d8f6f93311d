"""`python -m ndgrad check`: what a program or a graph needs that ndgrad lacks."""

import os
import sys
import warnings
from collections.abc import Iterator

from ndgrad._base.errors import MXNetError
from ndgrad._formats import files, symbol_json
from ndgrad._switch.names import missing_names

MOST_SOURCE = 16 << 20  # bytes


def _files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    for folder, inner, names in os.walk(path):
        # Hidden folders and environments hold other people's code.
        inner[:] = sorted(x for x in inner if x[0] != "." and not os.path.exists(os.path.join(folder, x, "pyvenv.cfg")))
        yield from [os.path.join(folder, name) for name in sorted(names) if name.endswith((".py", "-symbol.json"))]


def _findings(path: str) -> list[str]:
    with files.reading(path) as file:
        head = file.read(files.HEAD)
        if path.endswith(".json"):
            symbol_json.check_start(head)
            return [f"{path}: {each}" for each in symbol_json.refusals(head + file.read())]
        if (kind := files.looks_like(head)) and head:
            raise ValueError(f"this is neither Python source nor a -symbol.json: it looks like {kind}")
        source = head + file.read(MOST_SOURCE)
        if len(source) > MOST_SOURCE:
            raise ValueError(f"source files are limited to {MOST_SOURCE >> 20} MiB")
        if b"\0" in source:
            raise ValueError("it holds zero bytes, so Python could not run it; if it is UTF-16, save it as UTF-8")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about the program's style
                return [f"{path}:{line}: {name}" for line, name in missing_names(source)]
        except SyntaxError as error:
            raise ValueError(f"line {error.lineno or 1} is not valid Python 3: {error.msg}") from None
        except RecursionError:
            raise ValueError("an expression is nested too deeply to read") from None


def check(paths: list[str]) -> int:
    """The exit status: 0 if nothing is missing, 1 if something is, and 2 if a file could not be read."""
    read = missing = failed = 0
    for path in [each for given in paths for each in _files(given)]:
        try:
            found = _findings(path)
        except MXNetError as error:
            failed += 1
            print(error, file=sys.stderr)
            continue
        read, missing = read + 1, missing + len(found)
        sys.stdout.writelines(f"{line}\n" for line in found)
    if not read and not failed:
        print(f"no .py or -symbol.json file is in {', '.join(paths)}", file=sys.stderr)
    elif read:
        print(f"{f'{missing} use(s) of what ndgrad lacks' if missing else 'Nothing is missing'} in {read} file(s).")
    return 2 if failed or not read else int(missing > 0)
