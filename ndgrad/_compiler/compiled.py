"""A function with its programs, which `_core/compiled.pyx` calls.

The function itself runs whenever a program cannot: for higher orders, and to raise an error in the words of the
operator that met it.
"""

import contextlib
from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import NeedsValues
from ndgrad._compiler.gradients import GradientForms
from ndgrad._compiler.lower import Function, GradientRequest, Input, Trace
from ndgrad._compiler.passes import Optimized
from ndgrad._compiler.plan import plan_memory
from ndgrad._compiler.simplify import drop_dead_code
from ndgrad._core import engine, propagation
from ndgrad._core.array import NDArray
from ndgrad._core.compiled import RecordedCall, Version
from ndgrad._core.dispatch import constant, frozen, tie
from ndgrad._core.masks import marks_of, restore_marks
from ndgrad._core.modes import STATES_HELD
from ndgrad._core.operator import published
from ndgrad._core.program import Program
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tape import is_recording, is_training
from ndgrad._core.watch import Watching
from ndgrad._core.write import is_live, needs_gradient
from ndgrad._primitives.streams import next_streams, supplied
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
    forms: GradientForms | None  # None if the program gives each input's gradient as it is

    @staticmethod
    def of(optimized: Optimized) -> "Backward":
        forms = optimized.gradient_forms
        return Backward(plan_memory(optimized.backward()), None if forms.are_dense else forms)


class CompiledVersion(Version):
    """The programs for one signature. It keeps no trace, which takes several times their memory."""

    def __init__(self, source: Specialization) -> None:
        trace = source.traced()
        optimized = Optimized(trace)
        self.source, self.forward, self.saved = source, plan_memory(optimized.forward()), optimized.saved
        self.result_count, self.result_marks, self.written = trace.result_count, trace.result_marks, trace.written
        self.without_gradient = tuple(set(range(trace.result_count)) - set(trace.differentiable))
        self.stream_count, self.has_poles = trace.stream_count, trace.has_poles
        self.bytes_made = trace.bytes_made
        self.backwards = {source.full_request(trace): Backward.of(optimized)} if trace.differentiable else {}

    def new_backward(self, fields: tuple[Any, ...]) -> Backward | None:
        """Zeros cannot stand in for the gradient of an unused output, since its slope may be infinite."""
        request = GradientRequest(*fields)
        if request not in self.backwards and len(self.backwards) < MOST_BACKWARDS:
            try:
                with Watching(None):
                    self.backwards[request] = Backward.of(Optimized(self.source.traced(request), self.saved))
            except NeedsValues:  # such as the loss scale
                self.backwards[request] = None
        return self.backwards.get(request)

    def draw(self, context: Context) -> list[int]:
        return next_streams(self.stream_count, context)

    def interpret(self, arrays: list[NDArray], context: Context, draws: list[int] | None) -> list[NDArray]:
        """With the `draws` that the call has already taken, if it has."""
        with contextlib.nullcontext() if draws is None else supplied(iter(draws)):
            return interpreted(self.source.function, arrays, context)

    def through_the_tape(
        self, call: RecordedCall, gradients: dict[int, NDArray], request: propagation.Request
    ) -> list[Any]:
        """Run the function again, recorded, on copies that take the writes to its states."""
        source, linked = self.source, request.link is not None
        with ModeScope(True, source.training), supplied(iter(call.draws)):
            inputs = [tie(each, ()) if linked else frozen(each) for each in call.inputs]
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
