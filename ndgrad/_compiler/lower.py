"""Runs a function, and the backward engine after it, on arrays that have no elements. What they launch is the code.

So a compiled function has the operators, the checks and the gradient rules of eager code, and none of its own.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import NeedsValues
from ndgrad._base.types import DType, Shape
from ndgrad._compiler.ir import Op, View
from ndgrad._compiler.simplify import Code
from ndgrad._compiler.stand_in import StandIn
from ndgrad._core import engine
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import PRIMITIVES
from ndgrad._core.host import from_host
from ndgrad._core.masks import marks_of
from ndgrad._core.program import Hole, held, literal
from ndgrad._core.recorder import Recorder, layout_of
from ndgrad._core.tracer import placeholder
from ndgrad._core.write import is_live
from ndgrad._primitives.norm import batch_norm_steps
from ndgrad._primitives.streams import supplied
from ndgrad.context import Context

Function = Callable[[list[NDArray], Context], list[NDArray]]
Input = tuple[DType, Shape, bool]  # the last says whether it needs a gradient

_CHECKS = "as_index", "bounded"  # they may raise, so they run even if nothing reads their results
_SPELLED_OUT = dict(batch_norm=batch_norm_steps)


class _Listener:
    """Knows what each of the recorder's blocks holds now."""

    def __init__(self, code: Code) -> None:
        self.code, self.contents, self.uploads = code, dict[Any, View](), dict[int, bytes]()
        self.checks: list[Op] = []

    def uploaded(self, block: int, data: bytes) -> None:
        self.uploads[block] = data

    def _constant(self, block: Any, dtype: DType) -> View:
        code, data = self.code, block if type(block) is bytes else self.uploads.get(block)
        if data is None:
            raise NeedsValues  # memory that nothing has written
        if (view := self.contents.get((data, dtype))) is None:
            values = numpy.frombuffer(data, dtype)
            array = literal(data, dtype, code.context) if data is block else from_host(values, dtype, code.context)
            view = self.contents[data, dtype] = code.constant(array)
            if data is block and (values[0] == 1 or not any(data)):
                (code.ones if values[0] else code.zeros).add(view.value)
        return view

    def view(self, array: NDArray) -> View:
        if not array.size:
            return self.code.constant(placeholder(array.shape, array._type, self.code.context))
        block, offset, strides = layout_of(array)
        whole = self.contents.get(block) or self._constant(block, array._type)
        return self.code.nearest(View(whole.value, array._type, array.shape, strides, whole.offset + offset))

    def bind(self, array: NDArray, view: View) -> View:
        if array.size:
            self.contents[layout_of(array)[0]] = view
        return view

    def launched(self, name: str, out: Any, args: tuple[Any, ...]) -> None:
        if name not in PRIMITIVES:  # an optimizer's step
            raise NeedsValues
        if name in _SPELLED_OUT:
            self.bind(out, self.view(_SPELLED_OUT[name](*args)))
            return
        outs = out if type(out) is tuple else (out,)
        views = tuple([self.view(each) if isinstance(each, NDArray) else each for each in args])
        base = self.view(out) if PRIMITIVES[name].updates else None
        results = self.code.emit(name, [(each._type, each.shape) for each in outs], views, base, out is outs)
        for array, result in zip(outs, results, strict=True):
            self.bind(array, result)
        if name in _CHECKS and results[0].value not in self.code.constants:
            self.checks.append(self.code.makers[results[0].value])

    def take_checks(self) -> list[Op]:
        checks, self.checks = self.checks, []
        return checks


class Wanted(NamedTuple):
    """What a backward program is asked for. _core/poles.pyx explains uses."""

    heads: tuple[int, ...]  # the outputs that get a gradient
    inputs: tuple[bool, ...]  # whether each needs one
    used: tuple[int, ...] = ()  # the heads that come with their uses
    steep: tuple[bool, ...] = ()  # whether each input needs its uses, unless none does


class Trace:
    """The forward pass, in the present mode. `states` has the new contents of the inputs it writes, by position."""

    def __init__(self, function: Function, inputs: Sequence[Input], context: Context) -> None:
        self.code = Code(context)
        self._listener = listener = _Listener(self.code)
        self._context = StandIn(Recorder(device_of(context), listener))
        self._variables = [placeholder(shape, dtype, self._context) for dtype, shape, _ in inputs]
        self.inputs = [self._given(each) for each in self._variables]
        for array, (_, _, live) in zip(self._variables, inputs, strict=True):
            engine.mark_variable(array, engine.frozen(array) if live else None, False)
        arrays, numbers = held(self._variables), itertools.count()
        holes: Iterator[Hole] = map(Hole, numbers)
        with supplied(holes):
            self._heads = function(list(arrays), self._context)
        self.streams = next(numbers) // 2
        self.outputs = [listener.view(each) for each in self._heads]
        self.masks = marks_of(self._heads)
        self.live = tuple([at for at, each in enumerate(self._heads) if is_live(each)])
        self.has_poles = engine.has_poles([self._heads[at] for at in self.live], self._variables)
        changed = [at for at, each in enumerate(arrays) if layout_of(each) != layout_of(self._variables[at])]
        self.states = {at: listener.view(arrays[at]) for at in changed}
        self.checks, self.length = listener.take_checks(), self.code.count

    def _given(self, array: NDArray) -> View:
        return self._listener.bind(array, self.code.fresh(array._type, array.shape))

    def backward(self, wanted: Wanted) -> tuple[list[View], list[View | None], list[Op]]:
        """The gradients and then the uses that come in, those that go out, and the checks on the way."""
        like = [self._heads[at] for at in wanted.heads + wanted.used]
        given = [placeholder(each.shape, each._type, self._context) for each in like]
        views = [self._given(each) for each in given]
        count = len(wanted.heads)
        used = dict(zip(wanted.used, given[count:], strict=True))
        inputs = [each if asked else None for each, asked in zip(self._variables, wanted.inputs, strict=True)]
        head_uses = [used.get(at) for at in wanted.heads]
        gradients, uses = engine.pull_back_uses(like[:count], given[:count], inputs, False, head_uses, wanted.steep)
        found = gradients + uses if wanted.steep else gradients
        results = [None if each is None else self._listener.view(engine.frozen(each)) for each in found]
        return views, results, self._listener.take_checks()
