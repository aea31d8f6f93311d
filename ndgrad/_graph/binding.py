"""Reads what `bind`, `simple_bind` and `reshape` are given for the variables of a graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import as_dtype
from ndgrad._graph import queries
from ndgrad._graph.infer_dtypes import infer_dtypes, likely_dtypes
from ndgrad._graph.infer_shapes import Known, is_complete, shapes_need_dtypes
from ndgrad._graph.ir import Graph, Node
from ndgrad._ops.arguments import as_context
from ndgrad.context import Context

Arrays = Sequence[Any] | Mapping[str, Any]
Requests = str | Sequence[str] | Mapping[str, str]
Groups = Mapping[str, Context] | None


def listed_arrays(role: str, given: Any, names: list[str], optional: bool = False) -> list[Any]:
    """An array for each name, from a list or a dict."""
    if not isinstance(given, Mapping | list | tuple):
        raise InvalidType(f"{role} must be a list or a dict of arrays, got {type(given).__name__}")
    arrays = [given.get(name) for name in names] if isinstance(given, Mapping) else list(given)
    if len(arrays) != len(names):
        raise InvalidValue(f"{role} has {len(arrays)} arrays for the {len(names)} names {queries.some(names)}")
    if not optional and (missing := [name for name, each in zip(names, arrays, strict=True) if each is None]):
        raise InvalidValue(f"{role} lacks {queries.some(missing)}")
    for name, each in zip(names, arrays, strict=True):
        if each is not None and not isinstance(each, NDArray):
            raise InvalidType(f"{role}: {name!r} must be an NDArray, got {type(each).__name__}")
    return arrays


def listed_requests(given: Requests, names: list[str]) -> list[str]:
    if isinstance(given, str | Mapping):
        given = [given if isinstance(given, str) else given.get(name, "null") for name in names]
    if not isinstance(given, list | tuple) or len(given) != len(names):
        raise InvalidValue(f"grad_req must be a string, a dict, or a list for the {len(names)} arguments")
    for each in given:
        if each not in ("write", "add", "null"):
            raise InvalidValue(f"grad_req must be 'write', 'add' or 'null', got {each!r}")
    return list(given)


def placement(graph: Graph, ctx: Context, groups: Groups) -> dict[Node, Context]:
    """Empty if everything is on `ctx`. A variable without a group goes with its first consumer."""
    if not groups:
        return {}
    places = {node: as_context(groups.get(node.notes.get("__ctx_group__", ""), ctx)) for node in graph.nodes}
    for node in reversed(graph.nodes):
        for each, _ in node.inputs:
            if not each.call and "__ctx_group__" not in each.notes:
                places[each] = places[node]
    return places


def of_variables(graph: Graph, given: Mapping[str, Any]) -> dict[str, Any]:
    """MXNet ignores other names here, and programs pass a label's shape to a graph that has none."""
    return {node.name: given[node.name] for node in graph.variables if node.name in given}


def complete_shapes(graph: Graph, shapes: Sequence[Known], fallback: Mapping[Node, Shape]) -> dict[Node, Any]:
    """Each variable's shape. One that is unknown among `shapes` takes its `fallback`, if it has one."""
    found = {node: shapes[graph.first_value[node]] for node in graph.variables}
    missing = [node for node, shape in found.items() if not is_complete(shape)]
    if missing and not fallback:
        raise InvalidValue(f"cannot infer the shape of {queries.some([node.name for node in missing])}; give it too")
    return found | {node: fallback[node] for node in missing}


def shapes_and_dtypes(
    graph: Graph, shapes: Mapping[str, Any], dtypes: Mapping[str, Any]
) -> tuple[dict[Node, Any], list[Any]]:
    """Each variable's shape and each value's dtype, with float32 for a variable that nothing else decides."""
    given = queries.by_variable("dtype inference", graph, (), of_variables(graph, dtypes), as_dtype)
    # A shape may depend on whether an index is a mask, and a dtype on the length of an axis.
    chosen = likely_dtypes(graph, given, numpy.float32) if shapes_need_dtypes(graph) else None
    inferred = queries.shapes(graph, (), of_variables(graph, shapes), chosen)
    return complete_shapes(graph, inferred, {}), infer_dtypes(graph, given, numpy.float32, shapes=lambda: inferred)
