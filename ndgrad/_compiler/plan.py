"""Gives each value a register. It takes memory when it is made, which goes to a result or the cache after use."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from ndgrad._compiler import strides
from ndgrad._compiler.ir import Op, View
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.program import Place, Program, Step, kernel_named
from ndgrad.context import Context


def _chain(recipe: Any, context: Context) -> Any:
    family = "_cpu" if device_of(context) is None else "_cuda"
    return importlib.import_module(f"ndgrad.{family}.chain").chain(recipe)


def _donors(op: Op, dying: set[int]) -> list[int | None]:
    """For each result, the value that it may overwrite. The replay checks that the view covers all of that."""
    if op.recipe and not op.recipe.product:
        first = len(op.args)
        last = {each: at for at, link in enumerate(op.recipe.links, first) for each in link.operands}
        choices = [[x for at, x in enumerate(op.args) if last[at] <= result] for result in op.recipe.results]
    else:
        choices = [list(op.args) if op.elementwise else [op.base] if op.base else []] * len(op.outs)
    donors: list[int | None] = []
    for out, views in zip(op.outs, choices, strict=True):
        fit = [
            x.value
            for x in views
            if x.value in dying
            and x.value not in donors
            and (x.strides, x.size, numpy.dtype(x.dtype).itemsize) == (None, out.size, numpy.dtype(out.dtype).itemsize)
            and sum(y.value == x.value and not (op.elementwise and y == x) for y in op.reads) == (not op.elementwise)
        ]
        donors.append(fit[0] if fit else None)
    return donors


def planned(
    ops: Sequence[Op],
    inputs: Sequence[int],
    outputs: Sequence[View],
    constants: Mapping[int, NDArray],
    context: Context,
) -> Program:
    registers = {value: at for at, value in enumerate(inputs)}

    def place(view: Any) -> Any:
        if type(view) is not View:
            return view
        return Place(registers.setdefault(view.value, len(registers)), *view[1:])

    steps, read_later = [], {view.value for view in outputs}
    for op in reversed(ops):
        dying = {view.value for view in (*op.reads, *op.outs)} - read_later
        read_later |= dying
        outs, args = op.outs, op.args
        if op.elementwise:
            shape = strides.refined(strides.cuts_of(view.shape for view in args))
            assert shape
            outs, args = (outs[0]._replace(shape=shape),), tuple([strides.laid_on(view, shape) for view in args])
        kernel = _chain(op.recipe, context) if op.recipe else kernel_named(op.name, context)
        results, places, base = tuple(map(place, outs)), tuple(map(place, args)), place(op.base)
        donors = tuple([None if value is None else registers[value] for value in _donors(op, dying)])
        cleared = tuple([registers[value] for value in dying])
        steps.append(Step(kernel, results if op.several else results[0], donors, places, base, cleared))
    places = tuple(map(place, outputs))
    return Program([constants.get(value) for value in registers], tuple(steps[::-1]), places)
