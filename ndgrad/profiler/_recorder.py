"""Times each operator of every thread, and counts the memory that it takes."""

import atexit
import dataclasses
import os
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.device import OPENED
from ndgrad._core.storage import bytes_taken, memory_stats
from ndgrad._core.watch import Call, Site, Watcher, watch_every_thread
from ndgrad.profiler._reports import HELD, Totals, TraceFile


@dataclasses.dataclass
class Config:
    filename: str = "profile.json"
    symbolic: bool = True
    imperative: bool = True
    memory: bool = True
    continuous_dump: bool = True
    dump_period: float = 1.0
    aggregate_stats: bool = True


@dataclasses.dataclass
class _Span:
    site: Site
    name: str
    start: float
    length: float
    nbytes: int


def now() -> float:
    """In microseconds, once every GPU has caught up."""
    for each in list(OPENED.values()):
        each.synchronize()
    return time.perf_counter() * 1e6


class Recorder(Watcher):
    def __init__(self) -> None:
        self.config, self.totals, self.lock = Config(), Totals(), threading.RLock()
        self.running = self.active = False  # it is not active while it is paused
        self.events: list[dict[str, Any]] = []  # those that are not in the file yet
        self.file: TraceFile | None = None
        self.written = 0.0
        self.unfinished: dict[int, _Span] = {}  # by thread: the backward pass of an operator, which has several steps

    def switch(self, running: bool, active: bool) -> None:
        with self.lock:
            self.settle()
            if self.config.continuous_dump and running and not self.running:
                self.write()  # a bad name is refused now
            elif self.running:
                self._write_if_continuous()
            self.running, self.active, self.opens_graphs = running, active, self.config.symbolic
            watch_every_thread(*[self] * active)

    def write(self) -> None:
        with self.lock:
            if self.file is None or not os.path.exists(self.file.name):
                self.file = TraceFile(self.file.name if self.file else self.config.filename)
            self.file.add(self.events)
            self.events, self.written = [], time.monotonic()

    def _write_if_continuous(self) -> None:
        """A full disk must not stop the program that is being profiled."""
        try:
            if self.config.continuous_dump:
                self.write()
        except OSError as error:
            self.config.continuous_dump = False
            warnings.warn(f"the profiler keeps its trace in memory until dump(): {error}", RuntimeWarning, stacklevel=2)

    def add(self, phase: str, category: str, name: str, start: float, thread: int = 0, **fields: Any) -> None:
        """An event of the trace. Those with a duration are added up too."""
        where = dict(pid=os.getpid(), tid=thread or threading.get_native_id())
        with self.lock:
            self.events.append(dict(name=name, cat=category, ph=phase, ts=start, **where, **fields))
            if "dur" in fields:
                self.totals.add("Time", category, name, fields["dur"] / 1000)
            if time.monotonic() - self.written > self.config.dump_period:
                self._write_if_continuous()

    def settle(self) -> None:
        with self.lock:
            for thread in list(self.unfinished):
                self._finish(thread)

    def _finish(self, thread: int) -> None:
        if span := self.unfinished.pop(thread, None):
            self._add_span(span, thread)

    def _add_span(self, span: _Span, thread: int) -> None:
        args: dict[str, Any] = dict(node=span.site.node[0]) if span.site.node else {}
        args |= dict(line="{}:{}".format(*span.site.place)) if span.site.place else {}
        if self.config.memory:
            args["bytes"], held = span.nbytes, memory_stats()[0]
            self.totals.add("Memory", "operator", span.name, span.nbytes / 1000)
            self.totals.add("Memory", HELD, "Memory: cpu/0", held / 1000)
            self.add("C", HELD, "Memory: cpu/0", span.start + span.length, thread, args=dict(bytes=held))
        self.add("X", "operator", span.name, span.start, thread, dur=span.length, args=args)

    def _timed(self, site: Site, backward: bool, proceed: Callable[..., Any], *arguments: Any) -> Any:
        if not (self.config.imperative or site.node):
            return proceed(*arguments)
        taken, start = bytes_taken(), now()
        result = proceed(*arguments)
        span = _Span(site, "_backward_" * backward + site.name, start, now() - start, bytes_taken() - taken)
        with self.lock:
            before = self.unfinished.get(thread := threading.get_native_id())
            if backward and before and before.site is site:
                before.length, before.nbytes = before.length + span.length, before.nbytes + span.nbytes
                return result
            self._finish(thread)
            if backward:
                self.unfinished[thread] = span
            else:
                self._add_span(span, thread)
        return result

    def operate(self, call: Call, proceed: Callable[[Call], Any]) -> Any:
        return self._timed(call.site, False, proceed, call)

    def differentiate(self, site: Site, proceed: Callable[[], None]) -> None:
        self._timed(site, True, proceed)

    def see_gradient(self, site: Site, gradient: NDArray) -> None:
        if site.name == "head_grads":  # a new pass
            with self.lock:
                self._finish(threading.get_native_id())


def _leave_to_parent() -> None:
    RECORDER.__init__()  # type: ignore[misc]
    watch_every_thread()


RECORDER = Recorder()
atexit.register(RECORDER.switch, False, False)
os.register_at_fork(after_in_child=_leave_to_parent)
