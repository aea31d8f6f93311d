"""The arrays that `simple_bind` makes, or borrows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._core.array import NDArray
from ndgrad._errors import InvalidValue
from ndgrad._executor import Executor
from ndgrad._formats.files import naming
from ndgrad._graph import queries
from ndgrad._graph.binding import Groups, Requests, complete_shapes, listed_requests, placement
from ndgrad._graph.ir import Node
from ndgrad._ops.arguments import check_dense
from ndgrad.context import Context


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

    def array_for(node: Node, key: str, lent: NDArray | None, spare: dict[str, NDArray] | None) -> NDArray:
        shape, dtype, place = shapes[node], dtypes[graph.first_value[node]], places.get(node, ctx)
        if lent is not None and (lent.shape, lent.dtype) != (shape, dtype):
            raise InvalidValue(f"{node.name!r} needs {dtype.__name__}{list(shape)}, unlike that of shared_exec")
        for each in lent, made.get(key), (spare or {}).get(key):
            if each is not None and (each.shape, each.dtype) == (shape, dtype) and each.context == place:
                return each
        made[key] = nd.zeros(shape, place, dtype)
        if spare is not None:
            spare[key] = made[key]
        return made[key]

    with naming("simple_bind"):
        for stype in stypes.values():
            check_dense(stype)
        names = {node.name for node in graph.variables}  # MXNet ignores the others here
        shapes = complete_shapes(graph, {name: each for name, each in given_shapes.items() if name in names}, {})
        dtypes = queries.dtypes(
            graph, (), {name: each for name, each in given_dtypes.items() if name in names}, numpy.float32
        )
        places, borrowed = placement(graph, ctx, groups), set(shared_names) if shared else set()
        args, grads = [], []
        for node, request in zip(graph.arguments, listed_requests(reqs, symbol.list_arguments()), strict=True):
            lent = (
                [each.get(node.name) for each in (shared.arg_dict, shared.grad_dict)]
                if shared and node.name in borrowed
                else [None] * 2
            )
            args.append(array_for(node, node.name, lent[0], buffer))
            grads.append(None if request == "null" else array_for(node, f"grad of {node.name}", lent[1], buffer))
        aux = [
            array_for(node, node.name, shared.aux_dict.get(node.name) if shared else None, None)
            for node in graph.states
        ]
    return Executor(symbol, ctx, args, grads, reqs, aux, groups)
