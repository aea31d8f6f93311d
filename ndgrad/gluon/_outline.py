"""The `-model.json` of `Block.save`: MXNet's outline of a tree of blocks, with the graphs of the hybridized ones.

A block's entry lies within its parent's, under its class's name in lower case and its position in a walk of the tree.
"""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from ndgrad._base.errors import Mismatch
from ndgrad._formats import files, saving


def _key(block: Any, positions: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(positions)}"


def _entry(block: Any, positions: Iterator[int]) -> dict[str, Any]:
    key, entry = _key(block, positions), dict[str, Any](orig_name=block.name)
    if hasattr(block, "_cached_graph"):
        entry["hybridized"] = bool(block._cached_graph)
        if block._cached_graph:
            inputs, output = block._cached_graph
            entry |= dict(in_format=block._in_format, out_format=block._out_format)
            entry |= dict(inputs=[each.tojson() for each in inputs], symbol=output.tojson())
    entry["children"] = {child.name: name for name, child in block._children.items()}
    for child in block._children.values():
        entry |= _entry(child, positions)
    return {key: entry}


def write(block: Any, path: str) -> None:
    with saving.replacing(path) as file:
        file.write(json.dumps(_entry(block, itertools.count())).encode())


def _hybridized(block: Any, within: Any, positions: Iterator[int]) -> Iterator[Any]:
    key = _key(block, positions)
    if not isinstance(within, dict) or not isinstance(entry := within.get(key), dict):
        raise Mismatch(f"it has no {key} for {block.name}, so it is the outline of another model")
    if entry.get("hybridized"):
        yield block
    for child in block._children.values():
        yield from _hybridized(child, entry, positions)


def read(block: Any, path: str) -> list[Any]:
    """Check that the file describes `block`, and give those of its blocks that were hybridized."""
    with files.reading(path) as file:
        return list(_hybridized(block, json.loads(file.read()), itertools.count()))
