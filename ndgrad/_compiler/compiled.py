"""A function with its programs, and a call of it on the tape.

The function itself runs whenever a program cannot: for shapes that depend on values, for higher orders, and to raise an
error in the words of the operator that met it.
"""

import contextlib
from typing import Any

import numpy

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import REPORTED, UNTRACEABLE
from ndgrad._compiler.lower import Function, Trace, Wanted
from ndgrad._compiler.passes import Backward, Pullback, forward_program
from ndgrad._core import engine
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant, tie
from ndgrad._core.masks import marks_of, restore_marks
from ndgrad._core.modes import STATES_HELD
from ndgrad._core.operator import published
from ndgrad._core.program import can_write, held, signature
from ndgrad._core.scopes import Switched
from ndgrad._core.tape import is_recording, is_training
from ndgrad._core.watch import Watching, opens_graphs
from ndgrad._core.write import is_live, needs_gradient, overwrite
from ndgrad._primitives.streams import next_stream, supplied
from ndgrad.context import Context

MOST_VERSIONS = 64
# A full cache drops only what has been idle for this many calls, so a wide spread of shapes does not compile for ever.
LEAST_IDLE = 1024
MOST_BACKWARDS = 8  # of one version, for different sets of outputs and inputs


class Version:
    """The programs for one signature. It keeps no trace, which takes several times their memory."""

    def __init__(self, function: Function, arrays: list[NDArray], context: Context) -> None:
        self.function, self.context, self.training = function, context, is_training()
        self.inputs = [(each._type, each.shape, needs_gradient(each)) for each in arrays]
        trace, pullback = self._traced()
        self.forward, self.saved = forward_program(trace, pullback)
        self.count, self.written, self.streams = len(trace.outputs), tuple(trace.states), trace.streams
        self.constant = tuple(set(range(self.count)) - set(trace.live))
        self.has_poles, self.masks = trace.has_poles, trace.masks
        self.backwards: dict[tuple[Any, ...], Backward] = {}
        if pullback:
            self.backwards[self._usual(trace)] = Backward(trace, pullback, self.saved)

    def _traced(self) -> tuple[Trace, Pullback | None]:
        with Switched(any(live for _, _, live in self.inputs), self.training), STATES_HELD.scope(False):
            trace = Trace(self.function, self.inputs, self.context)
        return trace, Pullback(trace, self._usual(trace)) if trace.live else None

    def _usual(self, trace: Trace) -> Wanted:
        return Wanted(trace.live, tuple([live for _, _, live in self.inputs]))

    def backward(self, wanted: tuple[Any, ...]) -> Backward | None:
        """For the fields of a Wanted. Zeros cannot stand in for an unused output's gradient: a product may give NaN."""
        found = self.backwards.get(wanted)
        if found is None and len(self.backwards) < MOST_BACKWARDS:
            with Watching(None):
                trace = self._traced()[0]  # its values get the same numbers as before
                found = self.backwards[wanted] = Backward(trace, Pullback(trace, Wanted(*wanted)), self.saved)
        return found

    def run(self, arrays: list[NDArray], context: Context) -> list[NDArray]:
        if self.written and not can_write(arrays, self.written):
            return interpreted(self.function, arrays, context)
        numbers = [each for _ in range(self.streams) for each in next_stream(context)] if self.streams else []
        inputs = held(arrays)
        try:
            results = self.forward.run(inputs.copy(), numbers, context)
        except REPORTED:
            results = None
        if results is None:
            with supplied(iter(numbers)):
                return interpreted(self.function, arrays, context)
        outputs, saved = results[: self.count], results[self.count + len(self.written) :]
        if self.masks:
            restore_marks(outputs, self.masks)
        if self.written and not STATES_HELD.get():
            for at, position in enumerate(self.written, self.count):
                overwrite(arrays[position], results[at])
        if not is_recording():
            return outputs
        return engine.record_call(tuple(inputs), outputs, _Call(self, inputs, saved, numbers), self.constant)


