"""The forms in which a backward program hands its gradients to the engine."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from ndgrad._compiler.ir import Graph, Launch, View
from ndgrad._compiler.simplify import drop_dead_code
from ndgrad._core.array import NDArray
from ndgrad._core.sums import Deferred


class _Absent:
    """No gradient reaches the input."""

    def take(self, outputs: Iterator[NDArray]) -> None:
        return None


class _Dense:
    def take(self, outputs: Iterator[NDArray]) -> NDArray:
        return next(outputs)


class _Sparse:
    """The program gives the operands of an accumulating launch, which the engine applies to its own sum."""

    def __init__(self, launch: Launch) -> None:
        self._primitive, self._args = launch.primitive, launch.args

    def take(self, outputs: Iterator[NDArray]) -> Deferred:
        return Deferred(self._primitive, *[next(outputs) if type(each) is View else each for each in self._args])


class GradientForms:
    """Turns the outputs of a backward program into a gradient for each input, and then its uses, if asked for."""

    def __init__(self, forms: Sequence[_Absent | _Dense | _Sparse]) -> None:
        self._forms = forms
        self._has_sparse = any(isinstance(form, _Sparse) for form in forms)
        self.are_dense = all(isinstance(form, _Dense) for form in forms)
        self._absent = [at for at, form in enumerate(forms) if isinstance(form, _Absent)]

    def gradients(self, outputs: list[Any]) -> list[Any]:
        if self._has_sparse:
            pending = iter(outputs)
            return [form.take(pending) for form in self._forms]
        for at in self._absent:  # the usual case, with no Python call for each parameter
            outputs.insert(at, None)
        return outputs


def defer_accumulations(graph: Graph, has_gradient: Sequence[bool]) -> tuple[Graph, GradientForms]:
    """A gradient that only adds to some places of zeros is left to the engine, which spares a full array."""
    forms: list[_Absent | _Dense | _Sparse] = []
    pending, outputs = iter(graph.gradients), list[View]()
    for is_present in has_gradient:
        if not is_present:
            forms.append(_Absent())
        elif launch := _accumulation_into_zeros(graph, gradient := next(pending)):
            forms.append(_Sparse(launch))
            outputs += [each for each in launch.args if type(each) is View]
        else:
            forms.append(_Dense())
            outputs.append(gradient)
    if outputs != list(graph.gradients):
        graph = drop_dead_code(dataclasses.replace(graph, gradients=outputs))
    return graph, GradientForms(forms)


def _accumulation_into_zeros(graph: Graph, gradient: View) -> Launch | None:
    launch = graph.producers.get(gradient.value)
    if not (launch and launch.primitive.accumulates and launch.outs == (gradient,)):
        return None
    return launch if launch.base and graph.values.is_zero(launch.base) else None
