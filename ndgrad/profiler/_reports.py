"""What the profiler hands out: a Chrome trace, and totals as a table or as JSON."""

import contextlib
import json
import math
import os
from collections.abc import Iterator
from typing import Any

from ndgrad._base.errors import located, printable
from ndgrad._formats import files, saving

SORT_KEYS = "total", "avg", "min", "max", "count"
UNITS = dict(Time="ms", Memory="kB")
HELD = "Device Storage"  # the category of what all arrays hold after each operator, whose sum means nothing
_END = b"\n]}\n"


class TraceFile:
    """It is whole JSON after each addition, so it can be opened while the program runs."""

    def __init__(self, name: str) -> None:
        self.name = os.path.abspath(files.name_of(name))
        title = dict(name="process_name", ph="M", pid=os.getpid(), args=dict(name="ndgrad"))
        with saving.replacing(self.name) as file:
            file.write(b'{"displayTimeUnit": "ms", "traceEvents": [\n' + json.dumps(title).encode() + _END)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with open(self.name, "r+b") as file:
                yield file
        except OSError as error:
            raise located(error, self.name) from None

    def add(self, events: list[dict[str, Any]]) -> None:
        with self._opened() as file:
            file.seek(-len(_END), os.SEEK_END)
            file.write("".join(f",\n{json.dumps(each)}" for each in events).encode() + _END)


class Totals:
    """For each quantity of `UNITS`, category and name."""

    def __init__(self) -> None:
        self.rows: dict[tuple[str, str, str], dict[str, float]] = {}

    def add(self, quantity: str, category: str, name: str, value: float) -> None:
        row = self.rows.setdefault((quantity, category, name), dict(Count=0, Total=0, Min=math.inf, Max=-math.inf))
        row.update(Count=row["Count"] + 1, Total=row["Total"] + value)
        row.update(Min=min(row["Min"], value), Max=max(row["Max"], value), Avg=row["Total"] / row["Count"])

    def sections(self, sort_by: str, ascending: bool) -> dict[str, Any]:
        sections: dict[str, Any] = {quantity: {} for quantity in UNITS}
        ordered = sorted(self.rows.items(), key=lambda item: item[1][sort_by.title()], reverse=not ascending)
        for (quantity, category, name), row in ordered:
            shown = {key: each for key, each in row.items() if (category, key) != (HELD, "Total")}
            sections[quantity].setdefault(category, {})[name] = shown
        return sections


def table(sections: dict[str, Any]) -> str:
    lines = ["Profile Statistics:"]
    for quantity, unit in UNITS.items():
        for category, named in sorted(sections[quantity].items()):
            rows = {printable(name): row for name, row in named.items()}
            width, columns = max(map(len, ["Name", *rows])), [*next(iter(rows.values()))][1:]
            heading = f"{'Name':{width}} {'Count':>9}" + "".join(f"{f'{each} ({unit})':>16}" for each in columns)
            lines += ["", f"{printable(category)}: {quantity.lower()}", "=" * len(heading), heading]
            for name, row in rows.items():
                lines.append(f"{name:{width}} {row['Count']:9}" + "".join(f"{row[each]:16.4f}" for each in columns))
    return "\n".join(lines) + "\n"
