"""Questions about a graph, asked in MXNet's terms: variables by name or position, and 0 for an unknown length."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ndgrad._base.errors import REPORTED, InvalidValue
from ndgrad._core.dtypes import as_dtype
from ndgrad._graph.infer_dtypes import infer_dtypes
from ndgrad._graph.infer_shapes import Known, from_mxnet, infer_shapes, is_complete
from ndgrad._graph.ir import Graph, Node


def some(names: Sequence[str]) -> str:
    return ", ".join([*names[:10], *[f"and {len(names) - 10} more"] * (len(names) > 10)])


def by_variable(
    caller: str,
    graph: Graph,
    listed: Sequence[Any],
    named: Mapping[str, Any],
    convert: Callable[[Any], Any] = lambda value: value,
) -> dict[Node, Any]:
    """Values that are given in the order of the arguments, or by name. None gives nothing."""
    if (listed and named) or len(listed) > len(graph.arguments):
        raise InvalidValue(f"{caller} takes values by name, or else in order for the {len(graph.arguments)} arguments")
    names = [node.name for node in graph.variables]
    if unknown := named.keys() - names:
        raise InvalidValue(f"{caller}: no variable is named {some(sorted(unknown))}; they are {some(names)}")
    given = dict(zip(graph.arguments, listed, strict=False)) or {node: named.get(node.name) for node in graph.variables}
    converted = {}
    for node, value in given.items():
        try:
            if value is not None:
                converted[node] = convert(value)
        except REPORTED as error:
            raise node.failure(error) from None
    return converted


def shapes(
    graph: Graph, listed: Sequence[Any], named: Mapping[str, Any], dtypes: Mapping[Node, Any] | None = None
) -> list[Known]:
    return infer_shapes(graph, by_variable("shape inference", graph, listed, named, from_mxnet), dtypes)


def dtypes(graph: Graph, listed: Sequence[Any], named: Mapping[str, Any], exact: bool = True) -> list[Any]:
    given = by_variable("dtype inference", graph, listed, named, as_dtype)
    return infer_dtypes(graph, given, shapes=lambda: infer_shapes(graph, {}, given), exact=exact)


def whole_dtypes(graph: Graph, listed: Sequence[Any], named: Mapping[str, Any]) -> list[Any] | None:
    """MXNet's programs count on an answer, so where only shapes are lacking they get the usual one, and a warning."""
    exact = dtypes(graph, listed, named)
    if not (missing := unknown(graph, exact)):
        return exact
    usual = whole("dtype", graph, dtypes(graph, listed, named, exact=False), stacklevel=4)
    if usual is not None:
        cause = "depends on a shape that is not known, as argmax widens on a long axis"
        warnings.warn(f"the dtype of {some(missing)} {cause}; state shapes on the variables to be sure", stacklevel=3)
    return usual


def unknown(graph: Graph, values: Sequence[Any]) -> list[str]:
    """The variables whose shapes or dtypes are not known, or if there are none, such outputs."""

    def is_known(node: Node, at: int = 0) -> bool:
        value = values[graph.first_value[node] + at]
        return isinstance(value, type) or is_complete(value)

    missing = [node.name for node in graph.variables if not is_known(node)]
    return missing or [node.output_name(at) for node, at in graph.heads if not is_known(node, at)]


def whole(what: str, graph: Graph, values: list[Any], stacklevel: int = 3) -> list[Any] | None:
    if missing := unknown(graph, values):
        warnings.warn(f"cannot infer the {what} of {some(missing)}; give it too", stacklevel=stacklevel)
    return None if missing else values


def listing(graph: Graph) -> str:
    lines = []
    for node in graph.nodes:
        parts = [each.output_name(at) for each, at in node.inputs] + [f"{k}={v}" for k, v in sorted(node.attrs.items())]
        lines.append(f"{node.name} = {node.call.schema.name if node.call else 'Variable'}({', '.join(parts)})")
    return "\n".join([*lines, f"outputs: {', '.join(node.output_name(at) for node, at in graph.heads)}", ""])
