"""A table or a drawing of a symbol."""

import math as _math
import re as _re
from collections.abc import Mapping as _Mapping
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._base.errors import printable as _printable
from ndgrad._graph import queries as _queries
from ndgrad._graph.infer_shapes import is_complete as _is_complete
from ndgrad._graph.ir import Graph as _Graph
from ndgrad._graph.ir import Node as _Node
from ndgrad.symbol import Symbol as _Symbol

__all__ = ["plot_network", "print_summary"]

_LEARNED = "weight", "bias", "gamma", "beta", "parameters"
_DETAILS = "act_type", "pool_type", "kernel", "stride", "num_filter", "num_hidden"
_COLOURS = (
    "#cfe8d5",
    "#f6c9b8",
    "#fdf0b5",
    "#c5d9ee",
    "#e3e3e3",
)  # variables, with weights, activations, pooling, others


def _graph_of(symbol: _Symbol) -> _Graph:
    if not isinstance(symbol, _Symbol):
        raise _InvalidType(f"symbol must be a Symbol, got {type(symbol).__name__}")
    return symbol._graph


def _inferred(what: str, graph: _Graph, values: list[_Any], given: _Any) -> list[_Any]:
    if given is not None and (missing := _queries.unknown(graph, values)):
        raise _InvalidValue(f"cannot infer the {what} of {_queries.some(missing)}; give it too")
    return values


def _parameters(node: _Node) -> list[_Node]:
    """The variables among the inputs that training would change."""
    roles = node.call.inputs if node.call and node.call.facts.input_shapes else ()
    return [each for role, (each, _) in zip(roles, node.inputs, strict=False) if role in _LEARNED and not each.call]


def _weights(graph: _Graph) -> set[_Node]:
    return {each for node in graph.nodes for each in _parameters(node)} | set(graph.states)


def _without_batch(shape: _Any) -> str:
    return "x".join(map(str, shape[1:])) if _is_complete(shape) else ""


def print_summary(
    symbol: _Symbol,
    shape: _Mapping[str, _Any] | None = None,
    line_length: int = 120,
    positions: _Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print each layer's output shape without the batch axis, its number of parameters, and its inputs.

    `shape` gives the shapes of the inputs by name. `positions` are where the four columns end, as fractions of
    `line_length` or in characters. A shared parameter counts where it is first used.
    """
    graph = _graph_of(symbol)
    shapes = _inferred("shape", graph, _queries.shapes(graph, (), shape or {}), shape)
    if len(positions) != 4:
        raise _InvalidValue(f"positions must hold 4 numbers, got {positions}")
    ends = [int(each * line_length if positions[-1] <= 1 else each) for each in positions]

    def show(*cells: object) -> None:
        line = ""
        for cell, end in zip(cells, ends, strict=True):
            line = f"{line}{_printable(cell)}"[: end - 1].ljust(end)
        print(line.rstrip())

    hidden, counted, counts = _weights(graph), set[_Node](), list[_Any]()
    print("_" * line_length)
    show("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    print("=" * line_length)
    for node in graph.nodes:
        if node in hidden:
            continue
        own = [shapes[graph.first_value[each]] for each in dict.fromkeys(_parameters(node)) if each not in counted]
        counted.update(_parameters(node))
        counts.append(sum(map(_math.prod, own)) if all(map(_is_complete, own)) else None)
        first, *others = [each.name for each, _ in node.inputs if each not in hidden] or [""]
        kind = node.call.schema.name if node.call else "null"
        show(
            f"{node.name}({kind})",
            _without_batch(shapes[graph.first_value[node]]),
            "?" if counts[-1] is None else counts[-1],
            first,
        )
        for name in others:
            show("", "", "", name)
        print(("=" if node is graph.nodes[-1] else "_") * line_length)
    total = "unknown without the inputs' shapes" if None in counts else sum(counts)
    print(f"Total params: {total}\n{'_' * line_length}")


def _colour(node: _Node) -> str:
    name = node.call.schema.name if node.call else None
    kinds = [name is None, bool(_parameters(node)), name in ("Activation", "LeakyReLU"), name == "Pooling", True]
    return _COLOURS[kinds.index(True)]


def plot_network(
    symbol: _Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: _Mapping[str, _Any] | None = None,
    dtype: _Mapping[str, _Any] | None = None,
    node_attrs: _Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> _Any:
    """A `graphviz.Digraph` of the symbol, which its `render` or `view` draws.

    With the inputs' `shape` or `dtype` by name, each edge shows its own. `node_attrs` go to Graphviz for every node.
    """
    try:
        import graphviz
    except ImportError:
        raise ImportError("plot_network needs the graphviz package; install ndgrad as 'ndgrad[viz]'") from None

    def text(*lines: str) -> str:
        # Graphviz gives a meaning to backslashes, to entities, and to a label in angle brackets.
        plain = [line.replace("\\", "\\\\").replace("&", "&amp;") for line in "\n".join(lines).splitlines()]
        if (node_attrs or {}).get("shape") in ("record", "Mrecord"):  # where these marks make fields and ports
            plain = [_re.sub(r"[{}|<>]", r"\\\g<0>", line) for line in plain]
        return graphviz.nohtml("\\n".join("".join(c if c.isprintable() else " " for c in line) for line in plain))

    graph = _graph_of(symbol)
    shapes = shape and _inferred("shape", graph, _queries.shapes(graph, (), shape), shape)
    dtypes = dtype and _queries.dtypes(graph, (), dtype)
    hidden = _weights(graph) if hide_weights else set()
    drawing = graphviz.Digraph(
        graphviz.nohtml(_printable(title).replace("\\", "/")), format=save_format, graph_attr=dict(rankdir="BT")
    )
    for node in graph.nodes:
        if node in hidden:
            continue
        attrs = node.call.attrs if node.call else {}
        kind = [node.call.schema.name, ", ".join(attrs[key] for key in _DETAILS if key in attrs)] if node.call else []
        style = dict(shape="box" if node.call else "oval", style="filled", fillcolor=_colour(node)) | dict(
            node_attrs or {}
        )
        drawing.node(f"n{graph.first_value[node]}", text(node.name, *filter(None, kind)), **style)
        for (each, _), value in zip(node.inputs, graph.values(node.inputs), strict=True):
            if each not in hidden:
                label = _without_batch(shapes[value]) if shapes else ""
                label += f"({dtypes[value].__name__})" if dtypes and dtypes[value] else ""
                drawing.edge(f"n{graph.first_value[each]}", f"n{graph.first_value[node]}", label or None)
    return drawing
