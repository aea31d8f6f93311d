"""Which shapes a function is compiled for.

Compiling takes as long as some tens of small calls, so a shape that may never come again is interpreted. It is compiled
once its calls would have saved that time. Estimates stand in for clocks, so that a program does the same in every run.
"""

import contextlib
import math
import operator
from typing import Any

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import REPORTED, Anomaly, NeedsValues
from ndgrad._compiler.compiled import CompiledVersion, Specialization
from ndgrad._compiler.lower import Function
from ndgrad._compiler.stand_in import StandIn
from ndgrad._core.array import NDArray
from ndgrad._core.program import signature, without_shapes
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tape import is_training
from ndgrad._core.tracer import Tracer, placeholder
from ndgrad._core.watch import Watching
from ndgrad.context import Context

MOST_VERSIONS = 64
# A full cache drops only what has been idle for this many calls, so a wide spread of shapes does not compile for ever.
LEAST_IDLE = 1024
MOST_WAITING = 4096  # signatures whose calls are counted
# In microseconds: compiling an operator; and what a program saves on one, and on a byte of the operators' results.
COMPILING, SAVED_BY_OPERATOR, SAVED_BY_BYTE = 200, 5, 1 / 12_000
# A shape that has come this often is taken for a steady one, as a last batch's or a second batch size's is.
STEADY_CALLS, MOST_STEADY = 3, 4
# For a graph this large compiling takes seconds, so even its first shapes must be steady.
LARGE_GRAPH = 5000
_SIZE = operator.attrgetter("size")


class _Entry:
    __slots__ = ("last_call", "version")

    def __init__(self, last_call: int, version: CompiledVersion | None) -> None:
        self.last_call, self.version = last_call, version  # None if it failed to compile


class Payback:
    """Estimates how many calls of a function with this many operators repay compiling it."""

    def __init__(self, function: Function, operators: int) -> None:
        self._function, self._operators = function, max(operators, 1)
        self._measured: tuple[list[int], float] | None = None  # the inputs' sizes, and the bytes of the results then

    def note(self, arrays: list[NDArray], nbytes: float) -> None:
        self._measured = list(map(_SIZE, arrays)), nbytes

    def calls(self, arrays: list[NDArray]) -> int:
        """A dry run costs as much as a small call. So the last measurement is scaled, unless one call might repay, were
        the results to grow with the square of the inputs, as attention's do."""
        if self._measured:
            sizes, nbytes = self._measured
            growths = [new / (old or 1) for new, old in zip(map(_SIZE, arrays), sizes, strict=True) if new != old]
            growth = max(growths) if growths else 1
            if self._calls_for(nbytes * growth * max(growth, 1)) > 1:
                return self._calls_for(nbytes * growth)
        nbytes = self._bytes_made(arrays)
        self.note(arrays, nbytes)
        return self._calls_for(nbytes)

    def _calls_for(self, nbytes: float) -> int:
        return math.ceil(COMPILING / (SAVED_BY_OPERATOR + SAVED_BY_BYTE * nbytes / self._operators))

    def _bytes_made(self, arrays: list[NDArray]) -> float:
        context = StandIn(tracer := Tracer())
        inputs = [placeholder(each.shape, each._type, context) for each in arrays]
        before = tracer.allocated
        # The real run deals with an error.
        with contextlib.suppress(*REPORTED, NeedsValues), ModeScope(False, is_training()), Watching(None):
            self._function(inputs, context)
        return tracer.allocated - before


class VersionCache:
    """The versions of `function(arrays, context)`, which must depend on nothing else but the mode.

    Signatures that differ only in their shapes are of one kind. The first of each kind is compiled at once.
    """

    def __init__(self, function: Function, operators: int = 1) -> None:
        self._function, self._payback, self._is_large = function, Payback(function, operators), operators > LARGE_GRAPH
        self._entries: dict[Any, _Entry] = {}
        self._kinds: set[Any] = set()
        self._waiting: dict[int, tuple[int, int]] = {}  # by a signature's hash: its calls so far, and those that repay
        self._calls, self._steady_left = 0, MOST_STEADY
        self._oldest_call = 0  # no entry has been idle since before it

    def version_for(self, arrays: list[NDArray], context: Context) -> CompiledVersion | None:
        """None if this call must be interpreted. The one try to compile a signature may raise NeedsValues."""
        key = signature(arrays, context)
        self._calls += 1
        if entry := self._entries.get(key):
            entry.last_call = self._calls
            return entry.version
        if key is None or not self._has_room():
            return None
        calls, repaying = self._counts(key, arrays)
        if calls + 1 < self._calls_needed(repaying):
            if len(self._waiting) >= MOST_WAITING:
                self._waiting = {}
            self._waiting[hash(key)] = calls + 1, repaying
            return None
        self._steady_left -= calls + 1 < repaying
        if version := self._compile(key, Specialization(self._function, arrays, context)):
            self._payback.note(arrays, version.bytes_made)
        return version

    def reason_to_interpret(self, arrays: list[NDArray], context: Context) -> str:
        """Why the next such call would not try to compile, or ''."""
        key = signature(arrays, context)
        if key is None:
            return "its arrays lie on several contexts"
        if key in self._entries:
            return ""
        if not self._has_room():
            return f"it has too many versions: all {MOST_VERSIONS} are in use"
        calls, repaying = self._counts(key, arrays)
        waits = self._calls_needed(repaying) - calls - 1
        return f"it waits for {waits} more call(s) with these shapes" if waits > 0 else ""

    def _counts(self, key: tuple[Any, ...], arrays: list[NDArray]) -> tuple[int, int]:
        if counts := self._waiting.get(hash(key)):
            return counts
        if without_shapes(key) not in self._kinds:
            return 0, STEADY_CALLS if self._is_large else 1
        return 0, self._payback.calls(arrays)

    def _calls_needed(self, repaying: int) -> int:
        return min(repaying, STEADY_CALLS) if self._steady_left > 0 else repaying

    def _compile(self, key: tuple[Any, ...], source: Specialization) -> CompiledVersion | None:
        """An operator's error is left for the interpreter to raise. After an interrupt, the next call tries again."""
        try:
            with collector_paused():
                version = CompiledVersion(source)
        except Anomaly:  # an earlier call's, which a GPU has only now reported
            raise
        except REPORTED:
            self._keep(key, None)
            return None
        except NeedsValues:
            self._kinds.add(without_shapes(key))
            self._keep(key, None)
            raise
        self._kinds.add(without_shapes(key))
        self._keep(key, version)
        return version

    def _keep(self, key: tuple[Any, ...], version: CompiledVersion | None) -> None:
        if len(self._entries) >= MOST_VERSIONS:
            self._entries.pop(self._idle_key(), None)
        self._entries[key] = _Entry(self._calls, version)
        self._waiting.pop(hash(key), None)

    def _has_room(self) -> bool:
        return len(self._entries) < MOST_VERSIONS or self._idle_key() is not None

    def _idle_key(self) -> Any:
        """That of the entry which may be dropped, or None."""
        if self._calls - self._oldest_call < LEAST_IDLE:
            return None
        key, entry = min(list(self._entries.items()), key=lambda item: item[1].last_call)
        self._oldest_call = entry.last_call
        return key if self._calls - entry.last_call >= LEAST_IDLE else None
