"""Tells a user where an operator was called."""

import linecache

from ndgrad._core.watch import Site


def _line(file: str, number: int, _layer: str | None) -> str:
    source = linecache.getline(file, number).strip()
    return f'File "{file}", line {number}' + f"\n    {source}" * bool(source)


def described(site: Site) -> str:
    """Lines to end a message with."""
    if site.place is None:
        return "\n  It was recorded before the block; put the forward pass inside it to learn its line."
    lines = [f"It was called{f' by the layer {site.place[2]!r}' * bool(site.place[2])} from {_line(*site.place)}"]
    if site.node:
        name, place = site.node
        made = f", made at {_line(*place)}" if place and place[:2] != site.place[:2] else ""
        lines = [f"It is the node {name!r} of a graph{made}", f"The graph was run from {_line(*site.place)}"]
    return "".join(f"\n  {line}" for line in lines)
