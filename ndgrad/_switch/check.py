"""`python -m ndgrad check`: what a program or a graph needs that ndgrad lacks."""

import os
import sys
import textwrap
import warnings
from collections.abc import Iterator

from ndgrad._base.errors import MXNetError
from ndgrad._formats import files, symbol_json
from ndgrad._switch.names import Reading, read_source

MOST_SOURCE = 16 << 20  # bytes


def _files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    for folder, inner, names in os.walk(path):
        # Hidden folders and environments hold other people's code.
        inner[:] = sorted(x for x in inner if x[0] != "." and not os.path.exists(os.path.join(folder, x, "pyvenv.cfg")))
        yield from [os.path.join(folder, name) for name in sorted(names) if name.endswith((".py", "-symbol.json"))]


def _findings(path: str) -> list[str] | Reading:
    """The faults of a graph, or what a program uses."""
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
                return read_source(source)
        except SyntaxError as error:
            raise ValueError(f"line {error.lineno or 1} is not valid Python 3: {error.msg}") from None
        except RecursionError:
            raise ValueError("an expression is nested too deeply to read") from None


def _unseen(programs: dict[str, Reading]) -> list[str]:
    """What reading these files cannot show."""
    own = {os.path.splitext(part)[0] for path in programs for part in os.path.abspath(path).split(os.sep)}
    imported = {name for each in programs.values() for name in each.imported}
    libraries = sorted(imported - own - sys.stdlib_module_names - {"", "mxnet", "ndgrad", "numpy"})
    computed = [f"{path}:{line}" for path, each in programs.items() for line in sorted(each.computed)]
    unseen = [
        "values that are computed or come from options, and arguments that are refused only for some arrays",
        "most members and arguments of an object whose class the source does not show",
        "what NumPy 1 did otherwise, such as arrays of ragged lists and copy=False; NumPy 1.23 has those",
        "notebooks",
    ]
    unseen += [f"the names that getattr looks up at {', '.join(computed)}"] * bool(computed)
    return unseen + [f"the code of {', '.join(libraries)}; check any that uses MXNet by its folder"] * bool(libraries)


def check(paths: list[str]) -> int:
    """The exit status: 0 if nothing is missing, 1 if something is, and 2 if a file could not be read."""
    read, failed = dict[str, list[str] | Reading](), 0
    for path in [each for given in paths for each in _files(given)]:
        try:
            read[path] = _findings(path)
        except MXNetError as error:
            failed += 1
            print(error, file=sys.stderr)
    programs = {path: each for path, each in read.items() if isinstance(each, Reading)}
    project, missing = list(programs.values()), []
    for path, each in read.items():
        missing += each if isinstance(each, list) else [f"{path}:{at}: {name}" for at, name in each.missing(project)]
    sys.stdout.writelines(f"{line}\n" for line in missing)
    if not read and not failed:
        print(f"no .py or -symbol.json file is in {', '.join(paths)}", file=sys.stderr)
    elif missing:
        print(f"{len(missing)} use(s) of what ndgrad lacks in {len(read)} file(s).")
    elif read:
        print(f"Nothing is missing in {len(read)} file(s){', as far as reading them shows' * bool(programs)}.")
    if programs:
        print("Only a run is sure, since check cannot see:")
        for limit in _unseen(programs):
            print(textwrap.fill(limit, 120, initial_indent="- ", subsequent_indent="  "))
    return 2 if failed or not read else int(bool(missing))
