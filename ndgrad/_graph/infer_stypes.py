"""The storage types of a graph's values and of its variables' gradients, by the rules that run sparse operators."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy

from ndgrad._graph.call import Call
from ndgrad._graph.ir import Graph, Node
from ndgrad._ops.shared.storage import DENSE, ROW_SPARSE, STYPES
from ndgrad._ops.sparse.dispatch import rules


class Stypes(NamedTuple):
    values: list[str]
    gradients: dict[Node, str]  # of each variable


class _StandIn:
    def __init__(self, stype: str, dtype: Any) -> None:
        self.stype, self._type = stype, dtype


def stated_stype(node: Node) -> str:
    """MXNet writes -1 for one that is not stated."""
    return {str(code): name for code, name in enumerate(STYPES)}.get(node.notes.get("__storage_type__", ""), DENSE)


def _asks_for_sparse(call: Call) -> bool:
    settings = vars(call.settings)
    is_lookup = settings.get("sparse_grad") or call.schema.name == "_contrib_SparseEmbedding"
    return is_lookup or (settings.get("stype") or settings.get("forward_stype") or DENSE) != DENSE


def _plan(call: Call, inputs: list[_StandIn]) -> Any:
    """None where all is dense."""
    if not (_asks_for_sparse(call) or any(each.stype != DENSE for each in inputs)):
        return None
    schema = call.schema
    rule = rules().get(schema.operator) if hasattr(schema, "operator") else None
    if rule is None:
        return None
    if variadic := schema.signature.variadic:
        arrays: dict[str, Any] = {variadic: tuple(inputs)}
    else:
        arrays = dict.fromkeys(schema.slots) | dict(zip(call.inputs, inputs, strict=True))
    return rule(schema.operator, SimpleNamespace(**vars(call.settings), **arrays))


def infer_stypes(graph: Graph, given: Mapping[Node, str], dtypes: Sequence[Any] | None = None) -> Stypes:
    """A gradient is row-sparse if every use of its variable makes it so."""
    values = [_StandIn(DENSE, dtype or numpy.float32) for dtype in dtypes or [None] * graph.value_count]
    by_rows: dict[Node, bool] = {node: False for node, _ in graph.heads}
    for node in graph.nodes:
        result = values[graph.first_value[node]]
        if node.call is None:
            result.stype = given.get(node) or stated_stype(node)
            continue
        inputs = [values[value] for value in graph.values(node.inputs)]
        plan = _plan(node.call, inputs)
        result.stype = plan.stype if plan else DENSE
        for (source, _), each in zip(node.inputs, inputs, strict=True):
            keeps_rows = plan is not None and (each in plan.row_gradients or each.stype == plan.stype == ROW_SPARSE)
            by_rows[source] = by_rows.get(source, True) and keeps_rows
    gradients = {node: ROW_SPARSE if by_rows[node] else DENSE for node in graph.variables}
    return Stypes([each.stype for each in values], gradients)
