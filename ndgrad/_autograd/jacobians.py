"""Jacobians and Hessians. A backward pass is traced once, and replayed for many rows of the identity at a time."""

import functools
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy

from ndgrad._autograd.batching import RULES
from ndgrad._autograd.derivatives import (
    Argnums,
    Function,
    Recorded,
    filled,
    now_or_later,
    pulled,
    shaped,
    variable,
)
from ndgrad._base.errors import Anomaly, MXNetError
from ndgrad._base.nests import rebuilt
from ndgrad._core import propagation
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad._core.batched import Launch, Trace, write_rows
from ndgrad._core.compiled import RecordedCall
from ndgrad._core.dispatch import frozen
from ndgrad._core.host import to_numpy
from ndgrad._core.operator import published
from ndgrad._core.tracer import placeholder
from ndgrad._core.watch import Watcher, Watching, is_watched
from ndgrad._primitives import layout, reduce

LEAST_ROWS = 3  # fewer do not repay a trace
BYTES_AT_ONCE = 8 << 20  # what the rows of one replay may hold
FORWARD_COST = 2  # of a column, in rows: it may take more launches, and is transposed at the end
BYTES_PER_LAUNCH = 64 << 10  # writing these takes as long as preparing one launch for the forward direction

# The kernels that are linear in each of these arguments, while the others are constants.
_LINEAR_IN = {
    **dict.fromkeys(("add", "subtract", "multiply", "multiply_no_nan", "multiply_mask"), (0, 1)),
    **dict.fromkeys(("cast", "negative", "divide", "divide_no_nan"), (0,)),
    **dict.fromkeys(("log_grad", "relu_grad", "leaky_grad", "tanh_grad", "sigmoid_grad", "gelu_grad"), (0,)),
    "multiply_add": (0, 1, 2),
    "where": (1, 2),
}

Blocks = list[list[NDArray]]  # for each output and then each input, in any shape


def _unit_rows(like: NDArray, start: int, count: int) -> NDArray:
    """Rows of the identity matrix, each in the shape of `like`."""
    zeros = layout.full((count * like.size,), 0, like._type, like.context)
    ones = layout.full((count,), 1, like._type, like.context)
    return layout.reshape(layout.set_window(zeros, ones, (start,), (like.size + 1,)), (count, *like.shape))


def _alone(head: NDArray, position: int, count: int) -> list[NDArray | None]:
    """Zeros cannot stand in for the other heads, since a product would pass on a NaN behind them."""
    return [head if at == position else None for at in range(count)]


def _by_passes(call: Recorded, position: int) -> list[NDArray]:
    """The derivatives of one output for each input, from a backward pass for each element."""
    output, rows = call.outputs[position], []
    if not output.size:
        return [layout.full((0,), 0, x._type, x.context) for x in call.inputs]
    for at in range(output.size):
        head = layout.reshape(_unit_rows(output, at, 1), output.shape)
        gradients = call.pull(_alone(head, position, len(call.outputs)), call.linked)
        rows.append([layout.reshape(as_nd(each), (each.size,)) for each in gradients])
    return [layout.concat(*parts, 0) for parts in zip(*rows, strict=True)]


