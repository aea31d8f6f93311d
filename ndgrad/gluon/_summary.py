"""The table that `Block.summary` prints."""

import contextlib
import math
from typing import Any

from ndgrad._base.errors import printable
from ndgrad._core.array import NDArray

_WIDTHS = 20, 42, 15


def _shapes(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_shapes, value))
    return str(value.shape) if isinstance(value, NDArray) else "-"


def print_summary(root: Any, inputs: tuple[Any, ...]) -> None:
    rows: list[tuple[Any, ...]] = [("Layer (type)", "Output Shape", "Param #"), ("Input", _shapes(inputs), 0)]
    used: list[Any] = []

    def note(block: Any, _inputs: Any, result: Any) -> None:
        own = [each for each in block.params.values() if each._data]
        used.extend(own)
        rows.append((f"{printable(type(block).__name__)}-{len(rows) - 1}", _shapes(result), _count(own)))

    blocks: dict[int, Any] = {}
    root.apply(lambda block: blocks.setdefault(id(block), block))
    with contextlib.ExitStack() as undo:
        for block in blocks.values():
            if not hasattr(block, "add"):  # a container's row would repeat its last child's
                undo.enter_context(block.register_forward_hook(note))
            if getattr(block, "_active", False):  # a graph would hide its blocks
                undo.callback(setattr, block, "_active", True)
                block._active = False
        root(*inputs)

    rule = sum(_WIDTHS) + 3
    lines = [
        "{:>{}}  {:>{}} {:>{}}".format(*[x for pair in zip(row, _WIDTHS, strict=True) for x in pair]) for row in rows
    ]
    total, trained, distinct = (
        _count(used),
        _count([each for each in used if each.grad_req != "null"]),
        _count(set(used)),
    )
    print("-" * rule, lines[0], "=" * rule, *lines[1:], "=" * rule, sep="\n")
    print(
        f"Total params: {total}", f"Trainable params: {trained}", f"Non-trainable params: {total - trained}", sep="\n"
    )
    print(
        f"Shared params, counted more than once: {total - distinct}",
        f"Unique parameters: {distinct}",
        "-" * rule,
        sep="\n",
    )


def _count(parameters: Any) -> int:
    return sum(math.prod(each.shape) for each in parameters)
