"""The time and memory of each operator, as a table and as a trace for Perfetto or `chrome://tracing`."""

import json as _json
import os as _os
from typing import Any as _Any

from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad.profiler import _reports
from ndgrad.profiler._marks import Counter, Domain, Event, Frame, Marker, Task
from ndgrad.profiler._recorder import RECORDER as _RECORDER
from ndgrad.profiler._recorder import Config as _Config

__all__ = [
    "Counter",
    "Domain",
    "Event",
    "Frame",
    "Marker",
    "Task",
    "dump",
    "dumps",
    "pause",
    "resume",
    "set_config",
    "set_state",
]


def _check(name: str, value: _Any, *choices: str) -> None:
    if value not in choices:
        raise _InvalidValue(f"profiler: {name} must be {' or '.join(map(repr, choices))}, got {value!r}")


def set_config(
    *, filename: "str | _os.PathLike[str]" = "profile.json", profile_all: bool = False, profile_symbolic: bool = True,
    profile_imperative: bool = True, profile_memory: bool = True, profile_api: bool = True,
    continuous_dump: bool = True, dump_period: float = 1.0, aggregate_stats: bool = True,
    profile_process: str = "worker",
) -> None:  # fmt: skip
    """Start a new trace with these settings.

    With `profile_symbolic`, a graph runs one operator at a time; without, it runs compiled, and is one row. With
    `continuous_dump`, the file is brought up to date every `dump_period` seconds, and on stopping. There is no C API
    for `profile_api` to time, and there are no servers.
    """
    _check("profile_process", profile_process, "worker")
    if not dump_period > 0:
        raise _InvalidValue(f"profiler: dump_period must be positive, got {dump_period!r}")
    kinds = [bool(profile_all or each) for each in (profile_symbolic, profile_imperative, profile_memory)]
    config = _Config(_os.fspath(filename), kinds[0], kinds[1], kinds[2], continuous_dump, dump_period, aggregate_stats)
    with _RECORDER.lock:
        state = _RECORDER.running, _RECORDER.active
        _RECORDER.switch(False, False)
        _RECORDER.config, _RECORDER.file, _RECORDER.events = config, None, []
        _RECORDER.switch(*state)


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """'run' or 'stop', for every thread."""
    _check("state", state, "run", "stop")
    _check("profile_process", profile_process, "worker")
    _RECORDER.switch(state == "run", state == "run")


def pause(profile_process: str = "worker") -> None:
    """Leave out what happens until `resume`."""
    _check("profile_process", profile_process, "worker")
    _RECORDER.switch(_RECORDER.running, False)


def resume(profile_process: str = "worker") -> None:
    _check("profile_process", profile_process, "worker")
    _RECORDER.switch(_RECORDER.running, _RECORDER.running)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Bring the trace file up to date. If `finished`, the profiler also stops."""
    _check("profile_process", profile_process, "worker")
    _RECORDER.settle()
    _RECORDER.write()
    if finished:
        set_state("stop")


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """The totals since the last `reset`, as a 'table' or as 'json'. With `aggregate_stats=False`, there are none."""
    _check("format", format, "table", "json")
    _check("sort_by", sort_by, *_reports.SORT_KEYS)
    with _RECORDER.lock:
        _RECORDER.settle()
        totals = _RECORDER.totals if _RECORDER.config.aggregate_stats else _reports.Totals()
        sections = totals.sections(sort_by, bool(ascending))
        if reset:
            _RECORDER.totals = _reports.Totals()
        return _reports.table(sections) if format == "table" else _json.dumps(sections | dict(Unit=_reports.UNITS))