class _TracedPass:
    """A backward pass as a function of the gradient of `heads[position]`. It has run once, on zeros."""

    def __init__(self, pull: Callable[[list[Any]], list[NDArray]], heads: list[NDArray], position: int) -> None:
        self.head = heads[position]
        zeros = published(filled(self.head, 0))
        self.trace = Trace(lambda head: list(map(as_nd, pull(_alone(head, position, len(heads))))), zeros)
        self.rows_at_once = max(BYTES_AT_ONCE // self.trace.bytes_held, 1)

    def rows(self) -> list[NDArray]:
        """Each gradient, with a row for each element of the head."""
        total, results = self.head.size, self.trace.results
        if total <= self.rows_at_once:
            found = self.trace.replay(_unit_rows(self.head, 0, total), RULES)
            return [layout.broadcast_to(rows, (total, *x.shape)) for rows, x in zip(found, results, strict=True)]
        wholes = [placeholder((total, *x.shape), x._type, x.context) for x in results]
        step = math.ceil(total / math.ceil(total / self.rows_at_once))
        for start in range(0, total, step):
            count = min(step, total - start)
            for whole, rows in zip(wholes, self.trace.replay(_unit_rows(self.head, start, count), RULES), strict=True):
                write_rows(whole, start, count, rows)
        return wholes


def _inspects_head(launch: Launch) -> bool:
    """As a rule does that treats a zero gradient apart, at a pole or a tie. No transpose would do the same."""
    linear = _LINEAR_IN.get(launch.name, ())
    return launch.elementwise and any(varies and at not in linear for at, varies in enumerate(launch.vary))


def _prefers_forward(call: Recorded, passes: list[_TracedPass]) -> bool:
    columns = sum(x.size for x in call.inputs)
    saved = sum((each.head.size - FORWARD_COST * columns) * each.trace.bytes_made for each in passes)
    launches = [launch for each in passes for launch in each.trace.launches]
    if not columns or saved <= BYTES_PER_LAUNCH * (len(launches) + 1):
        return False
    # A column has the dtype and the context of an output, and the result needs those of an input.
    if len({(x._type, x.context) for x in call.inputs + call.outputs}) > 1:
        return False
    if any(each.changes_dtype or _inspects_head(each) for each in launches):  # a cast would round other numbers
        return False
    return not propagation.has_poles([each.head for each in passes if each.trace.launches], call.inputs)


def _are_finite(arrays: list[NDArray]) -> bool:
    sums = [reduce.sum(layout.widened(frozen(as_nd(x))), tuple(range(x.ndim))) for x in arrays]
    return all(numpy.isfinite(to_numpy(each)).all() for each in sums)


def _by_columns(call: Recorded) -> Blocks | None:
    """The forward direction, as the backward pass of the backward pass. None where that might give other results:
    if a rule has no derivative, or if an infinity or a NaN appears, which each direction spreads in its own way."""
    heads = [variable(published(filled(each, 1)), False) for each in call.outputs]
    columns = []
    try:
        gradients = call.pull(heads, True)
        if not _are_finite(gradients):
            return None
        for at, x in enumerate(call.inputs):
            if not x.size:
                columns.append([layout.full((0, *each.shape), 0, x._type, x.context) for each in heads])
                continue
            traced = _TracedPass(lambda tangents: pulled(gradients, tangents, heads, False), gradients, at)
            if not traced.trace.is_complete:
                return None
            columns.append(traced.rows())
    except Anomaly:  # an earlier call's, which the slower way would not meet again
        raise
    except MXNetError:
        return None
    if not _are_finite([each for blocks in columns for each in blocks]):
        return None
    return [[layout.transpose(x, (*range(1, x.ndim), 0)) for x in blocks] for blocks in zip(*columns, strict=True)]


def _can_trace(call: Recorded) -> bool:
    """Users' code may read a gradient's values or count its calls, a watcher wants to see each pass, and a copy to
    another device is no launch."""
    if call.linked or is_watched():
        return False
    calls = {each for each in call.steps if isinstance(each, type) and not issubclass(each, numpy.generic)}
    return calls <= {RecordedCall} and layout.transfer not in call.steps


def _blocks(call: Recorded) -> Blocks:
    passes, is_compiled = {}, RecordedCall in call.steps
    if _can_trace(call) and sum(each.size for each in call.outputs) >= LEAST_ROWS:
        pull = functools.partial(call.pull, linked=False)
        with Watching(Watcher()) if is_compiled else nullcontext():  # under which a graph runs its operators
            for at, output in enumerate(call.outputs):
                if output.size:
                    passes[at] = _TracedPass(pull, call.outputs, at)
    call.check_linear(passes[0].trace.results if passes and len(call.outputs) == 1 else None)
    if not all(each.trace.is_complete for each in passes.values()):
        passes = {}
    if passes and _prefers_forward(call, list(passes.values())) and (blocks := _by_columns(call)):
        return blocks
    if is_compiled:  # its own backward program is faster than a replay of so few rows
        passes = {at: each for at, each in passes.items() if each.rows_at_once >= LEAST_ROWS}
    return [passes[at].rows() if at in passes else _by_passes(call, at) for at in range(len(call.outputs))]


def _jacobian(name: str, f: Function, inputs: Any, train_mode: bool | None) -> Any:
    call = Recorded(name, f, inputs, train_mode)

    def finished(block: NDArray, output: NDArray, x: NDArray) -> NDArray:
        return like(published(layout.reshape(block, output.shape + x.shape)), x)

    results = [
        shaped(inputs, [finished(block, output, x) for block, x in zip(blocks, call.inputs, strict=True)])
        for blocks, output in zip(_blocks(call), call.outputs, strict=True)
    ]
    return shaped(call.returned, results)


def jacobian(f: Function, inputs: Any = None, *, argnums: Argnums | None = None, train_mode: bool | None = None) -> Any:
    """For each output and then each input, the derivatives, in the shape `output.shape + input.shape`.

    It calls `f` once. The arguments are as for `value_and_grad`.
    """
    return now_or_later(functools.partial(_jacobian, "jacobian", train_mode=train_mode), f, inputs, argnums)


def hessian(f: Function, inputs: Any = None, *, argnums: Argnums | None = None, train_mode: bool | None = None) -> Any:
    """The `jacobian` of the gradient of `f`, which must return one element."""

    def compute(f: Function, inputs: Any) -> Any:
        def gradient(*args: Any) -> Any:
            given = rebuilt(inputs, args) if isinstance(inputs, list | tuple) else args[0]
            call = Recorded("hessian", f, given, None)
            call.check_scalar()
            return shaped(given, call.pull([filled(call.outputs[0], 1)], True))

        return _jacobian("hessian", gradient, inputs, train_mode)

    return now_or_later(compute, f, inputs, argnums)
