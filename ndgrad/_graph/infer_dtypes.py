"""Dtype inference, which needs no shapes: values that must share a dtype form a set."""

from collections.abc import Mapping
from typing import Any

import numpy

from ndgrad._base.errors import REPORTED
from ndgrad._base.types import DType
from ndgrad._core.dtypes import DTYPES
from ndgrad._graph.call import Call
from ndgrad._graph.ir import Graph, Node

_BFLOAT16 = "12"


class _Sets:
    def __init__(self, count: int) -> None:
        self.parents = list(range(count))
        self.dtypes: list[DType | None] = [None] * count  # of the roots

    def root(self, value: int) -> int:
        while self.parents[value] != value:
            self.parents[value] = value = self.parents[self.parents[value]]
        return value

    def __getitem__(self, value: int) -> DType | None:
        return self.dtypes[self.root(value)]

    def assign(self, value: int, dtype: DType | None) -> None:
        known = self[value]
        if known and dtype and known is not dtype:
            raise TypeError(f"dtypes {known.__name__} and {dtype.__name__} must be equal")
        self.dtypes[self.root(value)] = known or dtype

    def join(self, first: int, second: int) -> None:
        self.assign(first, self[second])
        self.parents[self.root(second)] = self.root(first)


def _stated(node: Node) -> DType | None:
    text = node.notes.get("__dtype__", "-1").strip()
    if text == "-1":
        return None
    if text == _BFLOAT16:  # as such parameters are loaded
        return numpy.float32
    if not text.isdecimal() or int(text) >= len(DTYPES):
        raise TypeError(f"__dtype__ is {text!r}, which is not the code of a supported dtype")
    return DTYPES[int(text)]


def _results(call: Call, given: list[Any]) -> list[Any] | None:
    if call.facts.result_dtypes:
        return call.facts.result_dtypes(call.settings, given)
    return [getattr(call.settings, "dtype", None) or (None if given else numpy.float32)] * call.output_count


def _visit(sets: _Sets, call: Call, inputs: list[int], outputs: range) -> None:
    facts = call.facts
    if facts.solve_dtypes:
        for values, dtypes in zip((inputs, outputs), facts.solve_dtypes([sets[x] for x in inputs]), strict=True):
            for value, dtype in zip(values, dtypes, strict=False):
                sets.assign(value, sets[value] or dtype)
        return
    shared = (
        []
        if facts.own_dtype == "all"
        else [v for at, v in enumerate(inputs) if call.input_name(at) not in facts.own_dtype]
    )
    for value in shared[1:]:
        sets.join(shared[0], value)
    results = _results(call, [sets[value] for value in inputs])
    for value, dtype in zip(outputs, results or (), strict=False):
        if dtype:
            sets.assign(value, dtype)
        elif shared and (not facts.result_dtypes or sets[inputs[0]] or value == outputs[0]):
            sets.join(shared[0], value)


def _suggest(sets: _Sets, call: Call, inputs: list[int]) -> None:
    if call.facts.solve_dtypes:
        _visit(sets, call, inputs, range(0))
    elif call.facts.input_dtypes and inputs:
        wanted = call.facts.input_dtypes(call.settings, sets[inputs[0]])
        for name, value in zip(call.inputs, inputs, strict=True):
            sets.assign(value, sets[value] or wanted.get(name))


def infer_dtypes(
    graph: Graph, given: Mapping[Node, DType | None], default: DType | None = None, stated: bool = True
) -> list[DType | None]:
    """What is known of each value. A variable that is not `given` starts from its `stated` `__dtype__`."""
    sets = _Sets(graph.value_count)
    # The first pass only joins, so that no suggestion or default gets in before a dtype that is needed further on.
    for guessing in False, True:
        for node in graph.nodes:
            inputs, outputs = graph.values(node.inputs), graph.results(node)
            try:
                if not node.call:
                    sets.assign(outputs[0], given.get(node) or (_stated(node) if stated else None))
                    continue
                if guessing:
                    for value in inputs[:1]:
                        sets.assign(value, sets[value] or default)
                    _suggest(sets, node.call, inputs)
                    for value in inputs:
                        sets.assign(value, sets[value] or default)
                _visit(sets, node.call, inputs, outputs)
            except REPORTED as error:
                raise node.failure(error) from None
    return [sets[value] or default for value in range(graph.value_count)]
