"""Memory planning. Each value gets a register, which is cleared at its last use, unless a result takes its buffer."""

import importlib
from typing import Any

import numpy

from ndgrad._compiler import strides
from ndgrad._compiler.ir import Graph, Launch, View
from ndgrad._core.device import device_of
from ndgrad._core.kernels import Kernel
from ndgrad._core.program import Program, RegisterView, Step, kernel_named
from ndgrad.context import Context


class _Registers(dict[int, int]):
    """By value. They are numbered as they are first asked for."""

    def __missing__(self, value: int) -> int:
        register = self[value] = len(self)
        return register

    def view(self, view: View) -> RegisterView:
        return RegisterView(self[view.value], view.dtype, view.shape, view.strides, view.offset)


def plan_memory(graph: Graph) -> Program:
    """It goes from the last launch to the first, so it meets each value at its last use."""
    registers = _Registers({value: at for at, value in enumerate(graph.inputs)})
    steps, used_later = [], {view.value for view in graph.outputs}
    for launch in reversed(graph.launches):
        last_used = {view.value for view in (*launch.reads, *launch.outs)} - used_later
        used_later |= last_used
        steps.append(_step(launch, last_used, registers, graph.values.context))
    outputs = tuple(map(registers.view, graph.outputs))
    return Program([graph.values.constants.get(value) for value in registers], tuple(steps[::-1]), outputs)


def _step(launch: Launch, last_used: set[int], registers: _Registers, context: Context) -> Step:
    outs, args = _on_one_shape(launch) if launch.elementwise else (launch.outs, launch.args)
    return Step(
        _kernel(launch, context),
        tuple(map(registers.view, outs)),
        launch.returns_tuple,
        tuple([registers.view(each) if type(each) is View else each for each in args]),
        launch.base and registers.view(launch.base),
        tuple([None if value is None else registers[value] for value in _overwritten(launch, last_used)]),
        tuple([registers[value] for value in last_used]),
    )


def _kernel(launch: Launch, context: Context) -> Kernel:
    if launch.chain is None:
        return kernel_named(launch.kernel, context)
    back_end = "_cpu" if device_of(context) is None else "_cuda"
    return importlib.import_module(f"ndgrad.{back_end}.chain").chain_kernel(launch.chain)


def _on_one_shape(launch: Launch) -> tuple[tuple[View, ...], tuple[Any, ...]]:
    """The result and the operands of an elementwise launch, as its kernel takes them."""
    [out], shape = launch.outs, strides.common_shape(launch.args)
    assert shape
    return (View(out.value, out.dtype, shape),), tuple([strides.laid_on(view, shape) for view in launch.args])


def _overwritten(launch: Launch, last_used: set[int]) -> list[int | None]:
    """For each result, the value whose buffer it may take. Replay checks that nothing else holds that buffer."""
    chosen: list[int | None] = []
    for at, out in enumerate(launch.outs):
        for view in _read_before_written(launch, at):
            is_free = view.value in last_used and view.value not in chosen
            if is_free and _has_same_layout(view, out) and _is_only_read(launch, view):
                chosen.append(view.value)
                break
        else:
            chosen.append(None)
    return chosen


def _read_before_written(launch: Launch, result: int) -> list[View]:
    """The operands of which the kernel is done with each element, when it writes that element of the result."""
    if launch.elementwise:
        return launch.reads
    if chain := launch.chain:
        if chain.product:  # which writes before the chain reads
            return []
        return [view for at, view in enumerate(launch.args) if chain.last_read(at) <= chain.results[result]]
    return [launch.base] if launch.base else []


def _has_same_layout(view: View, out: View) -> bool:
    if view.strides is not None or view.size != out.size:
        return False
    return view.dtype is out.dtype or numpy.dtype(view.dtype).itemsize == numpy.dtype(out.dtype).itemsize


def _is_only_read(launch: Launch, view: View) -> bool:
    """Whether no other read of the same buffer would see the new values. `x * x` reads both before it writes."""
    reads = [each for each in launch.reads if each.value == view.value]
    return len(reads) == 1 or (launch.elementwise and all(each == view for each in reads))
