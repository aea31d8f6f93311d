"""The arrays that `simple_bind` makes, or borrows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import DTYPES, FLOATS
from ndgrad._formats.files import naming
from ndgrad._graph.binding import (
    Groups,
    Requests,
    listed_requests,
    of_variables,
    placement,
    shapes_and_dtypes,
)
from ndgrad._graph.infer_stypes import infer_stypes
from ndgrad._graph.ir import Graph, Node
from ndgrad._ops.shared.storage import DENSE, checked_stype
from ndgrad.context import Context
from ndgrad.symbol._executor import Executor, leading_view


def _converted_integers(graph: Graph, dtypes: Sequence[Any]) -> set[Node]:
    """The integer nodes behind a cast to floats, such as an image of bytes. They could not hold their gradients."""
    found: set[Node] = set()
    exact = [each for each in DTYPES if each not in FLOATS]
    for node in reversed(graph.nodes):
        is_cast = node.call is not None and node.call.schema.name == "Cast"
        if node in found or (is_cast and dtypes[graph.first_value[node]] in FLOATS):
            found.update([each for each, at in node.inputs if dtypes[graph.first_value[each] + at] in exact])
    return found


def allocated(
    symbol: Any,
    ctx: Context,
    reqs: Requests,
    given_shapes: Mapping[str, Any],
    given_dtypes: Mapping[str, Any],
    stypes: Mapping[str, str],
    groups: Groups,
    shared_names: Sequence[str],
    shared: Executor | None,
    buffer: dict[str, NDArray] | None,
) -> Executor:
    """What `Symbol.simple_bind` describes."""
    graph, made = symbol._graph, dict[str, NDArray]()

    def array_for(
        node: Node, key: str, lent: NDArray | None, spare: dict[str, NDArray] | None, stype: str | None = None
    ) -> NDArray:
        shape, dtype, place = shapes[node], dtypes[graph.first_value[node]], places.get(node, ctx)
        stype = stype or storage.values[graph.first_value[node]]
        if lent is not None and (lent.shape, lent.dtype) != (shape, dtype):
            raise InvalidValue(f"{node.name!r} needs {dtype.__name__}{list(shape)}, unlike that of shared_exec")
        for each in lent, made.get(key), (spare or {}).get(key):
            if each is not None and (each.shape, each.dtype) == (shape, dtype) and each.context == place:
                return each
        larger = (spare or {}).get(key)
        is_alike = larger is not None and (larger.dtype, larger.context, larger.stype) == (dtype, place, DENSE)
        if larger is not None and is_alike and stype == DENSE and larger.size >= math.prod(shape):
            made[key] = leading_view(larger, shape)
            return made[key]
        made[key] = nd.zeros(shape, place, dtype, stype)
        if spare is not None:
            spare[key] = made[key]
        return made[key]

    with naming("simple_bind"):
        shapes, dtypes = shapes_and_dtypes(graph, given_shapes, given_dtypes)
        chosen = {name: checked_stype(each) for name, each in of_variables(graph, stypes).items()}
        storage = infer_stypes(graph, {x: chosen[x.name] for x in graph.variables if x.name in chosen}, dtypes)
        exempt = _converted_integers(graph, dtypes) if isinstance(reqs, str) else set()
        asked = zip(graph.arguments, listed_requests(reqs, symbol.list_arguments()), strict=True)
        requests = {node: "null" if node in exempt else request for node, request in asked}
        places, borrowed = placement(graph, ctx, groups), set(shared_names)
        args, grads = [], []
        for node, request in requests.items():
            lender = shared if node.name in borrowed else None
            lent = (lender.arg_dict.get(node.name), lender.grad_dict.get(node.name)) if lender else (None, None)
            args.append(array_for(node, node.name, lent[0], buffer))
            key, stype = f"grad of {node.name}", storage.gradients[node]
            grads.append(None if request == "null" else array_for(node, key, lent[1], buffer, stype))
        aux = [
            array_for(node, node.name, shared.aux_dict.get(node.name) if shared else None, None)
            for node in graph.states
        ]
    return Executor(symbol, ctx, args, grads, list(requests.values()), aux, groups)
