"""Compiles an eager call that keeps recurring, for `_core/replay.pyx`. The program must give the call's own bits."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import Anomaly
from ndgrad._base.nests import mapped, within
from ndgrad._compiler.compiled import CompiledVersion, Specialization
from ndgrad._compiler.ir import Graph
from ndgrad._compiler.lower import Input, Trace
from ndgrad._compiler.passes import Optimized, for_replay
from ndgrad._compiler.plan import plan_memory
from ndgrad._core.array import NDArray, as_nd, as_numpy, ndarray
from ndgrad._core.masks import marks_of
from ndgrad._core.replay import Replay, can_replay
from ndgrad._core.scopes import current_tracing
from ndgrad._core.write import needs_gradient
from ndgrad._primitives.streams import next_streams
from ndgrad.context import Context

MOST_CONSTANT_BYTES = 1 << 14  # that one program may hold
# A compiled call holds its inputs, which the tape may not. Past so many bytes, a short one must spare as many.
MOST_BYTES_HELD, MANY_LAUNCHES = 1 << 14, 14

Run = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class _Refused(Exception):
    """No program could stand for the call."""


class _Place:
    """Stands for an array among a call's arguments."""

    def __init__(self, array: NDArray) -> None:
        self.in_its_class = as_numpy if type(array) is ndarray else as_nd


class _Call:
    """A call as a function of its arrays, none of which it keeps. `results` are those of its first trace."""

    def __init__(self, run: Run, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._run, self._arguments = run, mapped(_Place, (args, kwargs), NDArray)
        self.results: Any = None

    def __call__(self, arrays: list[NDArray], context: Context) -> list[NDArray]:
        pending = iter(arrays)
        with context:
            results = self._run(*mapped(lambda place: place.in_its_class(next(pending)), self._arguments, _Place))
        listed = list(results) if type(results) in (list, tuple) else [results]
        if not listed or not all(isinstance(each, NDArray) and each.context == context for each in listed):
            raise _Refused
        if not can_replay(listed, arrays):
            raise _Refused
        self.results = results if self.results is None else self.results
        return list(map(as_nd, listed))


def _bytes_of(arrays: Iterable[Any]) -> int:
    """Of arrays or views."""
    return sum([each.size * numpy.dtype(each.dtype).itemsize for each in arrays])


def _bytes_made(graph: Graph) -> int:
    return _bytes_of([out for launch in graph.launches for out in launch.outs])


def compile_call(run: Run, args: tuple[Any, ...], kwargs: dict[str, Any], context: Context) -> Replay | None:
    """None if the call must stay as it is."""
    if current_tracing():  # which would take our changes of mode for the block's
        return None
    call, arrays = _Call(run, args, kwargs), within((args, kwargs), NDArray)
    try:
        with collector_paused():
            compiled = (_with_gradient if any(map(needs_gradient, arrays)) else _alone)(call, arrays, context)
    except Anomaly:  # an earlier call's, which a GPU has only now reported
        raise
    # The function runs next, and raises any error that the call itself has.
    except Exception:
        return None
    call.results = ()  # they hold the trace
    return compiled


def _alone(call: _Call, arrays: list[NDArray], context: Context) -> Replay:
    inputs = [Input(each._type, each.shape) for each in arrays]
    trace = Trace(call, inputs, context, marks_of(arrays))
    _check(trace)
    graph = for_replay(trace.graph, folds=True)
    if _constant_bytes(graph) > MOST_CONSTANT_BYTES:
        trace = Trace(call, inputs, context, marks_of(arrays))
        graph = for_replay(trace.graph, folds=False)
    if _constant_bytes(graph) > MOST_CONSTANT_BYTES:
        raise _Refused
    draw = functools.partial(next_streams, trace.stream_count) if trace.stream_count else None
    return Replay(plan_memory(graph), draw, call.results)


def _constant_bytes(graph: Graph) -> int:
    read = {view.value for view in graph.outputs} | {view.value for each in graph.launches for view in each.reads}
    return _bytes_of([graph.values.constants[value] for value in read if value in graph.values.constants])


def _with_gradient(call: _Call, arrays: list[NDArray], context: Context) -> Replay:
    source = Specialization(call, arrays, context)
    trace = source.traced()
    _check(trace)
    if trace.result_count != 1 or len(trace.graph.gradients) != 1:  # each result would free the graph of the others
        raise _Refused
    # A product keeps its order of additions only if it gets its operands as the tape gives them. And a loop of lookups
    # stays linear only while no call holds the table.
    last = trace.graph.producers.get(trace.graph.gradients[0].value)
    if not last or last.primitive.accumulates or any(each.primitive.epilogue_row for each in trace.graph.launches):
        raise _Refused
    if len(trace.graph.launches) < MANY_LAUNCHES and _bytes_of(arrays) > MOST_BYTES_HELD:
        optimized = Optimized(trace)
        saved = _bytes_made(trace.graph) - _bytes_made(optimized.forward()) - _bytes_made(optimized.backward())
        if saved < _bytes_of(arrays):
            raise _Refused
    version = CompiledVersion(source)
    version.is_closed = True
    return Replay(version, None, call.results)


def _check(trace: Trace) -> None:
    # After an error the function runs too, and would draw again.
    may_draw_twice = trace.stream_count and any(each.primitive.raises for each in trace.graph.launches)
    if trace.written or trace.attention_sites or may_draw_twice:
        raise _Refused
