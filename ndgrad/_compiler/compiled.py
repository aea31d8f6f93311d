"""A function with its programs, and a call of it on the tape.

The function itself runs whenever a program cannot: for higher orders, and to raise an error in the words of the
operator that met it.
"""

from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import REPORTED
from ndgrad._compiler.gradients import GradientForms
from ndgrad._compiler.lower import Function, GradientRequest, Input, Trace
from ndgrad._compiler.passes import Optimized
from ndgrad._compiler.plan import plan_memory
from ndgrad._compiler.simplify import drop_dead_code
from ndgrad._core import engine
from ndgrad._core.array import NDArray
from ndgrad._core.calls import record_call
from ndgrad._core.dispatch import constant, frozen, tie
from ndgrad._core.kernels import is_listening
from ndgrad._core.masks import marks_of, restore_marks
from ndgrad._core.modes import STATES_HELD
from ndgrad._core.operator import published
from ndgrad._core.program import Program, can_write, held
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tape import is_recording, is_training
from ndgrad._core.watch import Watching, opens_graphs
from ndgrad._core.write import is_live, needs_gradient, overwrite
from ndgrad._primitives.streams import next_stream, supplied
from ndgrad.context import Context

MOST_BACKWARDS = 8  # of one version, for different sets of outputs and inputs


class Specialization:
    """A function, for arrays like these and for the present mode."""

    def __init__(self, function: Function, arrays: list[NDArray], context: Context) -> None:
        self.function, self.context, self.training, self.marks = function, context, is_training(), marks_of(arrays)
        self.inputs = [Input(each._type, each.shape, needs_gradient(each)) for each in arrays]
        # Sites of attention whose scores are read elsewhere, so that fusing would save nothing.
        self._unfused: set[int] = set()

    def traced(self, request: GradientRequest | None = None) -> Trace:
        """With the backward pass that `request` asks for; by default the full one, if any result has a gradient."""
        trace = self._forward()
        if trace.attention_sites:
            live = drop_dead_code(trace.graph).producers
            if needed := {site for site, value in trace.attention_sites.items() if value in live}:
                self._unfused |= needed
                trace = self._forward()
        if request or trace.differentiable:
            trace.add_backward(request or self.full_request(trace))
        return trace

    def _forward(self) -> Trace:
        recording = any(each.needs_gradient for each in self.inputs)
        with ModeScope(recording, self.training), STATES_HELD.scope(False):
            return Trace(self.function, self.inputs, self.context, self.marks, self._unfused)

    def full_request(self, trace: Trace) -> GradientRequest:
        return GradientRequest(trace.differentiable, tuple([each.needs_gradient for each in self.inputs]))


class Backward(NamedTuple):
    program: Program
    forms: GradientForms

    @staticmethod
    def of(optimized: Optimized) -> "Backward":
        return Backward(plan_memory(optimized.backward()), optimized.gradient_forms)


