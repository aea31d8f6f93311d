"""Runs a function, and the backward engine after it, on arrays that have no elements, and records what they launch.

So a compiled function has the operators, the checks and the gradient rules of eager code, and none of its own.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import NeedsValues
from ndgrad._base.types import DType, Shape
from ndgrad._compiler import strides
from ndgrad._compiler.attention import AttentionFinder
from ndgrad._compiler.ir import Graph, Launch, Rewriter, Values, View
from ndgrad._compiler.stand_in import StandIn
from ndgrad._core import engine, propagation
from ndgrad._core.array import NDArray
from ndgrad._core.compiled import held
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import PRIMITIVES, frozen
from ndgrad._core.host import from_host
from ndgrad._core.masks import marks_of, restore_marks
from ndgrad._core.program import RuntimeArgument, literal
from ndgrad._core.recorder import Recorder, layout_of
from ndgrad._core.tape import is_training, running_operator
from ndgrad._core.tracer import placeholder
from ndgrad._core.write import is_live
from ndgrad._primitives.streams import supplied
from ndgrad.context import Context

Function = Callable[[list[NDArray], Context], list[NDArray]]
Marks = tuple[tuple[int, int], ...]  # which arrays are masks; see _core/masks.pyx


class Input(NamedTuple):
    dtype: DType
    shape: Shape
    needs_gradient: bool = False


class GradientRequest(NamedTuple):
    """What a backward program is asked for. _core/poles.pyx explains uses."""

    heads: tuple[int, ...]  # the outputs that get a gradient
    inputs: tuple[bool, ...]  # whether each needs one
    used: tuple[int, ...] = ()  # the heads that come with their uses
    steep: tuple[bool, ...] = ()  # whether each input needs its uses, unless none does


class _Listener:
    """Puts a Recorder's launches into SSA form: each write to a block of memory makes a new value."""

    def __init__(self, values: Values, expands: bool = True) -> None:
        self.values, self.expands, self.in_backward = values, expands, False
        self.launches: list[Launch] = []
        self._contents: dict[int | bytes, int] = {}  # the value that each block holds now
        self._uploads: dict[int, bytes] = {}
        self._constants: dict[tuple[bytes, DType], int] = {}

    def uploaded(self, block: int, data: bytes) -> None:
        self._uploads[block] = data

    def launched(self, name: str, out: Any, args: tuple[Any, ...]) -> None:
        primitive = PRIMITIVES.get(name)
        if primitive is None:
            raise NeedsValues(f"its kernel {name} is no primitive")
        if primitive.expansion and self.expands:
            self.bind(out, self.view(primitive.expansion(*args)))
            return
        arrays = out if type(out) is tuple else (out,)
        if primitive.elementwise:
            args = tuple([strides.merged(self.view(each), out.shape) for each in args if isinstance(each, NDArray)])
            outs: tuple[View, ...] = (self.values.new(out._type, (out.size,)),)
        else:
            args = tuple([self.view(each) if isinstance(each, NDArray) else each for each in args])
            outs = tuple([self.values.new(each._type, each.shape) for each in arrays])
        if primitive.raises and device_of(self.values.context) is not None:  # a GPU reports later, so it needs the name
            args += (running_operator() or "",)
        base = self.view(out) if primitive.updates else None
        self.launches.append(Launch(primitive, outs, args, base, self.in_backward, out is arrays))
        for array, view in zip(arrays, outs, strict=True):
            self.bind(array, view)

    def bind(self, array: NDArray, whole: View) -> None:
        if array.size:
            self._contents[layout_of(array)[0]] = whole.value

    def new_input(self, array: NDArray) -> int:
        view = self.values.new(array._type, array.shape)
        self.bind(array, view)
        return view.value

    def is_zero(self, array: NDArray) -> bool:
        return self.values.is_zero(self.view(array))

    def view(self, array: NDArray) -> View:
        if not array.size:
            return self.values.new_constant(placeholder(array.shape, array._type, self.values.context))
        block, offset, steps = layout_of(array)
        value = self._contents.get(block)
        if value is None:
            value = self._literal(block, array._type) if isinstance(block, bytes) else self._upload(block, array._type)
        return View(value, array._type, array.shape, steps, offset)

    def _literal(self, data: bytes, dtype: DType) -> int:
        value = self._constants.get((data, dtype))
        if value is None:
            value = self._new_constant(data, literal(data, dtype, self.values.context))
            if not any(data):  # which leaves out -0.0
                self.values.numbers[value] = 0
            elif numpy.frombuffer(data, dtype)[0] == 1:
                self.values.numbers[value] = 1
        return value

    def _upload(self, block: int, dtype: DType) -> int:
        data = self._uploads.get(block)
        if data is None:
            raise NeedsValues("it reads memory that no kernel has written")
        value = self._constants.get((data, dtype))
        if value is None:
            value = self._new_constant(data, from_host(numpy.frombuffer(data, dtype), dtype, self.values.context))
        return value

    def _new_constant(self, data: bytes, array: NDArray) -> int:
        value = self._constants[data, array._type] = self.values.new_constant(array).value
        return value


