"""A block's graph, and its running on arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray, as_nd, as_numpy, like
from ndgrad._core.dtypes import as_dtype
from ndgrad._core.tape import is_recording
from ndgrad._core.write import is_live, overlaps
from ndgrad._graph.infer_dtypes import infer_dtypes
from ndgrad._graph.infer_shapes import Known, infer_shapes, to_mxnet
from ndgrad._graph.interpret import Watcher
from ndgrad._graph.ir import Graph, Node
from ndgrad._graph.runner import Runner
from ndgrad.context import Context
from ndgrad.gluon._nesting import _flatten, _regroup
from ndgrad.gluon._parameter import Parameter
from ndgrad.gluon._reads import Reads
from ndgrad.gluon._shortcut import Shortcut, arrays_for
from ndgrad.symbol import Group, Symbol
from ndgrad.symbol._tracing import Tracing, applied


def _given(graph: Graph, inputs: Sequence[Symbol | None], flat: Sequence[Any], attribute: str) -> dict[Node, Any]:
    arrays = {each.name: array for each, array in zip(inputs, flat, strict=True) if each is not None}
    return {node: getattr(arrays[node.name], attribute) for node in graph.variables if node.name in arrays}


def shapes_for(
    graph: Graph, inputs: Sequence[Symbol | None], flat: Sequence[Any], parameters: Mapping[str, Parameter]
) -> list[Known]:
    """What follows from the arrays in `flat`, for which `inputs` stand, and from the parameters."""
    stated = {node: parameters[node.name].shape for node in graph.variables if node.name in parameters}
    known = {node: tuple([n if n > 0 else None for n in shape]) for node, shape in stated.items() if shape}
    dtypes = {node: as_dtype(parameters[node.name].dtype) for node in stated} | _given(graph, inputs, flat, "_type")
    return infer_shapes(graph, known | _given(graph, inputs, flat, "shape"), dtypes)


def _order(graph: Graph) -> list[Node]:
    """Operators that share a state, such as running statistics, must run in the order of the code that made them."""
    states = set(graph.states)
    uses = sum(source in states for node in graph.nodes for source, _ in node.inputs)
    return sorted(graph.nodes, key=lambda node: node.serial) if uses > len(states) else graph.nodes


class Trace:
    """`inputs` has a variable, or None, for each of the flattened arguments.

    `tracing` and `reads` say what the code did as it was traced. A SymbolBlock has no code, so its own are blank.
    """

    def __init__(
        self,
        inputs: Sequence[Symbol | None],
        in_form: Any,
        result: Any,
        parameters: Mapping[str, Parameter],
        tracing: Tracing,
        reads: Reads,
    ) -> None:
        flat, self.form = _flatten(result, "results")
        if not flat or any(isinstance(each, NDArray) for each in flat) or all(each is None for each in flat):
            raise InvalidValue("hybrid_forward must compute its results with F, so that they are symbols in a trace")
        self.inputs, self.in_form, self.tracing, self.reads = inputs, in_form, tracing, reads
        self.symbol = Group([each for each in flat if each is not None])
        self.classes = [as_nd if type(x) is Symbol else as_numpy for x in flat if x is not None for _ in x._heads]
        graph = self.graph = self.symbol._graph
        positions = {each._heads[0][0].name: at for at, each in enumerate(inputs) if each is not None}
        self.sources: list[Any] = [positions.get(node.name, parameters.get(node.name)) for node in graph.variables]
        if unknown := [node.name for node, each in zip(graph.variables, self.sources, strict=True) if each is None]:
            raise InvalidValue(f"the graph uses {', '.join(unknown)}, which is no input, and no parameter of the block")
        self.parameters = {
            node: each for node, each in zip(graph.variables, self.sources, strict=True) if type(each) is not int
        }
        self.written = [positions[node.name] for node in tracing.written if node.name in positions]
        if others := sorted(node.name for node in tracing.written if node.name not in positions):
            tracing.give_up(f"changes the parameter {others[0]} in place")
        # For code that changes its inputs in place: a graph that also gives their new values.
        self.updating: Trace | None = None
        if self.written and not others and None not in tracing.written.values():
            results = [result, [Symbol((each,)) for each in tracing.written.values() if each]]
            self.updating = Trace(inputs, in_form, results, parameters, Tracing(), reads)
        self.runner = Runner(graph, _order(graph))
        self.device_counts = {each: each._copy_counts() for each in self.parameters.values() if each._count_is_traced}

    def is_current(self) -> bool:
        """Whether tracing again would give the same graph."""
        counts = self.device_counts
        return self.reads.hold() and not (counts and any(each._copy_counts() != n for each, n in counts.items()))

    def states_old_dtypes(self) -> bool:
        """Whether a parameter has been cast since, which changes no run, but the graph's file."""
        stated = [(node.notes.get("__dtype__"), each) for node, each in self.parameters.items()]
        return any(dtype not in (None, each.var().attr("__dtype__")) for dtype, each in stated)

    def inputs_and_output(self) -> tuple[list[Symbol], Symbol]:
        return [each for each in self.inputs if each is not None], self.symbol

    def infer_shapes(self, flat: Sequence[Any]) -> None:
        """Complete the parameters' shapes."""
        shapes = shapes_for(self.graph, self.inputs, flat, {node.name: x for node, x in self.parameters.items()})
        for node, parameter in self.parameters.items():
            if (shape := shapes[self.graph.first_value[node]]) is not None:
                parameter.shape = to_mxnet(shape)

    def infer_dtypes(self, flat: Sequence[Any]) -> None:
        """Cast the parameters to suit the inputs."""
        given, named = _given(self.graph, self.inputs, flat, "_type"), {n.name: x for n, x in self.parameters.items()}
        dtypes = infer_dtypes(
            self.graph, given, stated=False, shapes=lambda: shapes_for(self.graph, self.inputs, flat, named)
        )
        for node, parameter in self.parameters.items():
            parameter.cast(dtypes[self.graph.first_value[node]] or parameter.dtype)

    def arrays_for(self, flat: Sequence[Any], context: Context) -> list[NDArray]:
        """One for each of the graph's variables."""
        return arrays_for(self.sources, flat, context)

    def run(self, flat: Sequence[Any], context: Context, watch: Watcher | None) -> Any:
        return self._nested(self.runner.run(self.arrays_for(flat, context), context, None, watch))

    def shortcut_for(self, args: tuple[Any, ...]) -> Shortcut:
        """A quicker `run`, for flat arguments like these."""
        return Shortcut(self, args, None if self.form == 0 else self._nested, self.classes[0] is as_numpy)

    def _nested(self, heads: list[NDArray]) -> Any:
        if self.form == 0:
            return self.classes[0](heads[0])
        return _regroup([classed(head) for classed, head in zip(self.classes, heads, strict=True)], self.form)

    def run_updating(self, flat: Sequence[Any], context: Context, watch: Watcher | None) -> Any:
        """`run`, for code that changes its inputs in place. None if only the code itself can."""
        targets = [flat[at] for at in self.written]
        if is_recording() and all(map(is_live, targets)):  # eager code would raise, so these stay as they are
            return self.run(flat, context, watch)
        others = [each for each in flat if each is not None] + [each.data(context) for each in self.parameters.values()]
        if not self.updating or any(sum(overlaps(x, each) for each in others) > 1 for x in targets):
            return None
        result, values = self.updating.run(flat, context, watch)
        for target, value in zip(targets, values, strict=True):
            if not (is_recording() and is_live(target)):
                target[...] = like(value, target)
        return result

    def applied_to(self, flat: Sequence[Any], kind: type[Symbol]) -> Symbol:
        """A copy of the graph on other symbols."""
        pairs = zip(self.graph.variables, self.sources, strict=True)
        heads = applied(
            self.graph, {node: (flat[each] if type(each) is int else each.var())._heads[0] for node, each in pairs}
        )
        return kind(heads)
