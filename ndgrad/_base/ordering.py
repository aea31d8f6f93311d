"""Topological order, without recursion."""

from collections.abc import Callable, Iterable
from typing import Any


def in_order(heads: Iterable[Any], inputs_of: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """Everything behind `heads`, each item after its inputs, and those from left to right."""
    order: list[Any] = []
    finished: dict[Any, bool] = {}
    stack = [(None, iter(heads))]
    while stack:
        item, pending = stack[-1]
        for each in pending:
            if each not in finished:
                finished[each] = False
                stack.append((each, iter(inputs_of(each))))
                break
            if not finished[each]:
                raise CycleError(each)
        else:
            stack.pop()
            if stack:
                finished[item] = True
                order.append(item)
    return order


class CycleError(ValueError):
    """Its argument lies on the cycle."""
