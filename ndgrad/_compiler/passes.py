"""Cuts a trace into a forward and a backward program, and chooses what the first saves for the second."""

from collections.abc import Collection, Iterable
from typing import Any

from ndgrad._base.ordering import in_order
from ndgrad._compiler import fuse
from ndgrad._compiler.ir import Op, View
from ndgrad._compiler.lower import Trace, Wanted
from ndgrad._compiler.plan import planned
from ndgrad._compiler.simplify import Code
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import PRIMITIVES
from ndgrad._core.program import Program
from ndgrad._core.sums import Deferred

LEAST_RECOMPUTED = 1 << 16  # elements; a smaller array waits in the cache
SAVING_COST = 16  # of writing an element to memory and reading it back, in additions
_ADDING = "add_window", "scatter_add"


def _needed(code: Code, views: Iterable[View], checks: list[Op], given: Collection[int], start: int) -> list[Op]:
    """The launches behind `views`, in their order; but one from before `start` waits until it is needed."""

    def makers(views: Iterable[View]) -> list[Op]:
        values = [view.value for view in views if view.value not in given and view.value not in code.constants]
        return [code.makers[value] for value in values if value in code.makers]

    roots = makers(views) + checks
    found = in_order(roots, lambda op: makers(op.reads))
    ordered = sorted([op for op in found if op.number >= start], key=lambda op: op.number)
    return in_order(ordered + roots, lambda op: makers(op.reads)) if start else ordered


def _program(code: Code, order: list[fuse.Group | Op], inputs: list[int], outputs: list[View]) -> Program:
    return planned(fuse.sealed(order, outputs, code), inputs, outputs, code.constants, code.context)


class Pullback:
    """A backward pass, traced. A gradient that only adds to some places of zeros is left to the engine to add."""

    def __init__(self, trace: Trace, wanted: Wanted) -> None:
        self.heads, gradients, self.checks = trace.backward(wanted)
        self.forms: list[Any] = []
        self.outputs: list[View] = []
        for view in gradients:
            op = view and trace.code.makers.get(view.value)
            if op and op.name in _ADDING and op.base and op.base.value in trace.code.zeros and op.outs == (view,):
                self.forms.append((PRIMITIVES[op.name], [... if type(x) is View else x for x in op.args]))
                self.outputs += op.reads[:-1]
            else:
                self.forms.append(view and ...)
                self.outputs += [view] if view else []


class Backward:
    def __init__(self, trace: Trace, pullback: Pullback, saved: list[int]) -> None:
        code, self._forms = trace.code, pullback.forms
        defers = any(type(form) is tuple for form in self._forms)
        self._absent = None if defers else [at for at, form in enumerate(self._forms) if form is None]
        ops = _needed(code, pullback.outputs, pullback.checks, set(saved), trace.length)
        inputs = [*[view.value for view in trace.inputs + pullback.heads], *saved]
        self.program = _program(code, fuse.grouped(ops, code), inputs, pullback.outputs)

    def gradients(self, outputs: list[NDArray]) -> list[Any]:
        """From the outputs of the program: one for each input, and then their uses if any are asked for."""
        if self._absent is not None:
            for at in self._absent:
                outputs.insert(at, None)  # type: ignore[arg-type]
            return outputs
        pending = iter(outputs)
        return [
            next(pending)
            if form is ...
            else form and Deferred(form[0], *[next(pending) if each is ... else each for each in form[1]])
            for form in self._forms
        ]


def _read_by(trace: Trace, pullback: Pullback) -> set[int]:
    """The values of the forward pass that the backward pass reads."""
    code = trace.code
    early = {value for value, op in code.makers.items() if op.number < trace.length} - code.constants.keys()
    ops = _needed(code, pullback.outputs, pullback.checks, early, 0)
    return {view.value for views in (pullback.outputs, *[op.reads for op in ops]) for view in views} & early


def _recompute(group: fuse.Group, saved: set[int], stored: set[int], code: Code) -> None:
    """Save what a chain reads in place of what it makes on the way, if that moves less memory."""
    size = group.ops[0].outs[0].size
    spared = {op.outs[0].value for op in group.links} & saved - stored
    if size < LEAST_RECOMPUTED or not spared:
        return
    sources, cost = set(spared), 0.0
    for op in reversed(group.links):
        value = op.outs[0].value
        if value in sources and (value in spared or value not in saved):
            sources = sources - {value} | {view.value for view in op.args}
            cost += fuse.cost_of(op)
    sources = {value for value in sources - saved if value in code.makers and value not in code.constants}
    if cost < SAVING_COST * (len(spared) - sum(code.wholes[value].size for value in sources) / size):
        saved.difference_update(spared)
        saved.update(sources)


def forward_program(trace: Trace, pullback: Pullback | None) -> tuple[Program, list[int]]:
    """It gives the outputs, the new states, and then the saved values, whose numbers come with it."""
    code, results = trace.code, [*trace.outputs, *trace.states.values()]

    def arranged() -> list[fuse.Group | Op]:
        outputs = results + [code.wholes[value] for value in saved]
        return fuse.grouped(_needed(code, outputs, trace.checks, (), 0), code)

    saved = _read_by(trace, pullback) if pullback else set()
    order, before = arranged(), set(saved)
    stored = fuse.read_outside(order) | {view.value for view in results}
    for each in order:
        if isinstance(each, fuse.Group):
            _recompute(each, saved, stored, code)
    order = order if saved == before else arranged()
    outputs = results + [code.wholes[value] for value in sorted(saved)]
    return _program(code, order, [view.value for view in trace.inputs], outputs), sorted(saved)