class _Call:
    """What one recorded call keeps for its backward pass."""

    __slots__ = ("has_poles", "inputs", "numbers", "saved", "version")

    def __init__(self, version: Version, inputs: list[NDArray], saved: list[NDArray], numbers: list[int]) -> None:
        self.version, self.inputs, self.numbers, self.has_poles = version, inputs, numbers, version.has_poles
        self.saved: list[NDArray] | None = saved

    def __repr__(self) -> str:
        return "a compiled graph"

    def __call__(self, gradients: dict[int, NDArray], request: engine.Request) -> list[Any]:
        version, uses = self.version, request.used
        wanted = tuple(gradients), request.wanted, tuple(uses), request.steep
        backward = None if request.link or opens_graphs() else version.backwards.get(wanted) or version.backward(wanted)
        if backward and (saved := self.saved) is not None:
            arrays = [*self.inputs, *gradients.values(), *uses.values(), *saved]
            if not request.retained:  # then the program can free each saved value after its last use
                self.saved = saved = None
            try:
                found = backward.gradients(backward.program.run(arrays, self.numbers, version.context))
                if request.steep:
                    found, request.input_uses = found[: len(self.inputs)], found[len(self.inputs) :]
                return found
            except REPORTED:
                pass
        return self._again(gradients, request)

    def _again(self, gradients: dict[int, NDArray], request: engine.Request) -> list[Any]:
        """Run the function on the tape, on copies that take the writes to its states."""
        linked = request.link is not None
        with Switched(True, self.version.training), supplied(iter(self.numbers)):
            inputs = [tie(each, ()) if linked else engine.frozen(each) for each in self.inputs]
            for each, wanted in zip(inputs, request.wanted, strict=True):
                if wanted and not is_live(each):
                    engine.mark_variable(each, engine.frozen(each), False)
            asked = [each if wanted else None for each, wanted in zip(inputs, request.wanted, strict=True)]
            outputs = self.version.function(inputs, self.version.context)
        return request.pull_back(outputs, {at: x for at, x in gradients.items() if is_live(outputs[at])}, asked)


def interpreted(function: Function, arrays: list[NDArray], context: Context) -> list[NDArray]:
    """As after a program, each result is an array of its own, and a backward pass from it reaches every input."""
    outputs = function(arrays, context)
    anchor = (tie(constant(0, numpy.float32, context), tuple(arrays)),)
    results = [published(tie(each, anchor)) for each in outputs]
    restore_marks(results, marks_of(outputs))
    return results


class Compiled:
    """`function(arrays, context)`, which must depend on nothing else but the mode. The first `patience` calls with each
    signature are not compiled."""

    def __init__(self, function: Function, patience: int = 0) -> None:
        self._function, self._patience, self._calls = function, patience, 0
        self._entries: dict[Any, _Entry] = {}

    def __call__(self, arrays: list[NDArray], context: Context) -> list[NDArray]:
        key = signature(arrays, context)
        self._calls += 1
        entry = self._entries.get(key) or (key and self._admit(key))
        if entry:
            entry.used = self._calls
            if entry.version is None:
                if entry.misses == self._patience:
                    with contextlib.suppress(*UNTRACEABLE), collector_paused():
                        entry.version = Version(self._function, arrays, context)
                entry.misses += 1
            if entry.version is not None:
                return entry.version.run(arrays, context)
        return interpreted(self._function, arrays, context)

    def _admit(self, key: Any) -> "_Entry | None":
        if len(self._entries) >= MOST_VERSIONS:
            oldest, entry = min(list(self._entries.items()), key=lambda item: item[1].used)
            if self._calls - entry.used < LEAST_IDLE:
                return None
            self._entries.pop(oldest, None)
        return self._entries.setdefault(key, _Entry(self._calls))


class _Entry:
    __slots__ = ("misses", "used", "version")

    def __init__(self, used: int) -> None:
        self.used, self.misses = used, 0
        self.version: Version | None = None
