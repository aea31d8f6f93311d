"""A block's graph, and its running on arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad._compiler.graphs import Runner
from ndgrad._core.array import NDArray, as_legacy, as_numpy
from ndgrad._errors import InvalidValue
from ndgrad._graph.dtypes import infer_dtypes
from ndgrad._graph.interpret import Watcher
from ndgrad._graph.shapes import infer_shapes, to_mxnet
from ndgrad.context import Context
from ndgrad.gluon._nesting import _flatten, _regroup
from ndgrad.gluon._parameter import Parameter
from ndgrad.symbol import Group, Symbol


class Trace:
    """`inputs` has a variable, or None, for each of the flattened arguments."""

    def __init__(self, inputs: Sequence[Symbol | None], result: Any, parameters: Mapping[str, Parameter]) -> None:
        flat, self.form = _flatten(result, "results")
        if not flat or any(isinstance(each, NDArray) for each in flat) or all(each is None for each in flat):
            raise InvalidValue("hybrid_forward must compute its results with F, so that they are symbols in a trace")
        self.inputs = inputs
        self.symbol = Group([each for each in flat if each is not None])
        self.classes = [as_legacy if type(x) is Symbol else as_numpy for x in flat if x is not None for _ in x._heads]
        self.present = [each is not None for each in flat for _ in range(1 if each is None else len(each._heads))]
        graph = self.graph = self.symbol._graph
        positions = {each._heads[0][0].name: at for at, each in enumerate(inputs) if each is not None}
        self.sources: list[Any] = [positions.get(node.name, parameters.get(node.name)) for node in graph.variables]
        if unknown := [node.name for node, each in zip(graph.variables, self.sources, strict=True) if each is None]:
            raise InvalidValue(f"the graph uses {', '.join(unknown)}, which is no input, and no parameter of the block")
        self.parameters = {
            node: each for node, each in zip(graph.variables, self.sources, strict=True) if type(each) is not int
        }
        self.runner = Runner(graph)
        self.device_counts = {each: len(each._contexts()) for each in self.parameters.values() if each._count_is_traced}

    def _given(self, flat: Sequence[Any], attribute: str) -> dict[Any, Any]:
        pairs = zip(self.graph.variables, self.sources, strict=True)
        return {node: getattr(flat[each], attribute) for node, each in pairs if type(each) is int}

    def infer_shapes(self, flat: Sequence[Any]) -> None:
        """Complete the parameters' shapes."""
        known = {
            node: tuple([n if n > 0 else None for n in each.shape])
            for node, each in self.parameters.items()
            if each.shape
        }
        shapes = infer_shapes(self.graph, known | self._given(flat, "shape"), self._given(flat, "_type"))
        for node, parameter in self.parameters.items():
            if (shape := shapes[self.graph.first_value[node]]) is not None:
                parameter.shape = to_mxnet(shape)

    def infer_dtypes(self, flat: Sequence[Any]) -> None:
        """Cast the parameters to suit the inputs."""
        dtypes = infer_dtypes(self.graph, self._given(flat, "_type"), stated=False)
        for node, parameter in self.parameters.items():
            parameter.cast(dtypes[self.graph.first_value[node]] or parameter.dtype)

    def run(self, flat: Sequence[Any], context: Context, watch: Watcher | None) -> Any:
        arrays = [flat[each] if type(each) is int else each.data(context) for each in self.sources]
        heads = self.runner.run(arrays, context, None, watch)
        if self.form == 0:
            return self.classes[0](heads[0])
        results = iter([classed(head) for classed, head in zip(self.classes, heads, strict=True)])
        return _regroup([next(results) if present else None for present in self.present], self.form)

    def applied_to(self, flat: Sequence[Any], kind: type[Symbol]) -> Any:
        """A copy of the graph on other symbols."""
        pairs = zip(self.graph.variables, self.sources, strict=True)
        heads = self.graph.rebuilt(
            {node: (flat[each] if type(each) is int else each.var())._heads[0] for node, each in pairs}
        )
        return _regroup(kind(heads), self.form)
