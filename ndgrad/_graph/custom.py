"""The node of an operator that a user has written in Python."""

import types
from collections.abc import Mapping
from typing import Any

from ndgrad._base.errors import NeedsValues
from ndgrad._compiler.stand_in import TRACING, StandIn
from ndgrad._core.array import NDArray
from ndgrad._core.tracer import placeholder
from ndgrad._graph.call import Call, Plain
from ndgrad._graph.infer_shapes import Known, from_mxnet, to_mxnet
from ndgrad._ops.definition import GraphFacts
from ndgrad._ops.shared.custom import Custom
from ndgrad.context import current_context


class CustomCall(Call):
    promotes = True
    RUNS_PYTHON = "it runs Python code"

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.custom = custom = Custom(params)
        self.schema, self.attrs, self.settings = Plain("Custom", custom.attrs), custom.attrs, types.SimpleNamespace()
        self.inputs, self._outputs = custom.arguments + custom.states, custom.outputs
        self.output_count = len(custom.outputs)
        self.facts = GraphFacts(
            auxiliary=tuple(custom.states),
            needs_head_grad=custom.prop.need_top_grad_,
            in_mode=lambda p, training: None,
            solve_shapes=self._shapes,
            solve_dtypes=self._dtypes,
            precision="wide",
        )

    def _shapes(self, given: list[Known]) -> tuple[list[Known], list[Known]]:
        if given[0] is None:
            return given, []
        try:
            inputs, outputs = self.custom.shapes([to_mxnet(each) or () for each in given])
        except (IndexError, AssertionError, ValueError, ZeroDivisionError):  # it needs shapes that may come later
            return given, []
        return list(map(from_mxnet, inputs)), list(map(from_mxnet, outputs))

    def _dtypes(self, given: list[Any]) -> tuple[list[Any], list[Any]]:
        if given and given[0] is None:
            return [], []
        return self.custom.dtypes([each or given[0] for each in given])

    def run(self, arrays: list[NDArray], changes: Any = None) -> list[NDArray]:
        context = current_context()
        if context is TRACING:
            return [placeholder(*each, context) for each in self.custom.results(arrays)]
        if isinstance(context, StandIn):
            raise NeedsValues(self.RUNS_PYTHON)
        return self.custom.run(arrays, context)
