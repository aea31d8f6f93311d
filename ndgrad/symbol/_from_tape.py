"""`autograd.get_symbol`: what was recorded, as a graph. See `_core/notes.pyx` for what the tape tells of operators."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from ndgrad._base.errors import REPORTED, InvalidType, InvalidValue, located
from ndgrad._base.nests import mapped, within
from ndgrad._core.array import NDArray, ndarray
from ndgrad._core.notes import Input, Note, Step, steps_behind
from ndgrad._graph.ir import Graph
from ndgrad._ops.registry import OPERATORS, Operator, public
from ndgrad.symbol._compose import function_for, make
from ndgrad.symbol._functions import FUNCTIONS, combine, var
from ndgrad.symbol._symbol import Symbol

# In `sym`, these do not broadcast.
_BROADCASTING = "maximum", "minimum", "power"


def _arithmetic(name: str, *operands: Any, **named: Any) -> Symbol:
    if name in _BROADCASTING:
        left, right = *operands, *named.values()
        return combine(name, left, right, f"broadcast_{name}")
    if name not in FUNCTIONS:
        raise InvalidValue(f"a graph of nd has no {name!r}")
    return FUNCTIONS[name](*operands, **named)


def _function_for(maker: Operator | str) -> Callable[..., Any]:
    """A text names an infix form of `nd`."""
    name = maker if isinstance(maker, str) else maker._name
    if isinstance(maker, str) or name in _BROADCASTING:
        return functools.partial(_arithmetic, name)
    if OPERATORS.get(name) is not maker:
        raise InvalidValue(f"a graph has no such form of {name}; hybridize the block that calls it")
    if maker._array == "ndarray":
        from ndgrad.symbol._numpy import function_for as numpy_function_for  # only now, as it imports all of `np`

        return numpy_function_for(maker)
    return FUNCTIONS.get(name) or function_for(name.rpartition(".")[2], maker)


# Indexing and the methods that give views leave no note. These rules take a primitive's Step and its only input.


def _window(step: Step, x: Symbol) -> Symbol:
    assert step.params
    starts, strides, counts = step.params
    ends = [start + stride * count for start, stride, count in zip(starts, strides, counts, strict=True)]
    return make("slice", "slice", x, starts, [None if end < 0 else end for end in ends], strides)


def _part(step: Step, x: Symbol) -> Symbol:
    assert step.params
    axis, start, count = step.params
    return make("slice_axis", "slice_axis", x, axis, start, start + count)


def _reshape(step: Step, x: Symbol) -> Symbol:
    if step.shape and all(step.shape):
        return x.reshape(step.shape)
    return x.as_np_ndarray().reshape(step.shape)  # `nd` has no such shapes


_REARRANGING: dict[str, Callable[[Step, Symbol], Symbol]] = dict(
    window=_window,
    part=_part,
    reshape=_reshape,
    transpose=lambda step, x: x.transpose(*step.params or ()),
    transfer=lambda step, x: make("identity", "_copy", x),
    cast=lambda step, x: x.astype(step.dtype),
)


def _from_primitive(step: Step, inputs: list[Any]) -> Symbol:
    name = step.primitive.name
    if name in _REARRANGING:
        return _REARRANGING[name](step, *inputs)
    if name in ("add", "subtract", "multiply", "divide", "modulo", "maximum", "minimum", "power"):
        return _arithmetic(name, *inputs)
    for each in *public().values(), *public("np").values():
        if each._definition.direct is step.primitive:
            return _function_for(each)(*inputs)
    raise InvalidValue(f"no operator stands for its step {name!r}")


class _Builder:
    def __init__(self, steps: dict[int, Step]) -> None:
        self.steps = steps
        self.symbols: dict[int, Symbol] = {}  # by the serial numbers of the nodes
        self.results: dict[Note, Any] = {}
        self.variables = itertools.count()
        self.constants: dict[tuple[int, ...], Symbol] = {}

    def sources(self, step: Step) -> list[int]:
        note = step.note
        serials = step.parents if note is None else [x.serial for x in within((note.args, note.kwargs), Input)]
        return [each for each in serials if each is not None and each in self.steps]

    def build(self, head: int) -> Symbol:
        needed, waiting = set(), [head]
        while waiting:
            if (serial := waiting.pop()) not in needed:
                needed.add(serial)
                waiting += self.sources(self.steps[serial])
        for serial in sorted(needed):  # the order in which they were recorded
            self.symbols[serial] = self.symbol_for(self.steps[serial]).as_nd_ndarray()
        return self.symbols[head]

    def symbol_for(self, step: Step) -> Symbol:
        if step.is_variable:
            return var(f"var{next(self.variables)}")
        if step.note is not None:
            if step.note not in self.results:
                self.results[step.note] = self.called(step.note)
            result = self.results[step.note]
            return (result._apart() if isinstance(result, Symbol) else result)[step.output or 0]
        if step.primitive is None or (None in step.parents and step.operand is None):
            raise InvalidValue(
                "it was computed in part by what no graph can hold, such as a Function, a gradient, an array as an "
                "index or an assignment; or under a debugging tool or the profiler"
            )
        operand = self.argument(step.operand).as_nd_ndarray() if isinstance(step.operand, Input) else step.operand
        return _from_primitive(step, [operand if each is None else self.symbols[each] for each in step.parents])

    def argument(self, given: Input) -> Symbol:
        if (found := self.symbols.get(given.serial)) is None:
            key = given.serial, id(given.constant), given.version
            found = self.constants.setdefault(key, var(f"null{len(self.constants)}"))
        return found.as_np_ndarray() if given.in_numpy else found

    def called(self, note: Note) -> Any:
        kwargs = {key: each for key, each in (note.kwargs or {}).items() if key not in ("out", "name")}
        args, kwargs = mapped(self.argument, (note.args, kwargs), Input)
        if isinstance(graph := note.maker, Graph):
            return Symbol(graph.rebuilt({node: x._heads[0] for node, x in zip(graph.variables, args[0], strict=True)}))
        return _function_for(note.maker)(*args, **kwargs)


def get_symbol(x: NDArray) -> Symbol:
    """The recorded history of `x` as a Symbol.

    Its variables are 'var0', 'var1' and so on for the arrays with a gradient buffer, and 'null0' and so on for others.
    """
    if not isinstance(x, NDArray):
        raise InvalidType(f"get_symbol needs an NDArray, got {type(x).__name__}")
    steps = steps_behind(x)
    try:
        symbol = _Builder(steps).build(next(iter(steps))) if steps else var("null0")
    except REPORTED as error:
        raise located(error, "get_symbol") from None
    return symbol.as_np_ndarray() if isinstance(x, ndarray) else symbol
