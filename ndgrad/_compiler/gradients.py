"""The forms in which a backward program hands its gradients to the engine."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from ndgrad._compiler.ir import Graph, Launch, View
from ndgrad._compiler.simplify import drop_dead_code
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import NARROW_FLOATS, compute_dtype
from ndgrad._core.sums import Deferred, DeferredSum
from ndgrad._primitives.index import scatter_add
from ndgrad._primitives.layout import cast


class _Absent:
    """No gradient reaches the input."""

    def take(self, outputs: Iterator[NDArray]) -> None:
        return None


class _Dense:
    def take(self, outputs: Iterator[NDArray]) -> NDArray:
        return next(outputs)


class _Sparse:
    """The program gives the operands of accumulating launches, which the engine applies to its own sum."""

    def __init__(self, launches: list[Launch]) -> None:
        self._terms = [(each.primitive, each.args) for each in launches]

    def take(self, outputs: Iterator[NDArray]) -> DeferredSum:
        return DeferredSum(
            [Deferred(prim, *[next(outputs) if type(x) is View else x for x in args]) for prim, args in self._terms]
        )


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
        elif launches := _accumulations_into_zeros(graph, gradient := next(pending)):
            forms.append(_Sparse(launches))
            outputs += [each for launch in launches for each in launch.args if type(each) is View]
        else:
            forms.append(_Dense())
            outputs.append(gradient)
    if outputs != list(graph.gradients):
        graph = drop_dead_code(dataclasses.replace(graph, gradients=outputs))
    return graph, GradientForms(forms)


def _accumulations_into_zeros(graph: Graph, gradient: View) -> list[Launch]:
    """In order. Several lookups in one table count too, and so does the rounding of their sum to float16."""
    launch = graph.producers.get(gradient.value)
    if _accumulates(launch, gradient) and launch and launch.base and graph.values.is_zero(launch.base):
        return [launch]
    if launch and launch.primitive is cast and launch.args[0].strides is None and graph.values.is_whole(gradient):
        is_rounding = gradient.dtype in NARROW_FLOATS and launch.args[0].dtype is compute_dtype(gradient.dtype)
        gradient = launch.args[0]._replace(shape=gradient.shape) if is_rounding else gradient
    lookups = []
    while (launch := graph.producers.get(gradient.value)) and launch.primitive is scatter_add and launch.base:
        if not _accumulates(launch, gradient):
            break
        lookups.append(launch)
        if graph.values.is_zero(gradient := launch.base):
            return lookups[::-1]
    return []


def _accumulates(launch: Launch | None, result: View) -> bool:
    return launch is not None and launch.primitive.accumulates and launch.outs == (result,)