def expand(graph: Graph) -> Graph:
    """A pass for inference: it puts its steps in the place of each launch whose primitive has an `expansion`."""
    listener = _Listener(graph.values)
    context, rewriter = StandIn(Recorder(device_of(graph.values.context), listener)), Rewriter(graph)
    for launch in rewriter:
        if launch.primitive.expansion is None:
            rewriter.keep(launch)
            continue
        args = [placeholder(x.shape, x.dtype, context) if type(x) is View else x for x in launch.args]
        for array, view in zip(args, launch.args, strict=True):
            if type(view) is View:
                rewriter.stands_for(listener.new_input(array), view)
        result = listener.view(launch.primitive.expansion(*args))
        for step in listener.launches:
            rewriter.keep(step.with_each_read(rewriter.redirected))
        listener.launches.clear()
        rewriter.replace(launch, [result])
    return rewriter.finished()


class Trace:
    """The launches of `function`, in the present mode. The outputs of `graph` are its results, and then the new
    contents of the inputs at `written`. Tracing the same function again gives its values the same numbers.

    `attention_sites` has the value of each product that it fused into attention, as it does none in `unfused`.
    A trace that `is_inference` leaves expansions to a pass, so that earlier ones see the whole primitives.
    """

    def __init__(
        self,
        function: Function,
        inputs: Sequence[Input],
        context: Context,
        marks: Marks = (),
        unfused: Collection[int] = (),
    ) -> None:
        values, on_cpu = Values(context), device_of(context) is None
        self.is_inference = on_cpu and not is_training() and not any(each.needs_gradient for each in inputs)
        self._listener = listener = _Listener(values, not self.is_inference)
        recorder = Recorder(device_of(context), listener)
        self._context = StandIn(recorder)
        self._variables = [placeholder(each.shape, each.dtype, self._context) for each in inputs]
        given = [listener.new_input(each) for each in self._variables]
        for array, each in zip(self._variables, inputs, strict=True):
            engine.mark_variable(array, frozen(array) if each.needs_gradient else None, False)
        arrays, positions = held(self._variables), itertools.count()
        restore_marks(arrays, marks)
        draws: Iterator[RuntimeArgument] = map(RuntimeArgument, positions)
        finder = AttentionFinder(lambda array: listener.view(array).value, listener.is_zero, unfused, context)
        recorder.observer = finder
        try:
            with supplied(draws):
                self._heads = function(list(arrays), self._context)
        finally:
            recorder.observer = None
        self.attention_sites = finder.fused

        self.input_count, self.stream_count = len(inputs), next(positions) // 2  # a stream is a key and a count
        self.result_count, self.result_marks = len(self._heads), marks_of(self._heads)
        self.differentiable = tuple([at for at, each in enumerate(self._heads) if is_live(each)])
        self.has_poles = propagation.has_poles([self._heads[at] for at in self.differentiable], self._variables)
        before = list(map(layout_of, self._variables))  # a write swaps the shared block for a new one
        self.written = tuple([at for at, each in enumerate(arrays) if layout_of(each) != before[at]])
        outputs = [listener.view(each) for each in self._heads + [arrays[at] for at in self.written]]
        self.graph = Graph(values, list(listener.launches), given, outputs)
        self.forward_value_count = len(values.wholes)
        made = [out for launch in self.graph.launches for out in launch.outs]
        self.bytes_made = sum([out.size * numpy.dtype(out.dtype).itemsize for out in made])
        self.has_gradient: list[bool] = []

    def add_backward(self, request: GradientRequest) -> None:
        """Extend `graph`, once. Its further inputs are the heads' gradients, and then their uses.

        `has_gradient` says which of the inputs' gradients, and then which of their uses, are in `graph.gradients`.
        """
        listener, count = self._listener, len(request.heads)
        listener.in_backward = True
        heads = [self._heads[at] for at in request.heads + request.used]
        given = [placeholder(each.shape, each._type, self._context) for each in heads]
        inputs = [*self.graph.inputs, *map(listener.new_input, given)]
        uses_by_head = dict(zip(request.used, given[count:], strict=True))
        head_uses = [uses_by_head.get(at) for at in request.heads]
        asked = [each if wanted else None for each, wanted in zip(self._variables, request.inputs, strict=True)]
        gradients, uses = propagation.pull_back_uses(
            heads[:count], given[:count], asked, False, head_uses, request.steep
        )
        found = gradients + uses if request.steep else gradients
        views = [listener.view(frozen(each)) for each in found if each is not None]
        self.graph = Graph(listener.values, listener.launches, inputs, self.graph.outputs, views)
        self.has_gradient = [each is not None for each in found]
