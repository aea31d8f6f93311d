"""Statistics of the arrays inside an executor."""

import logging as _logging
import math as _math
import re as _re
from collections.abc import Callable as _Callable
from typing import Any as _Any

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.checks import whole as _whole
from ndgrad._core.array import NDArray as _NDArray
from ndgrad.symbol._executor import Executor as _Executor

__all__ = ["Monitor"]


def _root_mean_square(array: _NDArray) -> _NDArray:
    floats = array.as_nd_ndarray().astype("float64" if array._type.__name__ == "float64" else "float32")
    return floats.norm() / _math.sqrt(array.size or 1)


def _text(statistic: _Any) -> str:
    if isinstance(statistic, list | tuple):
        return "".join(map(_text, statistic))
    if isinstance(statistic, _NDArray):
        statistic = statistic.asnumpy()[0] if statistic.shape == (1,) else statistic.asnumpy()
    return f"{statistic!s}\t"


class Monitor:
    """Every `interval` batches, takes `stat_func` of the arrays whose names start with a match of `pattern`.

    They are each operator's outputs, with `monitor_all` its inputs, and the arguments and auxiliary states.
    The default is the root mean square. Only the watched batches run uncompiled.
    """

    def __init__(
        self, interval: int, stat_func: _Callable[[_NDArray], _Any] | None = None, pattern: str = ".*",
        sort: bool = False, monitor_all: bool = False,
    ) -> None:  # fmt: skip
        self.interval, self.stat_func = _whole("interval", interval, 1), stat_func or _root_mean_square
        self.re_prog, self.sort, self.monitor_all = _re.compile(pattern), sort, monitor_all
        self.activated, self.step = False, 0
        self.exes: list[_Executor] = []
        self.queue: list[tuple[int, str, _Any]] = []

    def _take(self, name: str, array: _NDArray) -> None:
        if self.re_prog.match(name):
            self.queue.append((self.step, name, self.stat_func(array)))

    def stat_helper(self, name: bytes, array: _NDArray) -> None:
        """The callback for an executor."""
        if self.activated:
            self._take(name.decode(), array)

    def _activate(self, activated: bool) -> None:
        self.activated = activated
        for each in self.exes:
            each._monitor = (self.stat_helper, self.monitor_all) if activated else None

    def install(self, exe: _Executor) -> None:
        """Watch one more executor."""
        if exe not in self.exes:
            self.exes.append(exe)
        self._activate(self.activated)

    def _uninstall(self, exe: _Executor) -> None:
        if exe in self.exes:
            self.exes.remove(exe)
            exe._monitor = None

    def tic(self) -> None:
        """Call this before each batch."""
        if self.step % self.interval == 0:
            self.queue = []
            self._activate(True)
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call this after it. Gives the batch's number, a name and a text for each array, if the batch was watched."""
        if not self.activated:
            return []
        self._activate(False)
        for each in self.exes:
            for name, array in (each.arg_dict | each.aux_dict).items():
                self._take(name, array)
        taken, self.queue = self.queue, []
        lines = [(step, name, _text(statistic)) for step, name, statistic in taken]
        return sorted(lines, key=lambda line: line[1]) if self.sort else lines

    def toc_print(self) -> None:
        """Log what `toc` gives."""
        for line in self.toc():
            _logging.info("Batch: %7d %-30s %s", *line)


_borrow(globals(), "NDArray ndarray", starred=True)
