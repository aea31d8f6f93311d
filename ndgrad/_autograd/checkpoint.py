"""`autograd.checkpoint`: the tape keeps a function's arguments, and runs it again in backward."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.errors import MXNetError
from ndgrad._base.nests import mapped, within
from ndgrad._core import propagation
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad._core.calls import record_call
from ndgrad._core.compiled import held
from ndgrad._core.dispatch import Primitive, frozen
from ndgrad._core.host import to_numpy
from ndgrad._core.modes import ARRAY, SHAPE, STATES_HELD
from ndgrad._core.scopes import ModeScope
from ndgrad._core.segments import drop_unshared, survey
from ndgrad._core.tape import is_recording, is_training, node_count
from ndgrad._core.watch import Watching
from ndgrad._core.write import are_copies, is_live
from ndgrad._primitives import elementwise, layout, reduce
from ndgrad._primitives.streams import noted, supplied
from ndgrad.context import current_context

# By the size of a float. A graph may be compiled for one run and not for the other, and then rounds differently.
_ROUNDING = dict(bfloat16=1e-1, float16=1e-2, float32=1e-4, float64=1e-10)


def checkpoint(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`f(*args, **kwargs)`, without keeping what it computes on the way: backward runs it again, with the same random
    draws. Gradients also reach the arrays that `f` finds by itself, such as a block's parameters.

    With no arguments, it gives a function that does this.
    """
    if args or kwargs:
        return _checkpointed(f, args, kwargs)
    return functools.wraps(f, updated=())(lambda *args, **kwargs: _checkpointed(f, args, kwargs))


def _checkpointed(f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if not is_recording():
        return f(*args, **kwargs)
    call, count = _Call(f, _held((args, kwargs))), node_count()
    with noted(call.draws):
        returned = f(*args, **kwargs)
    outputs = [each for each in within(returned, NDArray) if is_live(each)]
    sources, call.contents = survey(outputs, count)
    call.sources, call.outputs = list(sources), list(map(frozen, outputs))
    call.has_poles = propagation.has_poles(outputs, list(sources.values()))
    results = iter(record_call(tuple(sources.values()), outputs, call))
    returned = mapped(lambda each: next(results) if is_live(each) else each, returned, NDArray)
    del outputs  # and with them the tape of `f`
    drop_unshared(call.contents)
    return returned


def _held(nest: Any) -> Any:
    return mapped(lambda each: like(held([each])[0], each), nest, NDArray)


def _total(x: NDArray) -> float:
    return to_numpy(reduce.sum(layout.widened(x), tuple(range(x.ndim)))).item()


def _agree(first: Any, second: Any, exactly: bool = True) -> bool:
    if not (isinstance(first, NDArray) and isinstance(second, NDArray)):
        return first is None or repr(first) == repr(second)
    if (first.shape, first._type) != (second.shape, second._type):
        return False
    if are_copies(first, second) or not first.size:
        return True
    a, b = (as_nd(frozen(each)) for each in (first, second))
    differ = elementwise.not_equal(a, b)
    if layout.is_float(a):
        sizes, rounding = elementwise.minimum(abs(a), abs(b)), 0 if exactly else _ROUNDING[a.dtype.__name__]
        limit = rounding and rounding * (sizes + _total(elementwise.where(sizes < 1, sizes, 1)) / a.size)
        differ = (abs(a - b) > limit) + elementwise.not_equal(elementwise.equal(a, a), elementwise.equal(b, b))
    return not _total(layout.cast(differ, numpy.float32))


def _steps(contents: list[Any]) -> list[Any]:
    return [(at, each) for at, each in enumerate(contents) if isinstance(each, Primitive | type)]


class _Call:
    def __init__(self, f: Callable[..., Any], arguments: Any) -> None:
        self.f, self.arguments = f, arguments
        self.context, self.training, self.numpy = current_context(), is_training(), (SHAPE.get(), ARRAY.get())
        self.has_poles = False
        self.draws: list[int] = []
        self.sources: list[int] = []  # the serial numbers of the nodes that it starts from
        # To notice a change: its results, and the numbers and arrays from outside that its gradient depends on.
        self.outputs: list[NDArray] = []
        self.contents: list[Any] = []

    def __repr__(self) -> str:
        return "checkpoint"

    def __call__(self, gradients: dict[int, NDArray], request: propagation.Request) -> list[Any]:
        count, draws = node_count(), itertools.chain(self.draws, itertools.repeat(0))
        with ModeScope(True, self.training), self.context, SHAPE.scope(self.numpy[0]), ARRAY.scope(self.numpy[1]):
            args, kwargs = _held(self.arguments)
            with STATES_HELD.scope(True), supplied(draws):
                outputs = [each for each in within(self.f(*args, **kwargs), NDArray) if is_live(each)]
        sources, contents = survey(outputs, count)
        with Watching(None):
            if sources.keys() != set(self.sources) or not self._is_as_before(outputs, contents):
                raise MXNetError(
                    f"checkpoint: {getattr(self.f, '__name__', type(self.f).__name__)} gave other results when "
                    "backward ran it again; until then, nothing that it reads may change, apart from its arguments"
                )
        return request.pull_back(outputs, gradients, [sources[serial] for serial in self.sources])

    def _is_as_before(self, outputs: list[NDArray], contents: list[Any]) -> bool:
        same_steps = len(contents) == len(self.contents) and _steps(contents) == _steps(self.contents)
        if len(outputs) != len(self.outputs) or (same_steps and not all(map(_agree, self.contents, contents))):
            return False
        return all(_agree(a, b, same_steps) for a, b in zip(self.outputs, outputs, strict=True))