class CompiledVersion:
    """The programs for one signature. It keeps no trace, which takes several times their memory."""

    def __init__(self, source: Specialization) -> None:
        trace = source.traced()
        optimized = Optimized(trace)
        self.source, self.forward, self.saved = source, plan_memory(optimized.forward()), optimized.saved
        self.result_count, self.result_marks, self.written = trace.result_count, trace.result_marks, trace.written
        self.without_gradient = tuple(set(range(trace.result_count)) - set(trace.differentiable))
        self.stream_count, self.has_poles = trace.stream_count, trace.has_poles
        self.bytes_made = trace.bytes_made
        self.backwards: dict[tuple[Any, ...], Backward] = {}  # by the fields of a GradientRequest
        if trace.differentiable:
            self.backwards[source.full_request(trace)] = Backward.of(optimized)

    def new_backward(self, request: GradientRequest) -> Backward | None:
        """Zeros cannot stand in for the gradient of an unused output, since its slope may be infinite."""
        if len(self.backwards) >= MOST_BACKWARDS:
            return None
        with Watching(None):
            backward = self.backwards[request] = Backward.of(Optimized(self.source.traced(request), self.saved))
        return backward

    def run(self, arrays: list[NDArray], context: Context) -> list[NDArray]:
        if self.written and not can_write(arrays, self.written):
            return interpreted(self.source.function, arrays, context)
        draws = [each for _ in range(self.stream_count) for each in next_stream(context)] if self.stream_count else []
        inputs = held(arrays)
        try:
            outputs = self.forward.run(inputs.copy(), draws, context)
        except REPORTED:
            outputs = None
        if outputs is None:  # outside the handler, so that the user sees one error
            with supplied(iter(draws)):
                return interpreted(self.source.function, arrays, context)
        results, saved = outputs[: self.result_count], outputs[self.result_count + len(self.written) :]
        if self.result_marks:
            restore_marks(results, self.result_marks)
        if self.written and not STATES_HELD.get():
            for at, position in enumerate(self.written, self.result_count):
                overwrite(arrays[position], outputs[at])
        if not is_recording():
            return results
        call = RecordedCall(self, inputs, saved, draws)
        return record_call(tuple(inputs), results, call, self.without_gradient)


class RecordedCall:
    """What one call keeps for its backward pass, which the engine runs by calling it."""

    __slots__ = ("draws", "has_poles", "inputs", "saved", "version")

    def __init__(self, version: CompiledVersion, inputs: list[NDArray], saved: list[NDArray], draws: list[int]) -> None:
        self.version, self.inputs, self.draws, self.has_poles = version, inputs, draws, version.has_poles
        self.saved: list[NDArray] | None = saved

    def __repr__(self) -> str:
        return "a compiled graph"

    def __call__(self, gradients: dict[int, NDArray], request: engine.Request) -> list[Any]:
        version, uses, saved = self.version, request.used, self.saved
        if saved is None or request.link or opens_graphs() or is_listening():
            return self._through_the_tape(gradients, request)
        fields = tuple(gradients), request.wanted, tuple(uses), request.steep
        backward = version.backwards.get(fields) or version.new_backward(GradientRequest(*fields))
        if backward is None:
            return self._through_the_tape(gradients, request)
        arrays = [*self.inputs, *gradients.values(), *uses.values(), *saved]
        if not request.retained:  # then the program can free each saved value after its last use
            self.saved = saved = None
        try:
            found = backward.forms.gradients(backward.program.run(arrays, self.draws, version.source.context))
        except REPORTED:
            found = None
        if found is None:
            return self._through_the_tape(gradients, request)
        if request.steep:
            found, request.input_uses = found[: len(self.inputs)], found[len(self.inputs) :]
        return found

    def _through_the_tape(self, gradients: dict[int, NDArray], request: engine.Request) -> list[Any]:
        """Run the function again, recorded, on copies that take the writes to its states."""
        source, linked = self.version.source, request.link is not None
        with ModeScope(True, source.training), supplied(iter(self.draws)):
            inputs = [tie(each, ()) if linked else frozen(each) for each in self.inputs]
            restore_marks(inputs, source.marks)
            for each, wanted in zip(inputs, request.wanted, strict=True):
                if wanted and not is_live(each):
                    engine.mark_variable(each, frozen(each), False)
            asked = [each if wanted else None for each, wanted in zip(inputs, request.wanted, strict=True)]
            outputs = source.function(inputs, source.context)
        return request.pull_back(outputs, {at: x for at, x in gradients.items() if is_live(outputs[at])}, asked)


def interpreted(function: Function, arrays: list[NDArray], context: Context) -> list[NDArray]:
    """As after a program, each result is an array of its own, and a backward pass from it reaches every input."""
    outputs = function(arrays, context)
    anchor = (tie(constant(0, numpy.float32, context), tuple(arrays)),) if is_recording() else ()
    results = [published(tie(each, anchor)) for each in outputs]
    restore_marks(results, marks_of(outputs))
    return results
