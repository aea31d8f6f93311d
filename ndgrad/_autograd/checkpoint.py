"""`autograd.checkpoint`: the tape keeps a function's arguments, and runs it again in backward."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._core import engine
from ndgrad._core.array import NDArray, as_legacy, like
from ndgrad._core.host import to_numpy
from ndgrad._core.program import held
from ndgrad._core.scopes import Switched
from ndgrad._core.tape import is_recording, is_training, node_count
from ndgrad._core.watch import Watching
from ndgrad._core.write import is_live
from ndgrad._errors import MXNetError
from ndgrad._modes import ARRAY, SHAPE, STATES_HELD
from ndgrad._nests import mapped, within
from ndgrad._ops.generator import noted, supplied
from ndgrad._primitives import elementwise, layout, reduce
from ndgrad.context import current_context

# By the size of a float. A graph may be compiled for one run and not for the other, and then rounds differently.
_ROUNDING = {2: 1e-2, 4: 1e-4, 8: 1e-10}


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
    sources = engine.frontier(outputs, count)
    call.sources, call.outputs = list(sources), list(map(engine.frozen, outputs))
    results = iter(engine.record_call(tuple(sources.values()), outputs, call))
    return mapped(lambda each: next(results) if is_live(each) else each, returned, NDArray)


def _held(nest: Any) -> Any:
    return mapped(lambda each: like(held([each])[0], each), nest, NDArray)


def _largest(x: NDArray) -> float:
    return to_numpy(reduce.max(elementwise.abs(x), tuple(range(x.ndim)))).item()


def _agree(first: NDArray, second: NDArray) -> bool:
    if (first.shape, first._type) != (second.shape, second._type):
        return False
    first, second = (as_legacy(engine.frozen(each)) for each in (first, second))
    if not first.size or not layout.is_float(first):
        return True
    return not _largest(first - second) > _ROUNDING[numpy.dtype(first._type).itemsize] * _largest(first)


class _Call:
    def __init__(self, f: Callable[..., Any], arguments: Any) -> None:
        self.f, self.arguments = f, arguments
        self.context, self.training, self.numpy = current_context(), is_training(), (SHAPE.get(), ARRAY.get())
        self.draws: list[int] = []
        self.sources: list[int] = []  # the serial numbers of the nodes that it starts from
        self.outputs: list[NDArray] = []

    def __repr__(self) -> str:
        return "checkpoint"

    def __call__(self, gradients: dict[int, NDArray], request: engine.Request) -> list[Any]:
        count, draws = node_count(), itertools.chain(self.draws, itertools.repeat(0))
        with Switched(True, self.training), self.context, SHAPE.scope(self.numpy[0]), ARRAY.scope(self.numpy[1]):
            args, kwargs = _held(self.arguments)
            with STATES_HELD.scope(True), supplied(draws):
                outputs = [each for each in within(self.f(*args, **kwargs), NDArray) if is_live(each)]
        sources = engine.frontier(outputs, count)
        with Watching(None):
            same = sources.keys() == set(self.sources) and len(outputs) == len(self.outputs)
            if not (same and all(map(_agree, self.outputs, outputs))):
                raise MXNetError(
                    f"checkpoint: {getattr(self.f, '__name__', type(self.f).__name__)} gave other results when "
                    "backward ran it again; until then, nothing that it reads may change, apart from its arguments"
                )
        heads, inputs = [outputs[at] for at in gradients], [sources[serial] for serial in self.sources]
        return engine.pull_back(heads, list(gradients.values()), inputs, request.link is not None)
