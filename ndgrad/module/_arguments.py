"""Reads the names and places that a Module is given."""

import warnings
from collections.abc import Mapping
from typing import Any

from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._graph import queries
from ndgrad.module._base import _as_list


def checked_names(role: str, given: Any, arguments: list[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given or ())
    if unknown := [name for name in names if name not in arguments]:
        inputs = [name for name in arguments if not name.endswith(("_weight", "_bias", "_gamma", "_beta"))]
        message = f"{role} has {unknown[0]!r}, which is not an argument of the symbol; it has {queries.some(inputs)}"
        if role != "label_names":
            raise InvalidValue(message)
        warnings.warn(message, stacklevel=3)
    return names


def loss_labels(symbol: Any) -> set[str]:
    """The arguments that no output's value depends on."""
    graph = symbol._graph
    used = {node for node, _ in graph.heads}
    for node in reversed(graph.nodes):
        if node in used and node.call:
            is_loss = not node.call.needs_head_grad and node.call.schema.name.endswith("Output")
            used.update(each for each, _ in node.inputs[: 1 if is_loss else None])
    return {node.name for node in graph.arguments} - {node.name for node in graph.arguments if node in used}


def groups_by_context(given: Any, count: int) -> list[Any]:
    def spread(items: list[Any]) -> list[Any]:
        if len(items) not in (1, count):
            raise Mismatch(f"group2ctxs has a list of {len(items)} for {count} contexts")
        return items * (count // len(items))

    if isinstance(given, Mapping):
        return [{name: spread(_as_list(places))[at] for name, places in given.items()} for at in range(count)]
    return spread(list(given or [None]))
